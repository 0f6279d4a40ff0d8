-- Real tables: keys, column types, defaults, triggers and partitions.
CREATE SCHEMA tables;
SET search_path = tables;
SET datestyle = ISO;
SET intervalstyle = postgres;
SET timezone = UTC;
CREATE FUNCTION put(target regclass, version int, op text, data jsonb, old_key jsonb = NULL)
RETURNS text LANGUAGE sql AS $$
    SELECT cdc.stage(target, NULL, version, op, data, old_key);
    SELECT CASE 1 WHEN held THEN 'held' WHEN stale THEN 'stale' WHEN duplicates THEN 'duplicate'
                  ELSE 'applied' END FROM cdc.apply(target) $$;

-- Quoted names; a composite key with a nullable part; a row from before registration.
CREATE TABLE "Order ""Lines""" (
    tenant text, "orderId" uuid, line int, "select" text, UNIQUE NULLS NOT DISTINCT (tenant, "orderId", line));
INSERT INTO "Order ""Lines""" VALUES ('é', '00000000-0000-0000-0000-000000000001', NULL, 'before');
SELECT cdc.register('"Order ""Lines"""');
SELECT cdc.register('"Order ""Lines"""', key => 'tenant, "orderId", line');
SELECT put('"Order ""Lines"""', 1, 'u',
    '{"tenant": "é", "orderId": "00000000000000000000000000000001", "line": null, "SELECT": "after"}');
TABLE "Order ""Lines""";

-- Keys that are equal for the table are one key.
CREATE TABLE spelled (n numeric, c char(3), at timestamptz, v text, PRIMARY KEY (n, c, at));
SELECT put('spelled', 2, 'u', '{"n": 1.0, "c": "a", "at": "2024-01-01T01:00+01", "v": "newer"}'),
       put('spelled', 1, 'u', '{"n": "1.000", "c": "a  ", "at": "2024-01-01 00:00", "v": "older"}');
TABLE spelled;

-- Column types.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (n int, s text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE typed (
    id mood PRIMARY KEY, ints int[], moods mood[], p pair, d positive, j jsonb, raw json, b bytea,
    exact numeric, span interval, r int4range, code varchar(3), big text);
SELECT put('typed', 1, 'i', '{"id": "glad", "ints": [[1, null], [3, 4]], "moods": "{sad}",
    "p": {"n": 1, "s": "a b"}, "d": 5, "j": {"k": [1.50]}, "raw": [1], "b": "\\x00ff",
    "exact": 12345678901234567890.123456789, "span": "1 day", "r": "[1,5)", "code": "abc"}'
    || jsonb_build_object('big', (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 5000) n)));
SELECT put('typed', 2, 'u', '{"id": "glad", "d": 6}');
\x on
SELECT id, ints, moods, p, d, j, raw, b, exact, span, r, code, length(big) FROM typed;
\x off
SELECT put('typed', 3, 'u', '{"id": "glad", "d": 0}'), put('typed', 4, 'u', '{"id": "glad", "code": "abcd"}'),
       put('typed', 5, 'u', '{"id": "mad"}');
SELECT reason, detail FROM cdc.held WHERE target = 'typed'::regclass ORDER BY id;

-- Defaults, identity and generated columns.  Columns that no event names are the user's.
CREATE TABLE made (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, n int,
    twice int GENERATED ALWAYS AS (n * 2) STORED, serial_no serial, note text DEFAULT 'new');
ALTER TABLE made DROP gone;
SELECT put('made', 1, 'i', '{"id": 70, "n": 1, "twice": 99}');
UPDATE made SET note = 'mine';
SELECT put('made', 2, 'u', '{"id": 70, "n": 4}'), put('made', 2, 'i', '{"id": 71}');
TABLE made ORDER BY id;

-- Triggers see one write for each key of a call.
CREATE TABLE watched (id int PRIMARY KEY, v text, touched int DEFAULT 0);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.v = 'refuse' THEN
        RAISE 'not this one';
    END IF;
    NEW.touched := NEW.touched + 1;
    RETURN NEW;
END $$;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % %', TG_LEVEL, TG_OP, coalesce(NEW, OLD);
    RETURN NULL;
END $$;
CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION touch();
CREATE TRIGGER tell AFTER INSERT OR UPDATE OF v OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION tell();
SELECT cdc.stage('watched', 'a', 1, 'i', '{"id": 1, "v": "a"}'), put('watched', 2, 'u', '{"id": 1, "v": "b"}');
SELECT put('watched', 3, 'u', '{"id": 1, "v": "c"}'), put('watched', 4, 'u', '{"id": 1, "v": "refuse"}');
SELECT reason, detail FROM cdc.held WHERE target = 'watched'::regclass;
CREATE TABLE seen (id int);
CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO seen SELECT id FROM new_rows;
    RETURN NULL;
END $$;
CREATE TRIGGER remember AFTER INSERT ON watched REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION remember();
SELECT put('watched', 5, 'i', '{"id": 2}'), put('watched', 6, 'd', '{"id": 2}');
TABLE seen;

-- Partitions, with other column orders; a key change moves the row.
CREATE TABLE sales (region text, id int, amount int, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
CREATE TABLE sales_eu PARTITION OF sales FOR VALUES IN ('eu');
CREATE TABLE sales_us (amount int, id int NOT NULL, region text NOT NULL);
ALTER TABLE sales ATTACH PARTITION sales_us FOR VALUES IN ('us');
SELECT put('sales', 1, 'i', '{"region": "eu", "id": 1, "amount": 10}'),
       put('sales', 1, 'i', '{"region": "us", "id": 2, "amount": 20}'),
       put('sales', 2, 'u', '{"region": "us", "id": 2, "amount": 21}'),
       put('sales', 2, 'u', '{"region": "us", "id": 1}', '{"region": "eu", "id": 1}'),
       put('sales', 1, 'd', '{"region": "mars", "id": 1}'),
       put('sales', 1, 'i', '{"region": "asia", "id": 3, "amount": 30}');
SELECT reason, detail FROM cdc.held WHERE target = 'sales'::regclass;
CREATE TABLE sales_asia PARTITION OF sales FOR VALUES IN ('asia');
SELECT * FROM cdc.apply('sales');
SELECT tableoid::regclass, * FROM sales ORDER BY id;
TRUNCATE sales;
SELECT cdc.register('sales_us');

-- Tables that cannot be targets.
CREATE TABLE keyless (id int, n int UNIQUE, j jsonb NOT NULL UNIQUE, d int NOT NULL UNIQUE DEFERRABLE);
SELECT cdc.register('keyless', key => 'id');
SELECT cdc.register('keyless', key => 'n');
SELECT cdc.register('keyless', key => 'j');
SELECT cdc.register('keyless', key => 'd');
SELECT cdc.register('keyless', key => 'nope');
CREATE TEMP TABLE passing (id int PRIMARY KEY);
SELECT cdc.register('passing');
SELECT cdc.register('cdc.inbox');
SELECT cdc.register('cdc.registry');
SELECT cdc.register('pg_class');

SET client_min_messages = error;
SELECT cdc.discard('typed'), cdc.discard('watched');
DROP SCHEMA tables CASCADE;
