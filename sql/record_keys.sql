-- A record's key, and tombstones.
CREATE SCHEMA record_keys;
SET search_path = record_keys;
\i sql/include/messages.sql

CREATE FUNCTION record(format text, seq int, key jsonb, value text, target regclass = NULL) RETURNS bigint LANGUAGE sql AS $$
    SELECT cdc.ingest(format, value, seq, 'topic/0', target, jsonb_build_object('key', key)) $$;

-- Key and value make the whole row.  The key may be an object, its text, or its one value.
CREATE TABLE t (id int PRIMARY KEY, a text, b jsonb);
SELECT record('json', 1, '{"id": 1}', '{"a": "x", "b": {"c": [1]}}', 't')
     + record('json', 2, '"{\"id\": 2}"', '{"a": "y", "b": "text"}', 't')
     + record('json', 3, '3', '{"id": 3, "a": "z"}', 't')
     + record('json', 4, '{"schema": {"type": "int32"}, "payload": 4}', '{}', 't');
SELECT applied('t');
SELECT record('json', 7, '1', '{"a": "only"}', 't') + record('json', 8, '2', NULL, 't') + record('json', 5, '2', '{"a": "late"}', 't');
SELECT applied('t');
SELECT record('json', 9, '1', '', 't') + record('json', 10, NULL, NULL, 't') + record('json', 11, '1', '{"id": 2}', 't');
SELECT detail FROM cdc.held ORDER BY id;
SELECT cdc.discard('t');

-- A held tombstone is still one when it is retried.
SELECT cdc.ingest('json', NULL::text, 12, options => '{"key": 3, "table": "later"}');
SELECT cdc.register('t', source_table => 'later'), cdc.retry();
SELECT applied('t');

-- A flattened topic: insert, update, tombstone, insert again, and the tombstone of another key.
CREATE TABLE topic (seq int, key jsonb, value text);
INSERT INTO topic VALUES
    (0, '{"id": 1}', '{"id": 1, "v": "a", "__op": "c", "__table": "f", "__lsn": 100}'),
    (1, '{"id": 2}', '{"id": 2, "v": "b", "__op": "c", "__table": "f", "__lsn": 200}'),
    (2, '{"id": 1}', NULL),
    (3, '{"id": 1}', '{"id": 1, "v": "again", "__op": "c", "__table": "f", "__lsn": 300}'),
    (4, '{"id": 2}', NULL);
CREATE FUNCTION delivered(seqs int[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r topic;
BEGIN
    DROP TABLE IF EXISTS f;
    CREATE TABLE f (id int PRIMARY KEY, v text);
    PERFORM cdc.register(to_regclass('f'));
    FOR r IN SELECT topic.* FROM unnest(seqs) WITH ORDINALITY s (seq, n) JOIN topic USING (seq) ORDER BY n LOOP
        PERFORM record('debezium-flat', r.seq, r.key, r.value), cdc.apply();
    END LOOP;
    RETURN applied(to_regclass('f'));
END $$;

-- Every order gives the same table.
WITH RECURSIVE orders (seqs) AS (
    SELECT '{}'::int[] UNION ALL SELECT seqs || seq FROM orders, topic WHERE seq <> ALL (seqs))
SELECT delivered(seqs || seqs[1:2]), count(*) FROM orders WHERE cardinality(seqs) = 5 GROUP BY 1;
UPDATE topic SET value = (value::jsonb - '__lsn')::text;
SELECT delivered('{0, 1, 2, 3, 4}'), delivered('{4, 3, 2, 1, 0}');

-- Without a key, and after a whole envelope, a tombstone says nothing new.
SELECT cdc.ingest('debezium-flat', NULL::text, 9, target => 'f') + record('debezium', 10, '{"id": 1}', NULL, 'f');
SELECT applied('f');

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA record_keys CASCADE;
