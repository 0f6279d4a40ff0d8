-- cdc.events has one row for each distinct event, and finds them by id and by key.
CREATE SCHEMA seen;
SET search_path = seen;
CREATE TABLE t (id text PRIMARY KEY, v int);
CREATE VIEW stream (target, event_id, version, op, data) AS VALUES
    ('t'::regclass, 'e1', '1', 'i', '{"id": "a", "v": 1}'::jsonb),
    ('t', NULL, '2', 'i', '{"id": "b", "v": 2}'),
    ('t', 'e3', '3', 'i', '{"id": "1", "v": 3}');
CREATE VIEW events AS
SELECT event_id, version, key, status FROM cdc.events WHERE target = 't'::regclass ORDER BY version;

INSERT INTO cdc.inbox TABLE stream UNION ALL TABLE stream;
TABLE events;
SELECT * FROM events WHERE event_id = 'e3';
SELECT received, duplicates FROM cdc.apply('t');
INSERT INTO cdc.inbox SELECT * FROM stream WHERE event_id IS NOT NULL;
TABLE events;
SELECT received, duplicates FROM cdc.apply('t');

SELECT * FROM events WHERE key = '{"id": "b"}';
SELECT * FROM events WHERE key = '{"id": 1}';
SELECT * FROM events WHERE key = '{"other": "b"}';

-- Neither an endless retention nor an empty target trips pruning.
CREATE TABLE empty (id int PRIMARY KEY);
SELECT cdc.register('t', retention => '1000000 years'), cdc.register('empty');
SELECT * FROM cdc.prune('t') UNION ALL SELECT * FROM cdc.prune('empty', tombstones_before => 5);

-- Text parts of a version keep their quotes and backslashes, up to the limit.
CREATE TABLE files (id int PRIMARY KEY, v text);
SELECT cdc.register('files', version_type => 'text, int');
SELECT cdc.stage('files', 'a', ROW('c:\"a", b'::text, 2), 'u', '{"id": 1, "v": "newer"}'),
       cdc.stage('files', 'long', ROW(repeat('z', 600), 1), 'u', '{"id": 1, "v": "long"}');
SELECT applied, held FROM cdc.apply('files');
INSERT INTO cdc.inbox
SELECT target, 'b', replace(version, '2', '1'), op, '{"id": 1, "v": "older"}'
FROM cdc.events WHERE target = 'files'::regclass AND event_id = 'a';
SELECT stale FROM cdc.apply('files');
SELECT event_id, left(version, 20), status FROM cdc.events WHERE target = 'files'::regclass ORDER BY 1;

-- Stored data that is damaged, or from a later release, stops the call and holds nothing.
\set map '(SELECT id FROM cdc.registry WHERE target = ''t''::regclass)'
SELECT cdc.stage('t', 'e4', 4, 'u', '{"id": "b", "v": 4}');
BEGIN;
UPDATE cdc.state SET entries = set_byte(entries, 0, 200) WHERE target_id = :map;
SELECT cdc.apply('t');
ROLLBACK;
BEGIN;
UPDATE cdc.state SET entries = substr(entries, 1, 4) WHERE target_id = :map;
SELECT cdc.apply('t');
ROLLBACK;
SELECT applied FROM cdc.apply('t');

SET client_min_messages = error;
DROP SCHEMA seen CASCADE;
