-- A source's log starts again.
CREATE SCHEMA epochs;
SET search_path = epochs;
\i sql/include/messages.sql

CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT cdc.register('t', history => 't_history', history_time => 'commit', version_type => 'numeric, numeric, numeric');
SELECT cdc.ingest('debezium', change('c', '{"id": 1, "v": "old"}', 100, file => 900))
     + cdc.ingest('debezium', change('d', '{"id": 2}', 300, file => 900, minute => 2));
SELECT applied('t');
SELECT cdc.ingest('debezium', change('u', '{"id": 1, "v": "new"}', 100, minute => 60));
SELECT applied('t');

SELECT cdc.new_epoch('t', NULL);
SELECT cdc.new_epoch('t', 'infinity');
SELECT cdc.new_epoch(NULL, '2024-01-01 00:30', 'other');
SELECT applied('t');
SELECT cdc.new_epoch(NULL, '2024-01-01 00:30', 'shop');
SELECT applied('t');

-- Stragglers of the old log lose, to new rows and to old tombstones, and find their place in the history.
SELECT cdc.ingest('debezium', change('u', '{"id": 1, "v": "straggler"}', 500, file => 900, minute => 5))
     + cdc.ingest('debezium', change('c', '{"id": 2, "v": "straggler"}', 200, file => 900, minute => 1));
SELECT applied('t');
SELECT id, v, valid_from_time, valid_to_time FROM t_history ORDER BY id, valid_from;

-- A second failover may use the very positions of the first.
SELECT cdc.new_epoch('t', '2024-01-01 02:00');
SELECT cdc.ingest('debezium', change('u', '{"id": 1, "v": "newest"}', 100, minute => 130));
SELECT applied('t');

-- A change without a time could be from any of the logs.
SELECT cdc.ingest('debezium', change('u', '{"id": 1, "v": "timeless"}', 200) #- '{source, ts_ms}');
SELECT applied('t');
SELECT cdc.retry('t', options => '{"position_reset": "ignore"}');
SELECT applied('t');

-- An epoch that is declared too late says so, and other versions have no epochs.
SET client_min_messages = warning;
SELECT cdc.new_epoch('t', '2024-01-01 02:05');
SET client_min_messages = error;
CREATE TABLE plain (id int PRIMARY KEY);
SELECT cdc.register('plain', version_type => 'bigint');
SELECT cdc.new_epoch('plain', '2024-01-01');

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA epochs CASCADE;
