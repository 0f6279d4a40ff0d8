-- The life of a command, seen through an external handler.
\pset format unaligned
CREATE SCHEMA outbox;
SET search_path = outbox;
CREATE VIEW queue AS
    SELECT handler, key, payload, state, attempts, last_error FROM cdc.commands ORDER BY id;
CREATE TABLE claimed (id bigint, token uuid, idempotency_id uuid, attempt int, key text,
                      payload jsonb, context jsonb);
CREATE FUNCTION take(handler text, n int = 100) RETURNS TABLE (payload jsonb, attempt int)
LANGUAGE sql AS $$
    DELETE FROM claimed;
    INSERT INTO claimed SELECT * FROM cdc.claim(handler, n) RETURNING payload, attempt
$$;
CREATE PROCEDURE await_expiry() LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM cdc.commands WHERE state = 'running') LOOP
        PERFORM pg_sleep(0.001);
    END LOOP;
END $$;
SELECT cdc.set_handler('mail', 'external', lease => '1h', backoff => '0', max_attempts => 2);

-- Sending is part of the transaction.
BEGIN;
SELECT FROM cdc.send('mail', '"rolled back"', key => 'a', dedupe => 'd');
ROLLBACK;
BEGIN;
SELECT FROM cdc.send('mail', '"a1"', key => 'a', dedupe => 'd', context => '{"trace": 7}');
SAVEPOINT s;
SELECT FROM cdc.send('mail', '"undone"', key => 'a');
ROLLBACK TO s;
SELECT FROM cdc.send('mail', '"a2"', key => 'a');
SELECT FROM cdc.send('mail', '"a3"', key => 'a');
SELECT FROM cdc.send('mail', '"b1"', key => 'b');
SELECT FROM cdc.send('mail', '"free"');
COMMIT;
TABLE queue;

-- One command of each key at a time, and none twice.
SELECT * FROM take('mail', 0);
SELECT * FROM take('mail');
SELECT key, context FROM claimed;
SELECT count(*) FROM cdc.claim('mail', 100);
TABLE queue;
SELECT cdc.complete(id, gen_random_uuid()), cdc.fail(id, gen_random_uuid(), 'no'),
       cdc.extend(id, gen_random_uuid()), cdc.retry_command(id)
FROM claimed WHERE key = 'a';
SELECT cdc.extend(id, token), cdc.complete(id, token), cdc.complete(id, token) AS again
FROM claimed;
TABLE queue;

-- Attempts run out; the idempotency id stays and the token does not.
SELECT * FROM take('mail');
CREATE TABLE first AS TABLE claimed;
SELECT cdc.fail(id, token, 'busy'), cdc.complete(id, token) FROM claimed;
TABLE queue;
SELECT * FROM take('mail');
SELECT c.idempotency_id = f.idempotency_id AS same_id, cdc.complete(id, f.token),
       cdc.fail(id, c.token, 'still busy')
FROM claimed c JOIN first f USING (id);
TABLE queue;

-- A dead command blocks its own key only, until it is retried or cancelled.
SELECT FROM cdc.send('mail', '"b2"', key => 'b');
SELECT * FROM take('mail');
SELECT cdc.complete(id, token) FROM claimed;
SELECT cdc.retry_command(id) FROM first;
SELECT * FROM take('mail');
SELECT cdc.fail(id, token, repeat('é', 5000), permanent => true) FROM claimed;
SELECT state, attempts, octet_length(last_error) FROM queue;
SELECT cdc.cancel_command(id), cdc.cancel_command(id) AS again, cdc.retry_command(id) FROM first;
SELECT FROM cdc.send('mail', '"a4"', key => 'a');
SELECT FROM cdc.send('mail', '"a5"', key => 'a');
SELECT cdc.cancel_command(id) FROM cdc.commands WHERE payload = '"a4"';
TABLE queue;

-- A running command is not cancelled.
SELECT * FROM take('mail');
SET client_min_messages = error;
SELECT cdc.cancel_command(id) FROM claimed;
RESET client_min_messages;
SELECT cdc.complete(id, token) FROM claimed;

-- All of it in one transaction, and undone.
BEGIN;
SELECT * FROM take('mail');
SELECT cdc.fail(id, token, 'once') FROM claimed;
SELECT * FROM take('mail');
SELECT cdc.complete(id, token) FROM claimed;
SELECT * FROM take('mail');
ROLLBACK;
SELECT * FROM take('mail');
SELECT cdc.complete(id, token) FROM claimed;

