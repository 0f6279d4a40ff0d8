-- Tables without a key are bags of rows.
CREATE SCHEMA keyless;
SET search_path = keyless;
\i sql/include/messages.sql

CREATE TABLE t (a int, b text);
SELECT cdc.register('t', keyless => true, history => 't_history');
SELECT cdc.register('t', keyless => true, key => 'a');
SELECT cdc.register('t', keyless => true);

-- Inserts never read the table.
BEGIN;
SELECT cdc.ingest('debezium', change('c', '{"a": 1, "b": null}', pos)) FROM unnest('{1, 2, 2, 3}'::int[]) pos;
SELECT applied, duplicates FROM cdc.apply('t');
SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass;
COMMIT;

-- Any number of removals read it once.
BEGIN;
SELECT pg_stat_get_xact_numscans('t'::regclass) AS scans \gset
SELECT cdc.ingest('debezium', change('d', '{"a": 1, "b": null}', 4))
     + cdc.ingest('debezium', change('u', '{"a": 2, "b": "x"}', 5) || '{"before": {"a": 1, "b": null}}')
     + cdc.ingest('debezium', change('d', '{"a": 7, "b": "early"}', 7));
SELECT applied FROM cdc.apply('t');
SELECT pg_stat_get_xact_numscans('t'::regclass) - :scans;
COMMIT;
SELECT applied('t');
SELECT cdc.ingest('debezium', change('c', '{"a": 7, "b": "early"}', 6));
SELECT applied('t');

-- Maxwell's old row has only what changed, and wal2json's has no nulls.  Part of a row is held.
SELECT cdc.ingest('maxwell', '{"type": "update", "table": "t", "position": "bin.1:8", "commit": true, "data": {"a": 3, "b": "x"}, "old": {"a": 2}}')
     + cdc.ingest('wal2json', '{"nextlsn": "0/10", "change": [{"kind": "delete", "table": "t", "oldkeys": {"keynames": ["a"], "keyvalues": [1]}}]}')
     + cdc.ingest('debezium', change('u', '{"a": 4, "b": "x"}', 9))
     + cdc.ingest('debezium', change('d', '{"a": 3}', 10));
SELECT applied('t');
SELECT cdc.discard('t');

-- A row that cannot be written is held alone.
ALTER TABLE t ADD CHECK (a < 100);
SELECT sum(cdc.ingest('debezium', change('c', jsonb_build_object('a', a, 'b', 'y'), a))) FROM unnest('{98, 99, 100}'::int[]) a;
SELECT applied('t');
SELECT cdc.discard('t');

-- Reconciliation counts the copies.  An event that a repair stood for does not count again.
CREATE TABLE source (a bigint, b text);
INSERT INTO source VALUES (3, 'x'), (3, 'x'), (3, 'x'), (NULL, NULL), (99, 'y');
SELECT key, kind FROM cdc.reconcile('t', 'source') ORDER BY 2, 1;
SELECT count(*) FROM cdc.reconcile('t', 'source', repair => true, columns => 'a');
SELECT count(*) FILTER (WHERE repaired) FROM cdc.reconcile('t', 'source', repair => true);
SELECT count(*) FROM cdc.reconcile('t', 'source');
SELECT cdc.ingest('debezium', change('c', '{"a": 3, "b": "x"}', 200));
SELECT applied('t');

-- Nothing is repaired while events wait.
DELETE FROM source WHERE a = 99;
SELECT cdc.ingest('debezium', change('d', '{"a": 99, "b": "y"}', 201));
SELECT kind, pending, repaired FROM cdc.reconcile('t', 'source', repair => true);
SELECT applied('t');

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA keyless CASCADE;
