-- Shards of one table, each with its own rows, versions, ids and truncates.
CREATE SCHEMA feeds;
SET search_path = feeds;
\i sql/include/messages.sql

CREATE TABLE t (shard text, id int, v text, PRIMARY KEY (id, shard));
SELECT cdc.register('t', feed_column => 'v');
SELECT cdc.register('t', feed_column => 'shard', source_table => 'shop_*.t, legacy.things');

-- The feed is the database, or the option.  The same position in two feeds is two events.
SELECT cdc.ingest('debezium', change('c', '{"id": 1, "v": "one"}', 900, 'shop_1'))
     + cdc.ingest('debezium', change('c', '{"id": 1, "v": "two"}', 900, 'shop_2'))
     + cdc.ingest('debezium', change('c', '{"id": 1, "v": "old"}', 5, 'legacy', 'things'), options => '{"feed": "x"}');
SELECT applied('t');

-- A truncate empties its own feed, and does not outrank the low positions of another.
SELECT cdc.ingest('debezium', change('t', NULL, 1000, 'shop_1'));
SELECT applied('t');
SELECT cdc.ingest('debezium', change('c', '{"id": 2, "v": "late"}', 950, 'shop_1'))
     + cdc.ingest('debezium', change('c', '{"id": 2, "v": "kept"}', 950, 'shop_2'));
SELECT applied('t');

-- Other events carry the feed in its column, truncates too.
INSERT INTO cdc.inbox VALUES ('t', 'e', '(9,1,0)', 'insert', '{"shard": "a", "id": 1}'),
                             ('t', 'e', '(9,1,0)', 'insert', '{"shard": "b", "id": 1}'),
                             ('t', 'f', '(9,2,0)', 'truncate', '{"shard": "a"}'),
                             ('t', 'g', '(9,2,0)', 'truncate', NULL);
SELECT applied('t');
SELECT cdc.discard('t');

-- Reconciling one shard leaves the others alone, even when it is empty.
CREATE TABLE remote (id int, v text);
INSERT INTO remote VALUES (1, 'right');
CREATE VIEW shop_2 AS SELECT 'shop_2'::text AS shard, * FROM remote;
SELECT * FROM cdc.reconcile('t', 'remote');
SELECT key, kind, repaired FROM cdc.reconcile('t', 'shop_2', repair => true);
SELECT applied('t');
DELETE FROM remote;
SELECT key, kind, repaired FROM cdc.reconcile('t', 'shop_2', repair => true);
SELECT key, kind, repaired FROM cdc.reconcile('t', 'shop_2', repair => true, filter => $$shard = 'shop_2'$$);
SELECT applied('t');

-- Tombstones are pruned for one feed at a time.
SELECT * FROM cdc.prune('t', ROW(99, 0, 0));
SELECT tombstones FROM cdc.prune('t', ROW(99, 0, 0), feed => 'shop_2');

-- A target that has the name itself comes before one with a wildcard.
CREATE TABLE exact (id int PRIMARY KEY, v text);
SELECT cdc.register('exact', source_table => 'shop_9.t');
SELECT cdc.ingest('debezium', change('c', '{"id": 9}', 1, 'shop_9'));
SELECT applied('exact');

-- The truncate of one of several tables empties the partition of its name, or else is held.
CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM (0) TO (10);
CREATE TABLE sales_2 PARTITION OF sales FOR VALUES FROM (10) TO (20);
CREATE TABLE visits (id int PRIMARY KEY);
SELECT cdc.register('sales', source_table => 'sales_*'), cdc.register('visits', source_table => 'visits_*');
SELECT sum(cdc.ingest('debezium', change(op, data::jsonb, pos, tbl => name || part)))
FROM (VALUES ('c', '{"id": 1}', 1, '_1'), ('c', '{"id": 11}', 2, '_2'), ('t', NULL, 9, '_1')) c (op, data, pos, part),
     unnest('{sales, visits}'::text[]) name;
SELECT applied('sales'), applied('visits');
SELECT cdc.discard('visits');
SELECT cdc.ingest('debezium', change('c', '{"id": 2}', 3, tbl => 'sales_1'))
     + cdc.ingest('debezium', change('c', '{"id": 12}', 4, tbl => 'sales_2'));
SELECT applied('sales');

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA feeds CASCADE;