-- A lease runs out.
SELECT cdc.set_handler('short', 'external', lease => '1ms', max_attempts => 2);
SELECT FROM cdc.send('short', '"stuck"', key => 'a');
SELECT * FROM take('short', 1);
CALL await_expiry();
TABLE queue;
SELECT cdc.complete(id, token), cdc.fail(id, token, 'late'), cdc.extend(id, token) FROM claimed;
SELECT * FROM take('short', 1);
CALL await_expiry();
TABLE queue;
SELECT dead_commands, command_lag FROM cdc.database_status;
SELECT * FROM take('short', 1);
TABLE queue;
SELECT cdc.retry_command(id) FROM cdc.commands;

-- A command whose last lease ran out can be retried before anyone claims again.
SELECT * FROM take('short', 1);
CALL await_expiry();
SELECT * FROM take('short', 1);
CALL await_expiry();
SELECT cdc.retry_command(id) FROM cdc.commands;
TABLE queue;

-- So does one that was never committed.
BEGIN;
SELECT * FROM take('short', 1);
CALL await_expiry();
SELECT cdc.complete(id, token) FROM claimed;
COMMIT;
SELECT cdc.cancel_command(id) FROM claimed;

-- extend starts the handler's lease afresh.
SELECT FROM cdc.send('mail', '"long"');
SELECT * FROM take('mail');
SELECT cdc.set_handler('mail', 'external', lease => '5h', backoff => '1h');
SELECT cdc.extend(id, token) FROM claimed;
SELECT leased_until > now() + '4h' AS extended FROM cdc.commands;
SELECT cdc.complete(id, token) FROM claimed;

-- Backoff doubles up to an hour, with up to a quarter of jitter.
CREATE FUNCTION delays(attempt int, backoff interval, OUT least_minutes int, OUT spread boolean,
                       OUT most_minutes int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cdc.send('mail', '0') FROM generate_series(1, 200);
    FOR i IN 1 .. attempt LOOP
        PERFORM cdc.set_handler('mail', 'external', max_attempts => 100,
                                backoff => CASE WHEN i = attempt THEN backoff ELSE '0' END);
        PERFORM cdc.fail(id, token, 'no') FROM cdc.claim('mail', 200);
    END LOOP;
    SELECT floor(min(m)), max(m) - min(m) > min(m) / 8, floor(max(m) + 0.9)
    INTO least_minutes, spread, most_minutes
    FROM cdc.commands, LATERAL (SELECT extract(epoch FROM run_at - now()) / 60) d (m);
    PERFORM cdc.cancel_command(id) FROM cdc.commands;
END $$;
SELECT attempt, least_minutes BETWEEN expected AND expected * 1.1 AS least, spread,
       most_minutes <= expected * 1.25 + 1 AS most
FROM (VALUES (1, 10), (2, 20), (3, 40), (4, 60), (9, 60)) v (attempt, expected),
     delays(attempt, '10min');

-- run_at delays a command, and those behind it.
SELECT FROM cdc.send('mail', '"later"', key => 'a', run_at => now() + '1h');
SELECT FROM cdc.send('mail', '"behind"', key => 'a');
SELECT FROM cdc.send('mail', '"past"', key => 'b', run_at => '-infinity');
SELECT FROM cdc.send('mail', '"later too"', key => 'b', run_at => now() + '1h');
SELECT * FROM take('mail');
SELECT cdc.complete(id, token) FROM claimed;
SELECT * FROM take('mail');
TABLE queue;
SELECT count(cdc.cancel_command(id)) FROM cdc.commands;

-- A dedupe value holds for seven days, for its handler, whatever became of the command.
SELECT cdc.send('mail', '1', dedupe => 'order 1') AS original \gset
SELECT cdc.send('mail', '2', dedupe => 'order 1') = :original AS same,
       cdc.send('short', '3', dedupe => 'order 1') = :original AS other_handler;
SELECT payload, cdc.cancel_command(id) FROM cdc.commands ORDER BY id;
UPDATE cdc.outbox_dedupe SET sent_at = sent_at - interval '167h';
SELECT cdc.send('mail', '4', dedupe => 'order 1') = :original AS same;
UPDATE cdc.outbox_dedupe SET sent_at = sent_at - interval '2h';
SELECT cdc.send('mail', '5', dedupe => 'order 1') = :original AS same;
SELECT payload, cdc.cancel_command(id) FROM cdc.commands;

-- Both dispatch and the senders prune them.
CALL cdc.dispatch();
SELECT dedupe FROM cdc.outbox_dedupe;
UPDATE cdc.outbox_dedupe SET sent_at = sent_at - interval '8 days';
SELECT count(cdc.send('mail', '0', dedupe => n::text)) FROM generate_series(1, 3000) n;
SELECT count(*) FROM cdc.outbox_dedupe;
SELECT count(cdc.cancel_command(id)) FROM cdc.commands;

-- One transaction can use more keys than the lock table has room for.
SELECT count(cdc.send('mail', '0', key => n::text)) FROM generate_series(1, 30000) n;
ANALYZE cdc.outbox;
CREATE FUNCTION scans(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN ' || query LOOP
        RETURN QUERY SELECT m[1] FROM regexp_match(line, '(\w+ Scan.*) on outbox c') m
                     WHERE m IS NOT NULL;
    END LOOP;
END $$;
SELECT scans($$SELECT EXISTS (SELECT FROM cdc.commands WHERE key = '17')$$);
SELECT scans($$SELECT * FROM cdc.commands WHERE handler = 'mail' AND key = '17'$$);
SELECT count(*) FILTER (WHERE cdc.complete(id, token)) FROM cdc.claim('mail', 100000);

-- publish makes one command for each subscriber.
SELECT cdc.set_handler('mail', 'external', topics => '{orders,users}');
SELECT cdc.set_handler('short', ' External ', topics => '{orders,orders}');
SELECT cdc.publish('orders', '1', key => 'k', dedupe => 'p'),
       cdc.publish('orders', '2', key => 'k', dedupe => 'p') AS repeat,
       cdc.publish('users', '3', key => 'k'), cdc.publish('nobody', '4');
BEGIN;
SELECT cdc.publish('orders', '5');
ROLLBACK;
TABLE queue;
SELECT count(DISTINCT idempotency_id) FROM cdc.commands;
SELECT cdc.drop_handler('mail');
SELECT count(cdc.cancel_command(id)) FROM cdc.commands;

-- Values too large for a row, and the limits.
SELECT 0 < cdc.send('mail',
    (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 10000) n), key => k,
    context => (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 1000) n)) AS sent
