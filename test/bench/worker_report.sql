CREATE TEMP VIEW figures AS
SELECT label, jsonb_object_agg(variant, median) AS f
FROM (SELECT label, variant, percentile_cont(0.5) WITHIN GROUP (ORDER BY wall) AS median
      FROM results GROUP BY 1, 2) m
GROUP BY 1;

\echo '| Commit to visible, ms | Median | p99 | Longest |'
\echo '|---|--:|--:|--:|'
SELECT format('| %s | %s | %s | %s |', label,
              fixed(f['0.5']::float8, 1), fixed(f['0.99']::float8, 1), fixed(f['1']::float8, 1))
FROM figures WHERE f ? '0.5' ORDER BY label;
\echo
\echo One event at a time to one of :targets targets, looked for every millisecond.
SELECT format('Idle with as many targets, the extension uses %s%% of one core.',
              fixed(f['percent']::float8, 2))
FROM figures WHERE label = 'idle';

\echo
\echo '| Backlog of shape A, staged | `cdc.apply`, s | Worker, s | Rate of the worker | By CPU time | `cdc.status`, ms |'
\echo '|---|--:|--:|--:|--:|--:|'
SELECT format('| %s | %s | %s | %s%% | %s%% | %s |',
              CASE label WHEN 'bulk' THEN 'in bulk' ELSE 'one event at a time' END,
              fixed(f['apply']::float8, 2), fixed(f['worker']::float8, 2),
              fixed(100 * f['apply']::float8 / f['worker']::float8, 0),
              fixed(100 * f['apply CPU']::float8 / f['worker CPU']::float8, 0),
              fixed(1000 * f['status']::float8, 1))
FROM figures WHERE f ? 'worker' ORDER BY label;
\echo
\echo Medians of :runs runs.
