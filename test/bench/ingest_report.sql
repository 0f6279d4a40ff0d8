\set line '| %-36s | %6s | %11s | %6s | %6s | %9s | %10s | %10s |'

SELECT format(:'line', '1M Debezium messages into 250k keys', 'CPU s', 'CPU range', 'Wall s', 'WAL MB',
              'CPU ratio', 'Wall ratio', 'Rows wrong');
\echo '|---|--:|--:|--:|--:|--:|--:|--:|'

WITH titles (place, variant, title) AS (
    VALUES (1, 'sql_jsonb', 'COPY as jsonb + best SQL'), (2, 'sql_text', 'COPY as text + best SQL'),
           (3, 'messages', 'COPY `cdc.messages` + `cdc.apply`')
), medians AS (
    SELECT variant, fixed(min(cpu), 2) || '-' || fixed(max(cpu), 2) AS cpu_range,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY cpu) AS cpu,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY wall) AS wall,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY wal) AS wal,
           max(mismatches) AS mismatches
    FROM results
    GROUP BY variant
)
SELECT format(:'line', title, fixed(m.cpu, 2), cpu_range, fixed(m.wall, 2), fixed(wal / 1e6, 1),
              fixed(rival.cpu / m.cpu, 2) || 'x', fixed(rival.wall / m.wall, 2) || 'x', mismatches)
FROM medians m
JOIN titles USING (variant)
LEFT JOIN (SELECT min(cpu) AS cpu, min(wall) AS wall FROM medians WHERE variant <> 'messages') rival
    ON variant = 'messages'
ORDER BY place;

\echo
\echo 'Medians of' :runs 'run(s). CPU is that of the backend. A ratio is the faster SQL divided by the extension.'
