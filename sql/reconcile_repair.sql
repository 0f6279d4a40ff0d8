-- Repair from a local source.
CREATE SCHEMA repairing;
SET search_path = repairing;
SET client_min_messages = warning;
CREATE FUNCTION put(target regclass, version int, op text, data jsonb, old_key jsonb = NULL)
RETURNS text LANGUAGE sql AS $$
    SELECT cdc.stage(target, NULL, version, op, data, old_key);
    SELECT CASE 1 WHEN held THEN 'held' WHEN stale THEN 'stale' ELSE 'applied' END FROM cdc.apply(target)
$$;
CREATE FUNCTION repair(target regclass, source regclass, columns text = NULL)
RETURNS TABLE (key jsonb, kind text, pending boolean, repaired boolean) LANGUAGE sql AS $$
    SELECT key, kind, pending, repaired FROM cdc.reconcile(target, source, true, columns)
$$;

-- A repair is an event, just after the version that its key had.
CREATE TABLE t (id int PRIMARY KEY, a text, b text);
CREATE TABLE s (LIKE t);
SELECT cdc.register('t', history => 't_history', ignore_nulls => true);
SELECT put('t', 10, 'i', jsonb_build_object('id', n, 'a', 'old', 'b', 'old')) FROM generate_series(1, 4) n;
SELECT put('t', 10, 'd', '{"id": 5}');
INSERT INTO s VALUES (1, 'old', 'old'), (2, 'new', NULL), (4, 'new', 'new'), (5, 'back', NULL), (6, 'lost', NULL);
SELECT cdc.stage('t', 'waiting', 11, 'u', '{"id": 4, "a": "new"}');
SELECT count(*) FROM cdc.reconcile('t', 's', repair => true, max_repairs => 3);
SELECT key, kind, pending, repaired FROM cdc.reconcile('t', 's', repair => true, max_repairs => 4);
SELECT * FROM t ORDER BY id;
SELECT version, op, key, data, status FROM cdc.events
WHERE target = 't'::regclass AND event_id LIKE 'cdc-repair-%' ORDER BY key;
SELECT * FROM t_history ORDER BY id, valid_from;

-- Older events no longer count, and later ones do.
SELECT applied FROM cdc.apply('t');
SELECT put('t', 9, 'u', '{"id": 2, "b": "older"}'), put('t', 9, 'i', '{"id": 3}'),
       put('t', 11, 'u', '{"id": 2, "a": "later"}'), put('t', 11, 'i', '{"id": 3}'),
       put('t', 1, 'u', '{"id": 6, "b": "any"}');
SELECT * FROM t ORDER BY id;
SELECT * FROM repair('t', 's');
SELECT * FROM repair('t', 's');
SELECT ties FROM cdc.status WHERE target = 't'::regclass;

-- Rows changed by hand, more than once, and after pruning and a truncate.
UPDATE t SET a = 'by hand' WHERE id = 2;
DELETE FROM t WHERE id = 1;
INSERT INTO t VALUES (3, 'by hand'), (7, 'by hand');
SELECT * FROM repair('t', 's');
SELECT cdc.register('t', retention => '0');
SELECT FROM cdc.prune('t', tombstones_before => 12);
UPDATE s SET a = 'pruned';
INSERT INTO s VALUES (3, 'pruned');
INSERT INTO t VALUES (8, 'by hand');
SELECT * FROM repair('t', 's');
(TABLE s EXCEPT SELECT id, a, b FROM t_history WHERE valid_to IS NULL)
UNION ALL (SELECT id, a, b FROM t_history WHERE valid_to IS NULL EXCEPT TABLE s);
SELECT put('t', 20, 't', NULL);
INSERT INTO s VALUES (9, 'after');
SELECT count(*), bool_and(repaired) FROM repair('t', 's');
SELECT put('t', 19, 'd', '{"id": 9}'), put('t', 21, 'd', '{"id": 1}');
SELECT key, kind FROM cdc.reconcile('t', 's');
SELECT count(*) FROM t_history WHERE valid_to IS NULL;

-- Only the listed columns, and only the rows in the filter.
UPDATE s SET a = 'a', b = 'b';
SELECT key, kind FROM cdc.reconcile('t', 's', true, 'a', $$id < 3$$);
SELECT key, kind FROM cdc.reconcile('t', 's', true, filter => $$a = 'after'$$);
SELECT * FROM t ORDER BY id;

-- Backfill: the table becomes a target, and any event is newer than its rows.
CREATE TABLE fresh (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int, j jsonb,
                    twice int GENERATED ALWAYS AS (n * 2) STORED);
CREATE VIEW many AS SELECT n::text AS id, n, 'null'::json AS j, n * 2 AS twice FROM generate_series(1, 12000) n;
SELECT count(*) FROM repair('fresh', 'many');
SELECT count(*) FROM cdc.targets WHERE target = 'fresh'::regclass;
SET work_mem = '64kB';
SELECT count(*), bool_and(repaired) FROM cdc.reconcile('fresh', 'many', true, max_repairs => NULL);
SELECT count(*) FROM cdc.reconcile('fresh', 'many');
RESET work_mem;
SELECT cdc.stage('fresh', 'first', '0/1'::pg_lsn, 'u', '{"id": 1, "n": 7}');
SELECT applied FROM cdc.apply('fresh');
SELECT * FROM fresh WHERE id = 1;

-- An empty source does not wipe it.
CREATE VIEW nothing AS SELECT * FROM many WHERE false;
SELECT count(*) FROM repair('fresh', 'nothing');
SELECT count(*) FROM fresh;

