CREATE TEMP TABLE medians AS
SELECT situation, variant, step, percentile_cont(0.5) WITHIN GROUP (ORDER BY microseconds) AS time
FROM timings GROUP BY situation, variant, step;
INSERT INTO medians SELECT situation, variant, 'all', sum(time) FROM medians GROUP BY 1, 2;

\echo Microseconds for each statement as one client sees them, and the ratio to a plain queue
\echo table. Statements are prepared, each is a transaction, and commits are asynchronous.
\echo
\echo '| Queue | Variant | send | claim | complete | all three |'
\echo '|---|---|---|---|---|---|'
SELECT format('| %s | %s | %s |', m.situation, m.variant,
              string_agg(format('%s (%s)', round(m.time), round((m.time / p.time)::numeric, 2)),
                         ' | ' ORDER BY array_position('{send,claim,complete,all}', m.step)))
FROM medians m
JOIN medians p ON (p.situation, p.variant, p.step) = (m.situation, 'plain', m.step)
GROUP BY m.situation, m.variant
ORDER BY m.situation !~ '^clean', m.situation, m.variant <> 'plain', m.variant;

\echo
SELECT format('From before the commit to the start of an SQL handler, with synchronous commits: '
              'median %s ms, 99th percentile %s ms, of %s commands.',
              round(extract(epoch FROM percentile_cont(0.5) WITHIN GROUP (ORDER BY delay)) * 1000, 1),
              round(extract(epoch FROM percentile_cont(0.99) WITHIN GROUP (ORDER BY delay)) * 1000, 1),
              count(*))
FROM starts;
