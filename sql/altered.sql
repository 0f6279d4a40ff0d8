-- No change of a table leaves its target, or the others, at a dead end.
CREATE SCHEMA altered;
SET search_path = altered;
CREATE PROCEDURE stage(target regclass, version bigint, data jsonb) LANGUAGE sql AS $$
SELECT cdc.stage(target, version::text, version, 'u', data) $$;

-- A new key.  Meanwhile the other targets go on.
CREATE TABLE rekeyed (id int PRIMARY KEY, b int, gone boolean);
CREATE TABLE bystander (id int PRIMARY KEY);
SELECT cdc.register('rekeyed', soft_delete => 'gone');
CALL stage('rekeyed', 1, '{"id": 1, "b": 1}');
SELECT applied FROM cdc.apply('rekeyed');
ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (id, b), DROP gone;
CALL stage('rekeyed', 2, '{"id": 1, "b": 2}');
CALL stage('bystander', 1, '{"id": 1}');
SELECT * FROM cdc.apply(max_held => 0);
SELECT * FROM cdc.apply();
SELECT cdc.reset('rekeyed', keep_rows => true);
SELECT cdc.register('rekeyed', key => 'id, b', soft_delete => '');
SELECT * FROM cdc.apply();
SELECT * FROM rekeyed ORDER BY b;

-- A source that is read again after a change of type is still the same events.
CREATE TABLE merged (id int PRIMARY KEY, a int);
CREATE TABLE source AS SELECT 'e1' AS event_id, 1 AS version, 1 AS id, 1 AS a;
SELECT applied FROM cdc.merge('merged', 'source', event_id => 'event_id');
ALTER TABLE merged ALTER a TYPE text;
SELECT duplicates, held FROM cdc.merge('merged', 'source', event_id => 'event_id');
UPDATE source SET id = 2;
SELECT duplicates, held FROM cdc.merge('merged', 'source', event_id => 'event_id');

-- A history keeps its values when a column narrows, and refuses what it cannot follow.
CREATE TABLE t (id int PRIMARY KEY, a text);
SELECT cdc.register('t', history => 't_history');
CALL stage('t', 10, '{"id": 1, "a": "abcdef"}');
CALL stage('t', 20, '{"id": 1, "a": "12"}');
SELECT applied FROM cdc.apply('t');
ALTER TABLE t ALTER a TYPE varchar(2);
SELECT *, pg_typeof(a), pg_typeof(valid_from) FROM t_history ORDER BY valid_from;
ALTER TABLE t ALTER a TYPE int USING a::int;
ALTER TABLE t ADD valid_to int;

-- Once that is settled, events from before the lost values can no longer be spliced in.
ALTER TABLE t_history RENAME a TO old_a;
ALTER TABLE t_history ADD a text;
ALTER TABLE t ALTER a TYPE int USING a::int;
CALL stage('t', 5, '{"id": 1, "a": 5}');
CALL stage('t', 30, '{"id": 1, "a": 30}');
SELECT applied, held FROM cdc.apply('t');

-- A version that is no bigint widens the period, and the history follows a new owner.
CREATE ROLE regress_cdc_heir;
GRANT USAGE ON SCHEMA altered TO regress_cdc_heir;
ALTER TABLE t OWNER TO regress_cdc_heir;
SELECT cdc.stage('t', 'half', 30.5, 'u', '{"id": 1, "a": 31}');
SELECT applied FROM cdc.apply('t');
SELECT a, valid_from, valid_to FROM t_history WHERE valid_from >= 30 ORDER BY valid_from;
SELECT relowner::regrole FROM pg_class WHERE oid = 't_history'::regclass;

-- A column is not added with a domain that another role could put code in.
CREATE DOMAIN theirs AS int;
ALTER DOMAIN theirs OWNER TO regress_cdc_heir;
CREATE VIEW wider AS SELECT 2 AS version, 2 AS id, 7::theirs AS extra;
SELECT cdc.register('merged', unknown_columns => 'add');
SELECT applied FROM cdc.merge('merged', 'wider');
SELECT extra, pg_typeof(extra) FROM merged WHERE id = 2;

-- A view on a history that has seen no version yet.
CREATE TABLE viewed (id int PRIMARY KEY);
SELECT cdc.register('viewed', history => 'viewed_history');
CREATE VIEW past AS TABLE viewed_history;
BEGIN;
SELECT cdc.stage('viewed', 'time', date '2024-01-01', 'u', '{"id": 1}');
SELECT applied FROM cdc.apply('viewed');
ROLLBACK;
CALL stage('viewed', 1, '{"id": 1}');
SELECT applied FROM cdc.apply('viewed');
TABLE past;

SET client_min_messages = error;
DROP SCHEMA altered CASCADE;
DROP ROLE regress_cdc_heir;
