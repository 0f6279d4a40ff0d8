-- Schema drift, and DDL on a target.
CREATE SCHEMA drift;
SET search_path = drift;
CREATE TABLE t (id int PRIMARY KEY, a text);
CREATE VIEW columns AS
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- 'hold': the event goes through once the column is there.
SELECT cdc.stage('t', 'e1', 1, 'i', '{"id": 1, "a": "x", "b": 5}');
SELECT * FROM cdc.apply('t');
ALTER TABLE t ADD b int;
SELECT * FROM cdc.apply();
TABLE t;

-- 'ignore'
SELECT cdc.register('t', unknown_columns => 'ignore');
SELECT cdc.stage('t', 'e2', 2, 'u', '{"id": 1, "b": 6, "c": true}');
SELECT * FROM cdc.apply('t');

-- 'add': a safe type from JSON, the source's own from a table.
SELECT cdc.register('t', unknown_columns => 'add');
SELECT cdc.stage('t', 'e3', 3, 'u', '{"id": 1, "n": 1, "flag": true, "doc": {"k": 1}, "Odd \"name\"; --": "s", "later": null}');
SELECT * FROM cdc.apply('t');
SELECT cdc.stage('t', 'e4', 4, 'u', '{"id": 1, "n": "not a number"}');
SELECT * FROM cdc.apply('t');
CREATE VIEW source AS SELECT 5 AS version, 1 AS id, 1.5::numeric(6, 2) AS price;
SELECT * FROM cdc.merge('t', 'source');
TABLE columns;
TABLE t;
SET cdc_apply.max_added_columns = 5;
SELECT cdc.stage('t', 'e6', 6, 'u', '{"id": 1, "one_more": 1, "two_more": 2}');
SELECT * FROM cdc.apply('t');
SELECT reason, detail FROM cdc.held WHERE target = 't'::regclass;
SELECT cdc.discard('t');
RESET cdc_apply.max_added_columns;

-- A renamed column keeps its versions, and one dropped and added again starts afresh.
CREATE TABLE r (id int PRIMARY KEY, a text, b text);
SELECT cdc.stage('r', 'e5', 5, 'i', '{"id": 1, "a": "new", "b": "new"}');
SELECT applied FROM cdc.apply('r');
ALTER TABLE r RENAME a TO z;
ALTER TABLE r RENAME id TO k;
ALTER TABLE r DROP b;
ALTER TABLE r ADD c text;
SELECT cdc.stage('r', 'e1', 1, 'u', '{"k": 1, "z": "old", "c": "old"}');
ALTER TABLE r RENAME TO renamed;
ALTER TABLE renamed ALTER k TYPE bigint;
SELECT * FROM cdc.apply();
TABLE renamed;

-- Without its key a target stops, and its events wait.
ALTER TABLE renamed DROP CONSTRAINT r_pkey;
SELECT cdc.stage('renamed', 'e6', 6, 'u', '{"k": 1, "z": "newer"}');
SELECT * FROM cdc.apply('renamed');
ALTER TABLE renamed ADD PRIMARY KEY (k);
SELECT * FROM cdc.apply('renamed');

-- TRUNCATE is refused; reset forgets the events, with or without the rows.
TRUNCATE renamed;
SELECT cdc.reset('renamed', keep_rows => true);
SELECT cdc.stage('renamed', 'e6', pg_lsn '0/1', 'u', '{"k": 1, "z": "started again"}');
SELECT * FROM cdc.apply('renamed');
TABLE renamed;
SELECT cdc.reset('renamed');
SELECT (SELECT count(*) FROM renamed) AS rows, count(*) AS events FROM cdc.events WHERE target = 'renamed'::regclass;

-- Events outlive a dropped target, and go to a table of the same name on retry.
SELECT cdc.stage('renamed', 'orphan', 7, 'u', '{"k": 2}');
DROP TABLE renamed;
SELECT target, event_id, reason, detail, data FROM cdc.held WHERE event_id = 'orphan';
CREATE TABLE renamed (k int PRIMARY KEY);
SELECT cdc.retry(event_id => 'orphan');
SELECT * FROM cdc.apply();
TABLE renamed;

-- An unregistered table is an ordinary one.
SELECT cdc.unregister('renamed');
TRUNCATE renamed;
SELECT cdc.unregister('renamed');

SET client_min_messages = error;
DROP SCHEMA drift CASCADE;
SELECT (SELECT count(*) FROM cdc.state WHERE target_id NOT IN (SELECT id FROM cdc.registry)) AS state,
       (SELECT count(*) FROM cdc.ledger WHERE target_id NOT IN (SELECT id FROM cdc.registry)) AS ledger,
       (SELECT count(*) FROM cdc.log WHERE target NOT IN (SELECT oid FROM pg_class)) AS log;
