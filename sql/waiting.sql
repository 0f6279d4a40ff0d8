-- An event that another row stands in the way of is applied by the call that clears the way.
CREATE SCHEMA waiting;
SET search_path = waiting;
SET client_min_messages = error;
CREATE FUNCTION put(target regclass, id text, version int, op text, data jsonb, old_key jsonb = NULL)
RETURNS text LANGUAGE sql AS $$
    SELECT cdc.stage(target, id, version, op, data, old_key);
    SELECT count(*) FROM cdc.apply();
    SELECT 'held: ' || coalesce(string_agg(event_id, ' ' ORDER BY event_id), 'none')
    FROM cdc.held JOIN pg_class c ON c.oid = target WHERE relnamespace = 'waiting'::regnamespace $$;

-- Foreign keys to other columns than the parent's key: one, two in another order, and one stored as text.
CREATE TABLE banks (id int PRIMARY KEY, code text UNIQUE, country text, branch int, host inet UNIQUE,
    UNIQUE (country, branch));
CREATE TABLE payments (id int PRIMARY KEY, code varchar(9) REFERENCES banks (code) ON UPDATE CASCADE,
    branch bigint, country text, FOREIGN KEY (branch, country) REFERENCES banks (branch, country),
    host inet REFERENCES banks (host));
SELECT cdc.register('banks');
SELECT put('payments', 'code', 11, 'i', '{"id": 1, "code": "A"}'),
       put('payments', 'branch', 12, 'i', '{"id": 2, "country": "fr", "branch": 7}'),
       put('payments', 'host', 13, 'i', '{"id": 3, "host": "10.0.0.1"}');
SELECT put('banks', 'b1', 1, 'i', '{"id": 1, "code": "other", "country": "fr", "branch": 8}');
SELECT event_id, attempts FROM cdc.held WHERE target = 'payments'::regclass ORDER BY id;
SELECT put('banks', 'b2', 2, 'i', '{"id": 2, "code": "A"}'),
       put('banks', 'b3', 3, 'u', '{"id": 1, "branch": 7}'),
       put('banks', 'b4', 4, 'u', '{"id": 1, "host": "10.0.0.1"}');
SELECT put('payments', 'moved', 14, 'i', '{"id": 4, "code": "B"}'),
       put('banks', 'b5', 5, 'u', '{"id": 3, "code": "B"}', '{"id": 2}');
TABLE payments ORDER BY id;

-- The parent's delete waits for the last child, by whichever foreign key.
SELECT put('banks', 'b6', 20, 'd', '{"id": 1}'),
       put('payments', 'p2', 18, 'd', '{"id": 2}'),
       put('payments', 'p3', 19, 'u', '{"id": 3, "host": null}');
SELECT id, code FROM banks;

-- A child that is no target can only be waited for by hand.
CREATE TABLE audits (bank int REFERENCES banks);
SELECT put('banks', 'b7', 21, 'i', '{"id": 7}');
INSERT INTO audits VALUES (7);
SELECT put('banks', 'b8', 22, 'd', '{"id": 7}');
DELETE FROM audits;
SELECT cdc.retry('banks');
SELECT applied, held FROM cdc.apply('banks');

-- An exclusion constraint.
CREATE TABLE bookings (id int PRIMARY KEY, during int4range, EXCLUDE USING gist (during WITH &&));
SELECT put('bookings', 'a', 1, 'i', '{"id": 1, "during": "[1,5)"}'),
       put('bookings', 'b', 2, 'i', '{"id": 2, "during": "[5,9)"}'),
       put('bookings', 'e', 5, 'i', '{"id": 3, "during": "[4,6)"}'),
       put('bookings', 'c', 3, 'u', '{"id": 1, "during": "[1,4)"}'),
       put('bookings', 'd', 4, 'd', '{"id": 2}');
TABLE bookings ORDER BY id;

-- A partial index on an expression; a row outside it is no rival.
CREATE TABLE users (id int PRIMARY KEY, email text, active boolean);
CREATE UNIQUE INDEX ON users (lower(email)) WHERE active;
SELECT put('users', 'a', 1, 'i', '{"id": 1, "email": "x@example.com", "active": false}'),
       put('users', 'b', 2, 'i', '{"id": 2, "email": "X@example.com", "active": true}'),
       put('users', 'd', 4, 'i', '{"id": 3, "email": "x@EXAMPLE.com", "active": true}'),
       put('users', 'c', 3, 'u', '{"id": 2, "active": false}');
TABLE users ORDER BY id;

-- A key change waits for a unique value, and another event for the row that a key change takes away.
CREATE TABLE seats (id int PRIMARY KEY, seat int UNIQUE, note text NOT NULL);
SELECT put('seats', 'a', 1, 'i', '{"id": 1, "seat": 1, "note": "first"}'),
       put('seats', 'b', 2, 'i', '{"id": 2, "seat": 2, "note": "second"}'),
       put('seats', 'd', 4, 'u', '{"id": 3, "seat": 2}', '{"id": 1}'),
       put('seats', 'c', 3, 'u', '{"id": 4, "seat": 4}', '{"id": 2}');
TABLE seats ORDER BY id;

-- A key change waits for the row that it moves.
SELECT put('seats', 'f', 6, 'u', '{"id": 6, "seat": 6}', '{"id": 5}'),
       put('seats', 'e', 5, 'i', '{"id": 5, "seat": 5, "note": "third"}');
TABLE seats ORDER BY id;

-- A truncate that cannot remove one row removes none, and the call's other events go on.
CREATE TABLE shops (id int PRIMARY KEY);
CREATE TABLE tills (id int PRIMARY KEY, shop int REFERENCES shops);
SELECT put('shops', 's1', 1, 'i', '{"id": 1}'), put('shops', 's2', 2, 'i', '{"id": 2}'),
       put('tills', 't1', 3, 'i', '{"id": 1, "shop": 2}');
SELECT cdc.stage('shops', 's3', 6, 'i', '{"id": 3}'), put('shops', 'truncate', 5, 't', NULL);
SELECT reason, detail FROM cdc.held WHERE target = 'shops'::regclass;
TABLE shops ORDER BY id;
SELECT put('tills', 't2', 4, 'd', '{"id": 1}');
TABLE shops;

-- The caller's own deferred violation is not blamed on an event.
CREATE TABLE lines (id int PRIMARY KEY, shop int REFERENCES shops DEFERRABLE INITIALLY DEFERRED);
SELECT cdc.register('lines');
BEGIN;
INSERT INTO lines VALUES (1, 99);
SELECT put('lines', 'l2', 7, 'i', '{"id": 2, "shop": 3}');
INSERT INTO shops VALUES (99);
COMMIT;
TABLE lines ORDER BY id;

DROP SCHEMA waiting CASCADE;
