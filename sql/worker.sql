-- Without preloading there is no worker, and everything works from SQL.
CREATE SCHEMA no_worker;
SET search_path = no_worker;
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE landing (id int, v text, version int);
CREATE VIEW status AS
SELECT pending, held, applied, lag > '0' AS lags, paused, pause_reason
FROM cdc.status WHERE target = 't'::regclass;

-- A server that does preload the library must leave this test alone.
SELECT cdc.pause('t');
SELECT cdc.stage('t', 'a', 1, 'i', '{"id": 1}'), cdc.stage('t', 'b', 1, 'i', '{"id": "two"}');
TABLE status;
SELECT (worker = 'not running: cdc_apply is not in shared_preload_libraries') =
       (current_setting('shared_preload_libraries') !~ 'cdc_apply') AS says_so
FROM cdc.status WHERE target = 't'::regclass;
SET client_min_messages = error;
SELECT * FROM cdc.apply('t');
TABLE status;
SELECT cdc.retry('t');
TABLE status;
SELECT held FROM cdc.apply('t');
SELECT cdc.discard('t');
BEGIN;
SELECT cdc.resume('t');
TABLE status;
ROLLBACK;

-- A schedule is refused for what would fail its first run.
SELECT cdc.schedule_merge('t', 'landing', '0');
SELECT cdc.schedule_merge('t', 'landing', NULL);
SELECT cdc.schedule_merge('t', 'landing', '1 minute', version => 'nonesuch');
SELECT cdc.schedule_merge('t', 'landing', '1 minute', max_held => -1);
\set VERBOSITY sqlstate
SELECT cdc.schedule_merge('t', 'landing', '1 minute', filter => 'nonesuch > 1');
\set VERBOSITY default
CREATE TEMP TABLE fleeting (LIKE landing);
SELECT cdc.schedule_merge('t', 'fleeting', '1 minute');

-- A channel that the worker could not notify is refused.
SET cdc_apply.notify_channel = 'a name of more than sixty-three bytes, which NOTIFY would not take';

-- One schedule for each source.
CREATE TABLE "Other Landing" (LIKE landing);
SELECT cdc.schedule_merge('t', 'landing', '1 minute');
SELECT cdc.schedule_merge('t', 'landing', '1 hour', filter => $$v <> 'it''s'$$, max_held => 0);
SELECT cdc.schedule_merge('t', '"Other Landing"', '1 day', consume => false);
SELECT source, extract(epoch FROM every)::int AS seconds, arguments
FROM cdc.schedules WHERE target = 't'::regclass ORDER BY 2;

-- Who does not own the database pauses and resumes only their own targets.
BEGIN;
SET LOCAL client_min_messages = notice;
CREATE ROLE regress_cdc_pauser;
GRANT USAGE ON SCHEMA cdc, no_worker TO regress_cdc_pauser;
CREATE TABLE own (id int PRIMARY KEY);
ALTER TABLE own OWNER TO regress_cdc_pauser;
CREATE VIEW reasons AS SELECT cdc.pause_reason('own') AS own, cdc.pause_reason('t') AS other;
SELECT cdc.register('own'), cdc.resume();
SET ROLE regress_cdc_pauser;
SELECT cdc.pause();
RESET ROLE;
TABLE reasons;
SELECT cdc.pause();
SET ROLE regress_cdc_pauser;
SELECT cdc.resume();
RESET ROLE;
TABLE reasons;
ROLLBACK;

-- A source can be named when it is gone.
DROP TABLE "Other Landing";
SELECT cdc.unschedule('t', '"Other Landing"');
SELECT cdc.unschedule('t', 'elsewhere.landing');
SELECT cdc.unschedule('t', 'landing'::regclass);

SELECT cdc.schedule_merge('t', 'landing', '1 minute');
SELECT cdc.unregister('t');
SELECT count(*) AS schedules, cdc.pause_reason('t') FROM cdc.schedules WHERE target = 't'::regclass;
DROP SCHEMA no_worker CASCADE;
