-- Events that could jam a target, or mislead it about the others.
CREATE SCHEMA stubborn;
SET search_path = stubborn;
SET client_min_messages = error;

-- A bad first event does not settle the kind of version.  A byte-order mark is no part of an id.
CREATE TABLE t (id int PRIMARY KEY, day date, needed int NOT NULL DEFAULT 0);
INSERT INTO cdc.inbox (target, event_id, version, op, data) VALUES
    ('t', 'a', '2024-01-01', 'frob', '{"id": 1}'),
    ('t', 'b', '0/1', NULL, '{"id": 1}'),
    ('t', U&'\FEFF' || 'c', '1', 'u', '{"id": 1, "day": "20240102"}'),
    ('t', 'c', '1', 'u', '{"id": 1, "day": "2024-01-02"}'),
    ('t', 'd', '2', 'u', '{"id": 2, "day": "Today"}'),
    ('t', 'e', '3', 'u', '{"id": 3, "day": "170406"}'),
    ('t', 'f', '4', 'u', '{"id": 4, "needed": null}');
SELECT * FROM cdc.apply('t');
SELECT event_id, reason, split_part(detail, '.', 1) FROM cdc.held WHERE target = 't'::regclass ORDER BY id;

-- A truncate releases the older events that were waiting for another.
SELECT cdc.stage('t', 'g', 5, 'truncate', NULL);
SELECT * FROM cdc.apply('t');

-- An input function that has no SQLSTATE for bad text, as hstore's had before PostgreSQL 16.
CREATE FUNCTION picky(int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN RAISE internal_error USING MESSAGE = 'unexpected end of string'; END $$;
CREATE DOMAIN odd AS int CHECK (VALUE IS NULL OR picky(VALUE));
CREATE TABLE u (id int PRIMARY KEY, v odd);
INSERT INTO cdc.inbox (target, version, op, data) VALUES ('u', '1', 'i', '{"id": 1, "v": 1}'), ('u', '1', 'i', '{"id": 2}');
SELECT * FROM cdc.apply('u');

-- Chains go through in a few passes.  The trigger counts the rows tried, also those rolled back.
CREATE SEQUENCE tries;
CREATE FUNCTION count_try() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM nextval('stubborn.tries'); RETURN NEW; END $$;
CREATE TABLE ranks (id int PRIMARY KEY, place int UNIQUE);
INSERT INTO ranks SELECT n, n FROM generate_series(1, 300) n;
CREATE TRIGGER count_try BEFORE UPDATE ON ranks FOR EACH ROW EXECUTE FUNCTION count_try();
CREATE VIEW shifted AS SELECT 1 AS version, n AS id, n + 1 AS place FROM generate_series(1, 300) n;
SELECT * FROM cdc.merge('ranks', 'shifted');
SELECT last_value < 300 * 20 AS few_tries FROM tries;

ALTER SEQUENCE tries RESTART;
CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff);
CREATE TRIGGER count_try BEFORE INSERT ON staff FOR EACH ROW EXECUTE FUNCTION count_try();
CREATE VIEW chain AS
SELECT 1 AS version, n AS id, nullif(n + 1, 301) AS boss FROM generate_series(1, 300) n
UNION ALL VALUES (1, 999, 888);
SELECT * FROM cdc.merge('staff', 'chain');
SELECT last_value < 300 * 20 AS few_tries FROM tries;

DROP SCHEMA stubborn CASCADE;
