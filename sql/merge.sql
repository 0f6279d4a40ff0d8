-- cdc.merge: typed rows from a table or view.
CREATE SCHEMA merging;
SET search_path = merging;
CREATE TABLE orders (id int PRIMARY KEY, status text, total numeric(10, 2));
CREATE TABLE changes (event_id text, version bigint, op text, id int, status text, total numeric);
INSERT INTO changes VALUES
    ('e2', 2, 'U', 1, 'paid', 10),
    ('e2', 2, 'U', 1, 'paid', 10),
    ('e1', 1, 'I', 1, 'created', 10),
    ('e4', 4, 'D', 2, NULL, NULL),
    ('e3', 3, 'I', 2, 'created', 20);
SELECT * FROM cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op');
TABLE orders;

-- A replay is all duplicates; a late event is stale, also behind a tombstone.
INSERT INTO changes VALUES ('e0', 0, 'I', 1, 'draft', 9), ('e5', 2, 'U', 2, 'paid', 20);
SELECT * FROM cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op');
TABLE orders;
SELECT event_id, version, op, key, data, status FROM cdc.events
WHERE target = 'orders'::regclass ORDER BY event_id;

-- The same id with other content is held, and the first stands.
TRUNCATE changes;
INSERT INTO changes VALUES ('e2', 9, 'U', 1, 'refunded', 0);
SELECT * FROM cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op', max_held => 0);
SELECT * FROM cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op');
SELECT event_id, reason, data FROM cdc.held WHERE target = 'orders'::regclass;
TABLE orders;

-- Without ids, identity is key, version, op and content.
CREATE TABLE items (id int PRIMARY KEY, name text);
CREATE TABLE landing (id int, name text, version int, gone boolean, loaded_at date);
INSERT INTO landing VALUES (1, 'a', 1, false), (1, 'a', 1, NULL), (2, 'b', 1, false), (2, NULL, 2, true);
SELECT * FROM cdc.merge('items', 'landing', deleted => 'gone');
SELECT * FROM cdc.merge('items', 'landing', deleted => 'gone', ignore_columns => 'loaded_at');
TABLE items;

-- "consume" deletes just the rows that the filter let through.
INSERT INTO landing VALUES (3, 'c', 1, false, '2024-01-01');
SELECT * FROM cdc.merge('items', 'landing', deleted => 'gone', ignore_columns => 'loaded_at',
                        filter => 'id <> 2', consume => true);
SELECT id, version FROM landing ORDER BY 1, 2;
SELECT key, data FROM cdc.events WHERE target = 'items'::regclass AND key = '{"id": 3}';

-- A timestamp as the mark of deletion; versions and ids of several columns; other column types.
CREATE TABLE parts ("partId" bigint PRIMARY KEY, weight real);
CREATE VIEW feed (file, line, "partId", weight, deleted_at) AS VALUES
    (2, 1, '7', '1.5', NULL::timestamptz), (1, 10, '7', '1', NULL), (1, 9, '8', '2', NULL),
    (1, 11, '8', NULL, '2024-01-01'), (3, 1, '9', 'heavy', NULL);
SELECT * FROM cdc.merge('parts', 'feed', version => 'file, line', event_id => 'file, line',
                        deleted => 'deleted_at');
TABLE parts;
SELECT event_id, reason, detail FROM cdc.held WHERE target = 'parts'::regclass;

-- A rollback undoes the rows and the record of their events alike.
BEGIN;
INSERT INTO landing VALUES (4, 'd', 1);
SELECT applied FROM cdc.merge('items', 'landing', deleted => 'gone', ignore_columns => 'loaded_at');
ROLLBACK;
INSERT INTO landing VALUES (4, 'd', 1);
SELECT applied FROM cdc.merge('items', 'landing', deleted => 'gone', ignore_columns => 'loaded_at');

-- Wrong arguments.
SELECT cdc.merge(NULL, 'changes');
SELECT cdc.merge('orders', NULL);
SELECT cdc.merge('orders', 'orders');
SELECT cdc.merge('orders', 'changes', version => 'lsn');
SELECT cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op, id');
SELECT cdc.merge('orders', 'changes', event_id => 'event_id,', op => 'op');
SELECT cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op', ignore_columns => 'id');
SELECT cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op', max_held => -1);
SELECT cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op',
                 filter => 'true); DROP TABLE orders; SELECT (1');
SELECT cdc.merge('orders', 'changes', event_id => 'event_id', op => 'op', filter => 'nope');
SELECT cdc.merge('parts', 'feed', version => 'file, line', deleted => 'deleted_at', consume => true);
SELECT cdc.merge('feed', 'changes');

SET client_min_messages = error;
SELECT cdc.discard(target) FROM cdc.targets WHERE target IN ('orders'::regclass, 'parts');
DROP SCHEMA merging CASCADE;
