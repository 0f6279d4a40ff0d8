-- The outbox beside the queue table that one would write by hand.
CREATE EXTENSION cdc_apply;
SELECT cdc.set_handler(name, 'external', lease => '1h') FROM unnest('{queue,keyed}'::text[]) name;

-- It has leases, tokens and attempts, but no order by key.
CREATE TABLE plain (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    handler  text NOT NULL,
    due      timestamptz NOT NULL DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0,
    token    uuid,
    payload  jsonb NOT NULL
);
CREATE INDEX ON plain (handler, due);

CREATE TABLE timings (situation text, variant text, step text, microseconds float8);
CREATE TABLE starts (delay interval);

CREATE FUNCTION note_start(id uuid, sent_at jsonb, context jsonb) RETURNS void LANGUAGE sql
AS $$ INSERT INTO starts VALUES (clock_timestamp() - (sent_at #>> '{}')::timestamptz) $$;
SELECT cdc.set_handler('timed', 'sql', 'note_start');

-- A thousand keys, each with a dead command in front.
CREATE PROCEDURE block(handler text, commands integer) LANGUAGE sql AS $$
    SELECT count(cdc.send(handler, '0', key => 'stuck ' || n % 1000))
    FROM generate_series(1, commands + 1000) n;
    SELECT count(cdc.fail(id, token, 'stuck', true)) FROM cdc.claim(handler, 1000);
$$;

-- Leaves the dead rows of so many commands in each queue.
CREATE PROCEDURE churn(commands integer) LANGUAGE sql AS $$
    SELECT count(cdc.send('queue', '0')) FROM generate_series(1, commands);
    SELECT count(cdc.complete(id, token)) FROM cdc.claim('queue', commands);
    SELECT count(cdc.send('keyed', '0', key => n::text)) FROM generate_series(1, commands) n;
    SELECT count(cdc.complete(id, token)) FROM cdc.claim('keyed', commands);
    INSERT INTO plain (handler, payload) SELECT 'queue', '0' FROM generate_series(1, commands);
    UPDATE plain SET due = now() + '1h';
    DELETE FROM plain;
$$;
