-- The options rename, snake_case and exclude, on every way in.
CREATE SCHEMA naming;
SET search_path = naming;
\i sql/include/messages.sql

CREATE TABLE t (id int PRIMARY KEY, display_name text, city text);
SELECT cdc.register('t', rename => '{"town": "nowhere"}');
SELECT cdc.register('t', rename => '["town"]');
SELECT cdc.register('t', exclude => 'id');
SELECT cdc.register('t', rename => '{"town": "city", "customerNo": "id"}', snake_case => true, exclude => 'ssn',
                    version_type => 'numeric, numeric, numeric');
SELECT rename, snake_case, exclude FROM cdc.targets WHERE target = 't'::regclass;

SELECT cdc.stage('t', 'a', '(0,1,0)'::text, 'insert', '{"customerNo": 1, "displayName": "Ann", "town": "Lyon", "ssn": "hush"}');
SELECT cdc.stage('t', 'b', '(0,1,0)'::text, 'insert', '{"id": 2, "display_name": "Bo", "city": "Oslo"}');
SELECT cdc.ingest('debezium', change('c', '{"customerNo": 3, "displayName": "Cy", "town": "Rome", "SSN": "hush"}', 1));
CREATE VIEW rows AS SELECT 4 AS "customerNo", 'Di' AS "Display Name", 'Bern' AS town, 'hush' AS ssn, '(0,1,0)' AS version;
SELECT applied FROM cdc.merge('t', 'rows');
SELECT applied('t');
CREATE VIEW source AS SELECT id AS "customerNo", display_name AS "displayName", upper(city) AS town, 'hush' AS ssn FROM t WHERE id = 1;
SELECT kind, source_row FROM cdc.reconcile('t', 'source', filter => 'id = 1');

-- Two fields for one column are held.
SELECT cdc.stage('t', 'c', '(0,2,0)'::text, 'update', '{"id": 1, "town": "Nice", "city": "Lille", "ssn": "hush"}');

-- Whatever holds a message or an event, the excluded value is not kept.
SELECT cdc.ingest('debezium', change('c', '{"id": "x", "ssn": "hush"}', 2))
     + cdc.ingest('debezium', change('c', '{"id": 5, "unknown": 1, "ssn": {"deep": "hush"}}', 3))
     + cdc.ingest('debezium', change('what', '{"id": 6, "ssn": "hush"}', 4))
     + cdc.ingest('debezium', to_jsonb(change('c', '{"id": "y", "ssn": "hush"}', 5)::text))
     + cdc.ingest('wal2json', '{"action": "I", "xid": 7, "lsn": "0/10", "table": "t",
                                "columns": [{"name": "id", "value": 7}, {"name": "ssn", "value": "hush"}]}')
     + cdc.ingest('canal', '{"type": "INSERT", "table": "t", "sql": "INSERT hush", "data": [{"id": "z", "ssn": "hush"}]}', 1);
SELECT applied('t');
SELECT count(*) FROM (SELECT h::text FROM cdc.held h UNION ALL SELECT e::text FROM cdc.events e
                      UNION ALL SELECT l::text || encode(heads, 'escape') FROM cdc.log l
                      UNION ALL SELECT encode(envelope, 'escape') FROM cdc.holds) kept (text)
WHERE text LIKE '%hush%';
SELECT count(cdc.discard(id => id)) FROM cdc.held;

-- Old messages keep flowing after a column has been renamed.
ALTER TABLE t RENAME display_name TO name;
SELECT cdc.register('t', rename => '{"displayName": "name"}');
SELECT cdc.ingest('debezium', change('u', '{"id": 3, "displayName": "Cyd"}', 9));
SELECT applied('t');

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA naming CASCADE;
