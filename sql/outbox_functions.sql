-- SQL handlers and on_result, run by CALL cdc.dispatch().
\pset format unaligned
CREATE SCHEMA outbox;
SET search_path = outbox;
CREATE VIEW queue AS
    SELECT handler, payload, state, attempts, last_error FROM cdc.commands ORDER BY id;
CREATE TABLE effects (n serial, what text, id uuid, value jsonb, context jsonb);
CREATE FUNCTION work(id uuid, payload jsonb, context jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO effects VALUES (DEFAULT, 'work', id, payload, context);
    IF payload ? 'do' THEN
        EXECUTE payload->>'do';
    END IF;
    RETURN payload->'result';
END $$;
CREATE FUNCTION answer(id uuid, result jsonb, context jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO effects VALUES (DEFAULT, 'answer', id, result, context);
    ASSERT result IS DISTINCT FROM '"bad"', 'bad result';
END $$;
CREATE FUNCTION seen() RETURNS TABLE (what text, value jsonb, context jsonb) LANGUAGE sql AS $$
    WITH e AS (DELETE FROM effects RETURNING *) SELECT what, value, context FROM e ORDER BY n
$$;
SELECT cdc.set_handler('job', 'sql', 'work', on_result => 'ANSWER(uuid, jsonb, jsonb)',
                       backoff => '0', max_attempts => 2);
SELECT name, kind, destination, on_result, problem FROM cdc.handlers;

-- A round runs a key's commands in order, whatever the caller's search_path.
SELECT FROM cdc.send('job', '{"result": 1}', key => 'a', context => '{"user": "u"}');
SELECT FROM cdc.send('job', '{"result": 2}', key => 'a');
SELECT FROM cdc.send('job', '{}', key => 'a');
SET search_path = pg_catalog;
CALL cdc.dispatch();
SHOW search_path;
SET search_path = outbox;
SELECT count(DISTINCT id) FROM effects;
SELECT * FROM seen();
TABLE queue;

-- A failure in either function undoes both, and a round tries each command once.
SELECT FROM cdc.send('job', '{"do": "SELECT 1 / 0"}', key => 'a');
SELECT FROM cdc.send('job', '{"result": "behind"}', key => 'a');
SELECT FROM cdc.send('job', '{"result": "bad"}');
SELECT FROM cdc.send('job', '{"do": "DO $$ BEGIN RAISE disk_full; END $$"}');
SELECT FROM cdc.send('job', '{"result": "good"}');
CALL cdc.dispatch();
SELECT * FROM seen();
TABLE queue;
CALL cdc.dispatch();
CALL cdc.dispatch();
TABLE queue;
SELECT cdc.cancel_command(id) FROM cdc.commands WHERE state = 'dead';
DO $$ BEGIN CALL cdc.dispatch(); END $$;
SELECT * FROM seen();

-- A deferred constraint fails the attempt, not the call.
CREATE TABLE node (id int PRIMARY KEY, parent int REFERENCES node DEFERRABLE INITIALLY DEFERRED);
SELECT FROM cdc.send('job', '{"do": "INSERT INTO node VALUES (1, 2)"}');
SELECT FROM cdc.send('job', '{"do": "INSERT INTO node VALUES (3, 4); INSERT INTO node VALUES (4)"}');
CALL cdc.dispatch();
SELECT left(last_error, 63), cdc.cancel_command(id) FROM cdc.commands;
TABLE node;

-- A function is cancelled when its lease ends, even if it traps that once.
SELECT cdc.set_handler('slow', 'sql', 'outbox.work', lease => '50ms', max_attempts => 1);
SELECT FROM cdc.send('slow', jsonb_build_object('do', $x$DO $$ BEGIN PERFORM pg_sleep(600);
    EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(600); END $$$x$));
CALL cdc.dispatch();
SELECT state, last_error, cdc.cancel_command(id) FROM cdc.commands;

-- The caller's own cancel ends the call; the attempt has been counted.
SELECT cdc.set_handler('slow', 'sql', 'work', lease => '1h');
SELECT FROM cdc.send('slow', '{"do": "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(600)"}');
\set VERBOSITY terse
CALL cdc.dispatch();
\set VERBOSITY default
SELECT state, attempts FROM queue;
DELETE FROM cdc.outbox;
TRUNCATE effects;

-- Chains.  One without end is followed only so far in a call.
CREATE FUNCTION count_down(id uuid, n jsonb, context jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO effects VALUES (DEFAULT, 'step', id, n, context);
    IF n <> '0' THEN
        PERFORM cdc.send('chain', to_jsonb(n::int - 1), key => 'k', context => context);
    END IF;
END $$;
SELECT cdc.set_handler('chain', 'sql', 'count_down');
SELECT FROM cdc.send('chain', '2', key => 'k', context => '"trace"');
CALL cdc.dispatch();
SELECT * FROM seen();
SELECT FROM cdc.send('chain', '-1', key => 'k');
CALL cdc.dispatch();
SELECT count(*) FROM seen();
SELECT payload, state, cdc.cancel_command(id) FROM cdc.commands;

-- Handlers take turns.
SELECT count(cdc.send('slow', '"slow"')) FROM generate_series(1, 3);
SELECT FROM cdc.send('chain', '0');
CALL cdc.dispatch();
SELECT what FROM seen();

-- An external handler's on_result commits with cdc.complete.
SELECT cdc.set_handler('outside', 'external', on_result => 'answer', lease => '1h');
SELECT FROM cdc.send('outside', '1', context => '"c"');
CALL cdc.dispatch();
SELECT id, token FROM cdc.claim('outside') \gset
SELECT cdc.complete(:id, :'token', '"bad"');
TABLE queue;
SELECT cdc.complete(:id, :'token', '"fine"');
SELECT * FROM seen();

-- A strict function must not skip a command in silence.  A dropped one fails its attempts.
CREATE FUNCTION picky(uuid, jsonb, jsonb) RETURNS void STRICT LANGUAGE sql AS 'SELECT';
SELECT cdc.set_handler('picky', 'sql', 'picky', backoff => '0');
SELECT FROM cdc.send('picky', '1');
CALL cdc.dispatch();
TABLE queue;
DROP FUNCTION picky;
CALL cdc.dispatch();
TABLE queue;
SELECT cdc.cancel_command(id) FROM cdc.commands;

-- Mistakes.
BEGIN;
CALL cdc.dispatch();
ROLLBACK;
SELECT cdc.claim('job');
CREATE FUNCTION wrong(uuid, jsonb, jsonb) RETURNS int LANGUAGE sql AS 'SELECT 1';
SELECT cdc.set_handler('h', 'sql');
SELECT cdc.set_handler('h', 'sql', 'missing');
SELECT cdc.set_handler('h', 'sql', 'wrong');
SELECT cdc.set_handler('h', 'sql', 'seen()');
SELECT cdc.set_handler('h', 'sql', 'work; DROP TABLE effects');
SELECT cdc.set_handler('h', 'external', on_result => 'wrong');

SELECT count(cdc.drop_handler(name)) FROM cdc.handlers;
SET client_min_messages = warning;
DROP SCHEMA outbox CASCADE;
