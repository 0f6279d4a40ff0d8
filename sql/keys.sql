-- Values that are equal in the table are one key, and no others are.
CREATE SCHEMA keys;
SET search_path = keys;
SET client_min_messages = error;
CREATE EXTENSION citext;

-- A newer event for one spelling, an older one for the second, and an older one for a close neighbour.
CREATE FUNCTION try(type text, one text, same text, other text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE t (id %s PRIMARY KEY, v text)', type);
    PERFORM cdc.stage('t', NULL, 2, 'u', jsonb_build_object('id', one, 'v', 'newer'));
    PERFORM cdc.apply('t');
    PERFORM cdc.stage('t', NULL, 1, 'u', jsonb_build_object('id', same, 'v', 'stale'));
    PERFORM cdc.stage('t', NULL, 1, 'u', jsonb_build_object('id', other, 'v', 'other'));
    PERFORM cdc.apply('t', max_held => 0);
    result := (SELECT string_agg(v, ' ' ORDER BY v) FROM t);
    PERFORM cdc.stage('t', NULL, 3, 'd', jsonb_build_object('id', same));
    PERFORM cdc.apply('t', max_held => 0);
    result := result || ', then ' || (SELECT string_agg(v, ' ') FROM t);
    DROP TABLE t;
    RETURN result;
END $$;
SELECT type, try(type, one, same, other) FROM (VALUES
    ('citext', 'Ann', 'aNN', 'Anne'),
    ('boolean', 'true', 'yes', 'false'),
    ('bytea', '\x6100', 'a\000', '\x610000'),
    ('numeric', '1e400', '10e399', '1e401'),
    ('numeric', '-1e-400', '-0.10e-399', '1e-400'),
    ('numeric', 'NaN', 'nan', 'Infinity'),
    ('float8', '1e300', '10e299', '1.0000000000000002e300'),
    ('float8', '0', '-0', '5e-324'),
    ('date', '31/12/2024', '12-31-2024', '2024-12-30'),
    ('int4range', '[1,3)', '[1,2]', '[1,3]'),
    ('int[]', '{1,2}', '{ 1, 2 }', '{2,1}'),
    ('text', repeat('long', 600) || 'a', repeat('long', 600) || 'a', repeat('long', 600) || 'b')
) v (type, one, same, other);

-- Dates that could be read in two ways are held.
CREATE TABLE days (id date PRIMARY KEY);
INSERT INTO cdc.inbox (target, version, op, data)
SELECT 'days', '1', 'i', jsonb_build_object('id', day) FROM unnest('{01/02/2024, 13.02.2024, 3-Feb-2024}'::text[]) day;
SELECT applied FROM cdc.apply('days');
SELECT to_char(id, 'YYYY-MM-DD') FROM days ORDER BY id;
SELECT reason, detail FROM cdc.held WHERE target = 'days'::regclass;

-- An old key may leave out the parts that stay, but must name one.
CREATE TABLE moved (tenant int, id int, v text, PRIMARY KEY (tenant, id));
INSERT INTO cdc.inbox VALUES
    ('moved', 'a', '1', 'i', '{"tenant": 1, "id": 1, "v": "carried"}', NULL),
    ('moved', 'b', '2', 'u', '{"tenant": 1, "id": 2}', '{"id": 1}'),
    ('moved', 'c', '3', 'u', '{"tenant": 1, "id": 3}', '{"v": "carried"}');
SELECT applied, held FROM cdc.apply('moved');
SELECT event_id, reason, detail FROM cdc.held WHERE target = 'moved'::regclass;
TABLE moved;

-- Stored versions fit a wider key, but not one of another kind.
ALTER TABLE moved ALTER id TYPE numeric;
SELECT cdc.stage('moved', 'd', 1, 'd', '{"tenant": 1, "id": 2.0}');
SELECT applied, stale FROM cdc.apply('moved');
ALTER TABLE moved ALTER id TYPE text;
SELECT cdc.stage('moved', 'e', 1, 'd', '{"tenant": 1, "id": "2"}');
SELECT applied, stale FROM cdc.apply('moved');
TABLE moved;

-- Indexes and types that cannot tell keys apart.
CREATE TABLE odd (a int NOT NULL, b text NOT NULL, c numrange NOT NULL UNIQUE, d interval[] NOT NULL UNIQUE);
CREATE UNIQUE INDEX ON odd (a) WHERE a > 0;
CREATE UNIQUE INDEX ON odd (lower(b));
SELECT cdc.register('odd', key => 'a');
SELECT cdc.register('odd', key => 'b');
SELECT cdc.register('odd', key => 'c');
SELECT cdc.register('odd', key => 'd');
SELECT cdc.register('odd', key => 'a, A');

DROP SCHEMA keys CASCADE;
