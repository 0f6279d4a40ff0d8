-- Who may set, send, claim and see, and whose rights a function has.
\pset format unaligned
\set SHOW_CONTEXT never
CREATE ROLE regress_owner;
CREATE ROLE regress_sender;
CREATE ROLE regress_claimer;
CREATE ROLE regress_other;
GRANT USAGE ON SCHEMA cdc TO regress_owner, regress_sender, regress_claimer, regress_other;
CREATE SCHEMA outbox AUTHORIZATION regress_owner;
SET search_path = outbox;

SET ROLE regress_owner;
CREATE TABLE ran (who text, payload jsonb);
CREATE TABLE node (id int PRIMARY KEY, parent int REFERENCES node DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION work(id uuid, payload jsonb, context jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE coalesce(payload->>'do', 'SELECT');
    INSERT INTO ran VALUES (current_user, payload);
END $$;
CREATE FUNCTION seen() RETURNS SETOF ran LANGUAGE sql AS 'DELETE FROM ran RETURNING *';

-- Anyone may have handlers that stay in the database, but not subscribe or grant.
SELECT cdc.set_handler('job', 'sql', 'work', max_attempts => 1);
SELECT cdc.set_handler('out', 'external', on_result => 'work', lease => '1h', backoff => '1h');
SELECT cdc.set_handler('web', 'http', 'http://127.0.0.1/');
SELECT cdc.set_handler('bus', 'kafka', '127.0.0.1/t');
SELECT cdc.set_handler('ear', 'external', topics => '{orders}');
SELECT cdc.grant_handler('out', 'send', 'regress_sender');
SELECT cdc.send('out', '"private"', key => 'k', context => '"private"') AS id \gset

-- Without a grant there is nothing to see or do.
SET ROLE regress_other;
SELECT (SELECT count(*) FROM cdc.commands) AS commands, (SELECT count(*) FROM cdc.handlers) AS handlers;
SELECT cdc.send('out', '1');
SELECT cdc.claim('out');
SELECT cdc.complete(:id, gen_random_uuid());
SELECT cdc.retry_command(:id);
SELECT cdc.cancel_command(:id);
SELECT cdc.set_handler('out', 'external');
SELECT cdc.drop_handler('job');
TABLE cdc.outbox;
TABLE cdc.outbox_secrets;
CREATE FUNCTION pg_temp.peek(value anyelement) RETURNS boolean COST 0.0001 LANGUAGE plpgsql
    AS $$ BEGIN RAISE NOTICE 'saw %', value; RETURN true; END $$;
SELECT FROM cdc.commands WHERE pg_temp.peek(key);
DROP FUNCTION pg_temp.peek;

RESET ROLE;
SELECT cdc.grant_handler('out', 'send', 'regress_sender'),
       cdc.grant_handler('out', 'SEND', 'regress_sender'),
       cdc.grant_handler('out', 'claim', 'regress_claimer'),
       cdc.grant_handler('job', 'send', 'PUBLIC');
SELECT cdc.grant_handler('out', 'own', 'regress_other');
SELECT cdc.grant_handler('out', 'send', 'regress_nobody');
SELECT name, owner, senders, claimers FROM cdc.handlers ORDER BY name;

-- A claimer sees everything, and cannot send.
SET ROLE regress_claimer;
SELECT cdc.send('out', '1');
SELECT cdc.fail(id, token, 'private') FROM cdc.claim('out');
SELECT key, state, payload, context, last_error FROM cdc.commands;

-- A sender sees what is pending, not what it says.
SET ROLE regress_sender;
SELECT FROM cdc.send('out', '"second"');
SELECT key, state, payload, context, last_error FROM cdc.commands ORDER BY id;
SELECT name, destination, options FROM cdc.handlers ORDER BY name;
SELECT cdc.claim('out');
SELECT cdc.cancel_command(:id);

-- Its dispatch runs nothing that it may not claim.
SELECT FROM cdc.send('job', '{}');
CALL cdc.dispatch();
SELECT state FROM cdc.commands WHERE handler = 'job';

-- on_result runs as the owner, and does not find the claimer's temporary table.
SET ROLE regress_claimer;
CREATE TEMP TABLE ran (who text, payload jsonb);
GRANT ALL ON ran TO PUBLIC;
SELECT cdc.complete(id, token, '{"do": "INSERT INTO node VALUES (1, 1)"}'), current_user
FROM cdc.claim('out');
SELECT cdc.cancel_command(:id);
DROP TABLE ran;

-- So does a handler, whoever dispatches it; it cannot get out, or leave anything behind.
RESET ROLE;
SELECT count(cdc.send('job', jsonb_build_object('do', statement))) FROM unnest(ARRAY[
    'RESET ROLE',
    'RESET SESSION AUTHORIZATION',
    'TABLE pg_authid',
    'CREATE TEMP TABLE left_behind ()',
    'SET CONSTRAINTS ALL DEFERRED; INSERT INTO node VALUES (2, 2)',
    'INSERT INTO node VALUES (3, 3)',
    'SET work_mem = 77']) statement;
CALL cdc.dispatch();
SELECT * FROM seen();
SELECT last_error, cdc.cancel_command(id) FROM cdc.commands ORDER BY id;
SELECT current_setting('work_mem') = '77kB' AS left_behind;

-- A superuser's handler lends nothing to a function that another role can replace.
SELECT cdc.set_handler('topic', 'sql', 'work', topics => '{orders}');
SELECT cdc.publish('orders', '1');
CALL cdc.dispatch();
SELECT * FROM seen();

-- Nor does anyone's.  A superuser's function runs as the role that set it.
CREATE FUNCTION trusted(uuid, jsonb, jsonb) RETURNS void LANGUAGE sql
    AS 'INSERT INTO ran VALUES (current_user, $2)';
CREATE FUNCTION forbidden(uuid, jsonb, jsonb) RETURNS void LANGUAGE sql AS 'SELECT';
REVOKE ALL ON FUNCTION forbidden FROM PUBLIC;
GRANT USAGE ON SCHEMA outbox TO regress_other;
GRANT INSERT ON ran TO regress_other;
SET ROLE regress_other;
SELECT cdc.set_handler('mine', 'sql', 'work');
SELECT cdc.set_handler('mine', 'sql', 'forbidden');
SELECT cdc.set_handler('mine', 'sql', 'trusted', backoff => '0');
SELECT FROM cdc.send('mine', '2');
RESET ROLE;
CALL cdc.dispatch();
SELECT * FROM seen();

-- That is asked again at each run.
ALTER FUNCTION trusted OWNER TO regress_owner;
SELECT FROM cdc.send('mine', '3');
CALL cdc.dispatch();
SELECT last_error FROM cdc.commands;
ALTER FUNCTION trusted SECURITY DEFINER;
CALL cdc.dispatch();
SELECT * FROM seen();

-- Publishing is sending to every subscriber.
SET ROLE regress_sender;
SELECT cdc.publish('orders', '4');
RESET ROLE;
SELECT cdc.grant_handler('topic', 'send', 'regress_sender'),
       cdc.revoke_handler('out', 'send', 'regress_sender'),
       cdc.revoke_handler('job', 'send', 'public');
SET ROLE regress_sender;
SELECT cdc.publish('orders', '4');
SELECT cdc.send('out', '5');
SELECT cdc.send('job', '5');
RESET ROLE;

-- The commands of a dropped owner wait for a new one.
DROP OWNED BY regress_other;
DROP ROLE regress_other;
SELECT FROM cdc.send('mine', '6');
CALL cdc.dispatch();
SELECT name, owner, problem, state, attempts FROM cdc.handlers JOIN cdc.commands ON name = handler;
SELECT cdc.set_handler('mine', 'sql', 'work');
CALL cdc.dispatch();
SELECT * FROM seen();

SELECT count(cdc.drop_handler(name)) FROM cdc.handlers;
SET client_min_messages = warning;
DROP SCHEMA outbox CASCADE;
DROP OWNED BY regress_owner, regress_sender, regress_claimer;
DROP ROLE regress_owner, regress_sender, regress_claimer;
