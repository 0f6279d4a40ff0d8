-- History tables.
CREATE SCHEMA past;
SET search_path = past;
SET datestyle = ISO;
SET timezone = UTC;
CREATE TABLE t (id int PRIMARY KEY, a text, b text, seen int);
SELECT cdc.register('t', history => 't_history', history_ignore => 'seen', version_type => 'bigint');
CREATE PROCEDURE put(version int, op text, data jsonb) LANGUAGE sql AS $$
    SELECT cdc.stage('t', 'e' || version, version, op, data);
    SELECT cdc.apply('t') $$;
CREATE VIEW shown AS SELECT id, a, b, seen, valid_from, valid_to FROM t_history ORDER BY id, valid_from;

-- An event that changes no tracked value opens no row.
CALL put(10, 'i', '{"id": 1, "a": "x", "b": "p", "seen": 1}');
CALL put(30, 'u', '{"id": 1, "a": "x", "seen": 2}');
TABLE shown;

-- It still counts when a late event is spliced in before it.
CALL put(20, 'u', '{"id": 1, "a": "y", "b": "q"}');
TABLE shown;
CALL put(25, 'd', '{"id": 1}');
CALL put(40, 't', NULL);
TABLE shown;

-- The row as of a version is an index lookup.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF)
SELECT * FROM t_history WHERE id = 1 AND valid_from <= 22 ORDER BY valid_from DESC LIMIT 1;
RESET enable_seqscan;
RESET enable_bitmapscan;

-- History follows the target's columns.
DROP VIEW shown;
ALTER TABLE t RENAME a TO name;
ALTER TABLE t ADD c int;
CALL put(50, 'i', '{"id": 2, "name": "z", "c": 3}');
SELECT id, name, c, valid_from, valid_to FROM t_history ORDER BY id, valid_from;

-- With no version_type, the first event settles the type of the interval.
CREATE TABLE timed (id int PRIMARY KEY, a text);
INSERT INTO timed VALUES (1, 'from before');
SELECT cdc.register('timed', history => 'timed_history');
SELECT cdc.stage('timed', 'e', timestamptz '2024-05-01', 'u', '{"id": 1, "a": "changed"}');
SELECT applied FROM cdc.apply('timed');
SELECT *, pg_typeof(valid_from) FROM timed_history ORDER BY valid_from;

-- Versions of several parts.
CREATE TABLE parted (id int PRIMARY KEY, a text);
SELECT cdc.register('parted', history => 'parted_history');
SELECT cdc.stage('parted', 'e2', ROW(1, 10), 'u', '{"id": 1, "a": "second"}'),
       cdc.stage('parted', 'e1', ROW(1, 9), 'u', '{"id": 1, "a": "first"}');
SELECT applied FROM cdc.apply('parted');
TABLE parted_history ORDER BY valid_from;

-- History cannot be made up for events already applied, nor take over a table.
CREATE TABLE used (id int PRIMARY KEY);
SELECT cdc.register('used', history => 'timed');
SELECT cdc.stage('used', 'e', 1, 'i', '{"id": 1}');
SELECT applied FROM cdc.apply('used');
SELECT cdc.register('used', history => 'used_history');

-- A reset empties it; unregistering leaves it as an ordinary table.
SELECT cdc.reset('timed', keep_rows => true);
SELECT cdc.reset('timed');
SELECT count(*) FROM timed_history;
SELECT cdc.unregister('parted');
SELECT count(*) FROM parted_history;
DROP TABLE t_history;
CALL put(60, 'i', '{"id": 3}');
SELECT history FROM cdc.targets WHERE target = 't'::regclass;

-- After a reset, composite versions may take another shape.
CREATE TABLE reshaped (id int PRIMARY KEY);
SELECT cdc.register('reshaped', history => 'reshaped_history');
CREATE VIEW parts AS SELECT 1 AS id, 'a' AS letter, 2 AS number, date '2024-01-01' AS day;
SELECT applied FROM cdc.merge('reshaped', 'parts', version => 'letter, number', ignore_columns => 'day');
SELECT cdc.reset('reshaped'), cdc.register('reshaped', version_type => '');
SELECT applied FROM cdc.merge('reshaped', 'parts', version => 'day, letter, number');
SELECT id, (valid_from).part2, (valid_from).part3 FROM reshaped_history;

SET client_min_messages = error;
DROP SCHEMA past CASCADE;
