-- Histories with clock times.
CREATE SCHEMA history_time;
SET search_path = history_time;
\i sql/include/messages.sql

CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'loaded');
SELECT cdc.register('t', history_time => 'commit');
SELECT cdc.register('t', history => 't_history', version_type => 'numeric, numeric, numeric');
SELECT cdc.ingest('debezium', change('u', '{"id": 1, "v": "before"}', 1));
SELECT applied FROM cdc.apply();

-- It can be turned on later.  A clock that goes back does not make time run backwards.
SELECT cdc.register('t', history_time => 'commit');
SELECT cdc.ingest('debezium', change('c', '{"id": 2, "v": "a"}', 10, minute => 10))
     + cdc.ingest('debezium', change('u', '{"id": 2, "v": "c"}', 30, minute => 8))
     + cdc.ingest('debezium', change('d', '{"id": 2}', 40, minute => 14));
SELECT applied FROM cdc.apply();
SELECT cdc.ingest('debezium', change('u', '{"id": 2, "v": "b"}', 20, minute => 12));
SELECT applied FROM cdc.apply();
SELECT v, valid_from_time, valid_to_time FROM t_history WHERE id = 2 ORDER BY valid_from;
SELECT v, valid_from_time = '-infinity', valid_to_time IS NULL FROM t_history WHERE id = 1 ORDER BY valid_from;

SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF)
SELECT v FROM t_history WHERE id = 2 AND valid_from_time <= '2024-01-01 00:11' ORDER BY valid_from_time DESC LIMIT 1;
RESET enable_seqscan;
RESET enable_bitmapscan;
SELECT cdc.register('t', history_time => '');

-- Every format that has a commit time gives it.
CREATE TABLE f (id int PRIMARY KEY);
SELECT cdc.register('f', history => 'f_history', history_time => 'commit', version_type => 'numeric, numeric, numeric');
INSERT INTO cdc.messages (format, message, seq, target) VALUES
    ('debezium', '{"op": "c", "after": {"id": 1}, "source": {"ts_ms": 1704067201000, "ts_us": 1704067201000123}}', 1, 'f'),
    ('debezium-flat', '{"id": 2, "__source_ts_ms": 1704067202000, "__ts_ms": 1704067209000}', 2, 'f'),
    ('wal2json', '{"timestamp": "2024-01-01 01:00:03.000456+01", "change": [{"kind": "insert", "columnnames": ["id"], "columnvalues": [3]}]}', 3, 'f'),
    ('maxwell', '{"type": "insert", "ts": 1704067204, "data": {"id": 4}}', 4, 'f'),
    ('canal', '{"type": "INSERT", "es": 1704067205000, "data": [{"id": "5"}]}', 5, 'f'),
    ('ogg', '{"op_type": "I", "op_ts": "2024-01-01 00:00:06.000000", "after": {"id": 6}}', 6, 'f'),
    ('dms', '{"data": {"id": 7}, "metadata": {"operation": "insert", "commit-timestamp": "2024-01-01T00:00:07.000000Z"}}', 7, 'f'),
    ('json', '{"id": 8}', 8, 'f');
SELECT applied FROM cdc.apply();
SELECT id, CASE WHEN valid_from_time > now() - interval '1 hour' THEN 'on receipt' ELSE valid_from_time::text END
FROM f_history ORDER BY id;

-- A business time need not be a column, and deletes carry it too.
CREATE TABLE b (id int PRIMARY KEY, v text);
SELECT cdc.register('b', history => 'b_history', history_time => 'effective', version_type => 'numeric, numeric, numeric');
SELECT cdc.ingest('debezium', change('c', '{"id": 1, "v": "a", "effective": "2020-01-01T00:00:00Z"}', 1, tbl => 'b'))
     + cdc.ingest('debezium', change('d', '{"id": 1, "effective": "2021-01-01T00:00:00Z"}', 2, tbl => 'b'))
     + cdc.ingest('debezium', change('c', '{"id": 2, "v": "no time"}', 3, tbl => 'b'));
SELECT applied, held FROM cdc.apply();
SELECT id, v, valid_from_time, valid_to_time FROM b_history;
SELECT detail FROM cdc.held;

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA history_time CASCADE;
