\set line '| %-16s | %11s | %15s | %10s | %12s | %16s | %11s |'

CREATE TEMP VIEW medians AS
SELECT label, variant, percentile_cont(0.5) WITHIN GROUP (ORDER BY wall) AS wall,
       max(bytes)::float8 AS bytes, max(peak_bytes) AS peak_bytes
FROM results
GROUP BY label, variant;

SELECT format(:'line', 'Rows that differ', 'FULL JOIN s', 'cdc.reconcile s', 'Time ratio',
              'FULL JOIN MB', 'cdc.reconcile MB', 'Bytes ratio');
\echo '|---|--:|--:|--:|--:|--:|--:|'
SELECT format(:'line', label, fixed(j.wall, 2), fixed(r.wall, 2), fixed(j.wall / r.wall, 2) || 'x',
              fixed(j.bytes / 1e6, 1), fixed(r.bytes / 1e6, 2), fixed(j.bytes / r.bytes, 1) || 'x')
FROM medians j JOIN medians r USING (label)
WHERE j.variant = 'full_join' AND r.variant = 'reconcile'
ORDER BY label;

\echo
\echo 'Wall time, as medians of' :runs 'run(s), and bytes from the source, with fetch_size 10000. A ratio'
\echo 'is the FULL JOIN divided by the extension, so higher is better.'
\echo

\set line '| %-16s | %7s | %7s |'
SELECT format(:'line', 'Rows that differ', 'Seconds', 'Peak MB');
\echo '|---|--:|--:|'
SELECT format(:'line', label, fixed(wall, 2), fixed(peak_bytes / 2 ^ 20, 0))
FROM medians WHERE variant = 'memory' ORDER BY label;

\echo
\echo 'The private memory of the backend (RssAnon) in cdc.reconcile, with work_mem = 64MB.'
