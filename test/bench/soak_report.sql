CREATE TEMP TABLE periods AS
WITH start AS (SELECT min(at) AS start, :duration * interval '0.1 s' AS length FROM samples)
SELECT tenth, extract(epoch FROM length * tenth)::int AS seconds, s.*, l.*
FROM start, generate_series(1, 10) tenth,
     tstzrange(start + length * (tenth - 1), start + length * tenth) period,
     LATERAL (SELECT max(events) AS events, max(storage) / 2 ^ 20 AS storage, max(memory) / 2 ^ 20 AS memory
              FROM samples WHERE at <@ period) s,
     LATERAL (SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) AS median,
                     percentile_disc(0.99) WITHIN GROUP (ORDER BY ms) AS p99
              FROM latencies WHERE at <@ period) l;

\echo '| Until, s | Events so far | Storage, MB | Memory, MB | Latency, median ms | p99 ms |'
\echo '|--:|--:|--:|--:|--:|--:|'
SELECT format('| %s | %s | %s | %s | %s | %s |', seconds, to_char(events, 'FM999,999,999,999'),
              round(storage::numeric, 1), round(memory::numeric, 1), round(median::numeric, 1),
              round(p99::numeric, 1))
FROM periods ORDER BY tenth;

\echo
SELECT format('The last three tenths against the three before: storage x%s, memory x%s, median latency x%s.',
              round((avg(b.storage) / avg(a.storage))::numeric, 2),
              round((avg(b.memory) / avg(a.memory))::numeric, 2),
              round((avg(b.median) / avg(a.median))::numeric, 2))
FROM periods a JOIN periods b ON b.tenth = a.tenth + 3
WHERE b.tenth > 7;
\echo 'Storage is that of the internal tables, and memory the private part of the largest process.'