FROM (SELECT left(string_agg(md5(n::text), ''), 1000) FROM generate_series(1, 40) n) s (k);
SELECT cdc.complete(id, token), length(key), jsonb_array_length(payload) AS payload,
       jsonb_array_length(context) AS context
FROM cdc.claim('mail');
SELECT cdc.send('mail', '1', key => repeat('k', 1001));
SELECT cdc.send('mail', '1', dedupe => repeat('k', 1001));
SELECT cdc.send('mail', '1', context => to_jsonb(repeat('k', 65536)));
SELECT cdc.send('mail', to_jsonb(repeat('k', 16 * 1024 * 1024)));

-- Mistakes.
SELECT cdc.send('Mail', '1');
SELECT cdc.send(NULL, '1');
SELECT cdc.send('mail', NULL);
SELECT cdc.send('mail', '1', dedupe => '');
SELECT cdc.send('mail', '1', run_at => 'infinity');
SELECT cdc.claim('nobody');
SELECT cdc.claim('mail', -1);
SELECT cdc.complete(1, NULL);
SELECT cdc.drop_handler('nobody');
SELECT cdc.set_handler('', 'external');
SELECT cdc.set_handler('h', 'smtp');
SELECT cdc.set_handler('h', 'external', 'somewhere');
SELECT cdc.set_handler('h', 'external', topics => '{a,NULL}');
SELECT cdc.set_handler('h', 'external', topics => array_fill('a'::text, '{1001}'));
SELECT cdc.set_handler('h', 'external', max_attempts => 0);
SELECT cdc.set_handler('h', 'external', lease => '0');
SELECT cdc.set_handler('h', 'external', lease => '100000 years');
SELECT cdc.set_handler('h', 'external', backoff => '-1s');
SELECT cdc.set_handler('h', 'external', options => '[]');
SELECT cdc.set_handler('h', 'external', options => '{"timeout": 1}');
SELECT cdc.set_handler('h', 'external', options => '{"notify": {}}');
BEGIN READ ONLY;
SELECT cdc.send('mail', '1');
ROLLBACK;

SELECT cdc.drop_handler(name) FROM cdc.handlers;
DELETE FROM cdc.outbox_dedupe;
SET client_min_messages = warning;
DROP SCHEMA outbox CASCADE;