-- A history whose versions have no type yet.
CREATE TABLE dated (LIKE t INCLUDING ALL);
SELECT cdc.register('dated', history => 'dated_history');
SELECT count(*) FROM repair('dated', 's');
SELECT cdc.stage('dated', 'first', date '2024-01-01', 'u', '{"id": 1, "a": "dated"}');
SELECT applied FROM cdc.apply('dated');
SELECT * FROM dated_history WHERE id = 1 ORDER BY valid_from;

-- Soft deletes, and rows that stand at their version column.
CREATE TABLE soft (id int PRIMARY KEY, v int, note text, gone boolean);
INSERT INTO soft VALUES (1, 50, 'wrong', false), (2, 50, 'extra', NULL), (3, 50, 'flagged', true);
SELECT cdc.register('soft', soft_delete => 'gone', version_column => 'v');
CREATE VIEW soft_source (id, note) AS VALUES (1, 'right'), (3, 'back');
SELECT * FROM repair('soft', 'soft_source', 'note');
SELECT put('soft', 49, 'u', '{"id": 1, "note": "older"}'), put('soft', 49, 'u', '{"id": 2}'),
       put('soft', 49, 'd', '{"id": 3}'), put('soft', 50, 'u', '{"id": 1, "v": 51}');
SELECT * FROM soft ORDER BY id;

-- A repair that cannot be applied is held, once, and the newest is the one that counts.
CREATE TABLE strict (id int PRIMARY KEY, name varchar(5) NOT NULL UNIQUE, n int CHECK (n > 0));
CREATE TABLE lax (id int, name text, n int);
CREATE VIEW held AS SELECT key, reason, data FROM cdc.held WHERE target = 'strict'::regclass ORDER BY id;
INSERT INTO lax VALUES (1, 'a', 1), (2, 'b', 2), (3, 'too long', 3), (4, 'd', -4);
\set VERBOSITY terse
SELECT * FROM repair('strict', 'lax');
UPDATE lax SET n = -5 WHERE id = 4;
SELECT * FROM repair('strict', 'lax');
TABLE held;
ALTER TABLE strict DROP CONSTRAINT strict_n_check, ALTER name TYPE text;
SELECT applied FROM cdc.apply('strict');
SELECT count(*) FROM cdc.reconcile('strict', 'lax');

-- Unique values that swap.
UPDATE lax SET name = translate(name, 'ab', 'ba') WHERE id < 3;
SELECT * FROM repair('strict', 'lax');

-- The repair releases an update that waited for its row, and is newer than that too.
SELECT put('strict', 2, 'u', '{"id": 5, "n": 2}');
INSERT INTO lax VALUES (5, 'e', 3);
SELECT * FROM repair('strict', 'lax');
SELECT count(*) FROM cdc.reconcile('strict', 'lax');

-- It settles its key's unversioned events and late key changes, if it has their columns.
SELECT put('strict', NULL, 'u', '{"id": 1, "n": 10}'), put('strict', NULL, 'u', '{"id": 2, "n": 2}');
SELECT put('strict', 9, 'd', '{"id": 5}'), put('strict', 8, 'u', '{"id": 6}', '{"id": 5}');
UPDATE lax SET name = 'z', n = 10 WHERE id = 1;
UPDATE lax SET id = 6 WHERE id = 5;
SELECT key, kind FROM cdc.reconcile('strict', 'lax', true, 'name', 'id = 1');
TABLE held;
SELECT * FROM repair('strict', 'lax');
TABLE held;
SELECT key, version FROM cdc.events WHERE target = 'strict'::regclass AND status = 'discarded' AND op = 'update' ORDER BY 1;
\set VERBOSITY default

-- Keys and values that the table cannot hold are never said to be repaired.
CREATE TABLE narrow (id int PRIMARY KEY, n numeric(5, 1));
CREATE VIEW broad (id, n) AS VALUES (1, 1.25), (2, 2), (5000000000, 3), (NULL, 4);
\set VERBOSITY terse
SELECT * FROM repair('narrow', 'broad');
SELECT * FROM repair('narrow', 'broad');
\set VERBOSITY default
SELECT cdc.discard('narrow');

-- Events without versions still go after a repair.
CREATE TABLE arrivals (LIKE t INCLUDING ALL);
SELECT cdc.register('arrivals', unversioned => 'arrival');
SELECT put('arrivals', NULL, 'i', '{"id": 1}'), put('arrivals', NULL, 't', NULL);
SELECT count(*), bool_and(repaired) FROM repair('arrivals', 's');
SELECT put('arrivals', NULL, 'd', '{"id": 1}'), put('arrivals', NULL, 'd', '{"id": 2}');
SELECT key, kind FROM cdc.reconcile('arrivals', 's');

-- Sums can be compared, but not repaired.
CREATE TABLE balances (id int PRIMARY KEY, total int);
SELECT cdc.register('balances', sum_columns => 'total');
CREATE VIEW ledger AS SELECT 1 AS id, 5 AS total;
SELECT key, kind FROM cdc.reconcile('balances', 'ledger');
SELECT * FROM repair('balances', 'ledger');

-- Findings made under other options are not repaired.
CREATE TABLE shifty (id int PRIMARY KEY, gone boolean);
CREATE VIEW meddling AS SELECT 1 AS id, false AS gone FROM cdc.register('shifty', soft_delete => 'gone');
SELECT * FROM repair('shifty', 'meddling');

SELECT cdc.discard('strict');
DROP SCHEMA repairing CASCADE;
