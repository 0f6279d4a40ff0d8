\set line '| %-31s | %10s | %7s | %10s | %16s | %17s |'

SELECT format(:'line', 'Variant', 'Events', 'Peak MB', 'x work_mem', 'CPU us per event', 'Wall us per event');
\echo '|---|--:|--:|--:|--:|--:|'

SELECT format(:'line', title, to_char(events, 'FM9,999,999,999'), fixed(peak_bytes / 2 ^ 20, 0),
              fixed(peak_bytes::float8 / pg_size_bytes(current_setting('work_mem')), 2),
              fixed(cpu * 1e6 / events, 2), fixed(wall * 1e6 / events, 2))
FROM results
JOIN variants USING (variant)
CROSS JOIN CAST(label AS bigint) AS events
ORDER BY place, events;

\echo
\echo 'One transaction of shape A. The peak is the private memory of the backend (RssAnon),'
\echo 'sampled every 5 ms; shared buffers are not counted.'
