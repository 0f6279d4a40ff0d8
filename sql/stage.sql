-- cdc.stage, cdc.inbox and cdc.apply: JSON events.
CREATE SCHEMA staging;
SET search_path = staging;
CREATE TABLE t (id int PRIMARY KEY, a text, b text DEFAULT 'none');
CREATE VIEW counts AS
    SELECT pending, held, applied, stale, duplicates, ties FROM cdc.status WHERE target = 't'::regclass;

SELECT cdc.stage('t', 'e3', 3, 'update', '{"id": 1, "a": "third"}');
TABLE counts;
SELECT event_id, version, op, key, data, status FROM cdc.events WHERE target = 't'::regclass;
SELECT * FROM cdc.apply();
TABLE t;

-- A late partial update supplies what no newer event set.  A late delete clears what is older.
SELECT cdc.stage('t', 'e1', 1, 'INSERT', '{"id": 1, "a": "first", "b": "first"}');
SELECT * FROM cdc.apply('t');
TABLE t;
SELECT cdc.stage('t', 'e2', 2, 'd', '{"id": 1}');
SELECT * FROM cdc.apply('t');
TABLE t;

-- An event is the same whichever way it comes, and however its JSON is spelled.
INSERT INTO cdc.inbox VALUES ('t', 'e3', '3', 'u', '{"A": "third", "id": "1"}');
COPY cdc.inbox (target, event_id, version, op, data) FROM stdin (FORMAT csv);
t,e1,1,c,"{""id"": 1, ""a"": ""first"", ""b"": ""first""}"
t,e4,4,snapshot,"{""id"": 2, ""a"": null, ""b"": null}"
t,,5,Upsert,"{""id"": 3}"
t,,5,upsert,"{""id"": 3}"
\.
SELECT * FROM cdc.apply('t', max_events => 2);
TABLE counts;
SELECT * FROM cdc.apply('t');
SELECT id, a, b, b IS NULL AS b_is_null FROM t ORDER BY id;

-- An idle target is reported only when asked for by name.
SELECT * FROM cdc.apply('t');
SELECT * FROM cdc.apply();

-- Ties: delete beats update beats insert; then the shorter id goes first.
INSERT INTO cdc.inbox VALUES
    ('t', 'a', '7', 'delete', '{"id": 4}'), ('t', 'b', '7', 'update', '{"id": 4}'),
    ('t', 'c', '7', 'update', '{"id": 5, "a": "update"}'), ('t', 'd', '7', 'insert', '{"id": 5, "a": "insert"}'),
    ('t', '10', '7', 'update', '{"id": 6, "a": "ten"}'), ('t', '9', '7', 'update', '{"id": 6, "a": "nine"}');
SELECT * FROM cdc.apply('t');
SELECT id, a FROM t WHERE id > 3 ORDER BY id;
TABLE counts;

-- Without ids a hash of the content decides, the same in either order.
CREATE TABLE one (id int PRIMARY KEY, a int);
CREATE TABLE other (LIKE one INCLUDING ALL);
SET client_min_messages = error;
DO $$
BEGIN
    FOR n IN 1 .. 20 LOOP
        PERFORM cdc.stage('one', NULL, 1, 'u', jsonb_build_object('id', 1, 'a', n));
        PERFORM cdc.stage('other', NULL, 1, 'u', jsonb_build_object('id', 1, 'a', 21 - n));
        PERFORM cdc.apply();
    END LOOP;
END $$;
SELECT one.a = other.a AS same, one.a FROM one, other;
RESET client_min_messages;

-- Wrong arguments.
SELECT cdc.stage(NULL, 'e', 1, 'u', '{}');
INSERT INTO cdc.inbox (event_id) VALUES ('e');
SELECT cdc.stage('counts', 'e', 1, 'u', '{}');
SELECT cdc.stage('t', 'e', true, 'u', '{}');
SELECT * FROM cdc.apply('t', max_events => -1);
CREATE TABLE plain (id int PRIMARY KEY);
SELECT * FROM cdc.apply('plain');
SELECT * FROM cdc.inbox;
BEGIN READ ONLY;
SELECT cdc.stage('t', 'e', 1, 'u', '{"id": 1}');
ROLLBACK;

SET client_min_messages = error;
DROP SCHEMA staging CASCADE;
