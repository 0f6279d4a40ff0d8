-- Registering again, resetting, and the changes that are refused.
CREATE SCHEMA again;
SET search_path = again;
CREATE PROCEDURE put(target regclass, version anyelement, data jsonb) LANGUAGE sql AS $$
    SELECT cdc.stage(target, NULL, version, 'u', data);
    SELECT cdc.apply(target) $$;

-- A script that registers can be run twice.
CREATE TABLE t (id int PRIMARY KEY, code int NOT NULL UNIQUE, a text, b text);
\set register 'SELECT cdc.register(''t'', key => '''', version_type => ''lsn'', history => ''t_history'')'
:register;
SELECT cdc.register('t', key => 'code');
CALL put('t', pg_lsn '0/1', '{"id": 1, "code": 1, "a": "x"}');
:register;
SELECT cdc.register('t', version_type => 'number, number');

-- A column can be left out of the history only until an event names it.
SELECT cdc.register('t', history_ignore => 'a');
SELECT cdc.register('t', history_ignore => 'b');
CALL put('t', pg_lsn '0/2', '{"id": 1, "b": "y"}');
TABLE t_history;

-- A history that has lost its period stops the target, until it is given up.  Its rows stay.
ALTER TABLE t_history RENAME valid_to TO until;
CALL put('t', pg_lsn '0/3', '{"id": 1, "a": "z"}');
SELECT cdc.register('t', history => '');
CALL put('t', pg_lsn '0/3', '{"id": 1, "a": "z"}');
SELECT t.a, h.a AS in_history FROM t, t_history h;

-- Only an empty history that no target has can be used again.
CREATE TABLE u (LIKE t INCLUDING INDEXES);
ALTER TABLE t_history RENAME until TO valid_to;
SELECT cdc.register('u', history => 't_history');
SELECT cdc.register('u', history => 'pg_temp.passing');
SELECT cdc.register('u', history => 'u_history', history_ignore => 'id');
TRUNCATE t_history;
SELECT cdc.register('u', history => 't_history');
SELECT cdc.reset('t');
SELECT cdc.register('t', history => 't_history');

-- A history of dates cannot show a time of day, nor one of smallints a larger number.
SET client_min_messages = error;
CREATE TABLE daily (id int PRIMARY KEY);
CREATE TABLE small (id int PRIMARY KEY);
INSERT INTO small VALUES (0);
SELECT cdc.register('daily', version_type => 'date', history => 'daily_history'),
       cdc.register('small', version_type => 'smallint', history => 'small_history');
CALL put('daily', timestamp '2024-01-01 12:00', '{"id": 1}');
CALL put('small', 40000, '{"id": 1}');
CALL put('small', 4, '{"id": 2}');
SELECT target, reason, split_part(detail, ' is ', 2) FROM cdc.held
WHERE target IN ('daily'::regclass, 'small') ORDER BY id;
TABLE small_history ORDER BY id;
RESET client_min_messages;

-- A reset says what it takes with it.
SELECT cdc.stage('small', NULL, 5, 'u', '{"id": 3}');
SELECT cdc.reset('small');
SELECT count(*) FROM cdc.events WHERE target = 'small'::regclass;

-- Options follow a renamed column.  Once positions start again, the rows' own versions must not count.
CREATE TABLE loaded (id int PRIMARY KEY, v text, seq int, gone boolean);
INSERT INTO loaded VALUES (1, 'loaded', 100, false);
SELECT cdc.register('loaded', version_type => 'timestamptz', version_column => 'seq');
SELECT cdc.register('loaded', version_column => 'seq', soft_delete => 'gone');
ALTER TABLE loaded RENAME seq TO position;
ALTER TABLE loaded RENAME gone TO removed;
SELECT version_column, soft_delete FROM cdc.targets WHERE target = 'loaded'::regclass;
CALL put('loaded', 2, '{"id": 1, "v": "stale"}');
SELECT cdc.reset('loaded', keep_rows => true);
CALL put('loaded', 1, '{"id": 1, "v": "restarted"}');
TABLE loaded;

-- A column that cannot be added leaves its event held.
CREATE TYPE fixed AS (id int);
CREATE TABLE typed OF fixed (PRIMARY KEY (id));
SELECT cdc.register('typed', unknown_columns => 'add');
CALL put('typed', 1, '{"id": 1, "extra": 1}');
SELECT reason FROM cdc.held WHERE target = 'typed'::regclass;

CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
SELECT cdc.register('fleeting');
SELECT cdc.register(1::regclass);

-- A writer cannot make another's table a target.
CREATE ROLE regress_cdc_writer;
CREATE TABLE unclaimed (id int PRIMARY KEY);
GRANT USAGE ON SCHEMA cdc, again TO regress_cdc_writer;
GRANT ALL ON unclaimed TO regress_cdc_writer;
SET ROLE regress_cdc_writer;
SELECT cdc.stage('unclaimed', 'a', 1, 'i', '{"id": 1}');
SELECT cdc.apply('unclaimed');
SELECT * FROM cdc.prune();
RESET ROLE;

SET client_min_messages = error;
DROP SCHEMA again CASCADE;
DROP OWNED BY regress_cdc_writer;
DROP ROLE regress_cdc_writer;
