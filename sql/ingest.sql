-- Connector messages: routing, skipping, holding and trying again.

-- Held messages without a target are not kept apart by schema.
\set home :DBNAME
CREATE DATABASE regress_ingest TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C';
\connect regress_ingest
CREATE EXTENSION cdc_apply;

CREATE SCHEMA feed;
SET search_path = feed;
CREATE TABLE orders (id int PRIMARY KEY, note text);
CREATE TABLE lines (id int PRIMARY KEY, note text);
SELECT cdc.register('orders'), cdc.register('lines', source_table => 'shop."order.lines"');
CREATE VIEW held AS SELECT target, reason, attempts, message FROM cdc.held ORDER BY id;
CREATE FUNCTION maxwell(db text, tbl text, pos int, data text) RETURNS text LANGUAGE sql AS $$
SELECT format('{"database":"%s","table":"%s","type":"insert","position":"b.1:%s","data":%s}', db, tbl, pos, data) $$;

-- One feed goes to many targets; what is neither theirs nor readable is held at once.
INSERT INTO cdc.messages (format, message) VALUES
    ('maxwell', maxwell('shop', 'orders', 1, '{"id":1}')),
    (' Maxwell ', maxwell('shop', 'ORDERS', 2, '{"id":2}')),
    ('maxwell', maxwell('shop', 'order.lines', 3, '{"id":3}')),
    ('maxwell', maxwell('other', 'order.lines', 4, '{"id":4}')),
    ('maxwell', maxwell('shop', 'later', 5, '{"id":5}')),
    ('maxwell', maxwell('shop', 'later', 5, '{"id":5}')),
    ('maxwell', '{"type":"insert","data":{"id":6}}'),
    ('maxwell', '{"type":"insert",'),
    ('maxwell', '[]'),
    ('debezium', maxwell('shop', 'orders', 7, '{"id":7}'));
SELECT reason, detail FROM cdc.held ORDER BY id;
SELECT * FROM cdc.apply();
\set VERBOSITY terse

-- A retry for one target leaves the others' messages alone.
CREATE TABLE later (id int PRIMARY KEY);
SELECT cdc.register('later');
SELECT cdc.retry('later');
SELECT cdc.retry(id => (SELECT max(id) FROM cdc.held));
SELECT * FROM cdc.apply();
TABLE held;
SELECT sum(cdc.discard(id => id)) FROM cdc.held;

-- Two targets for one table, unless letter case tells them apart.
CREATE TABLE rival (id int PRIMARY KEY, note text);
SELECT cdc.register('rival', source_table => 'shop.orders');
SELECT cdc.ingest('maxwell', maxwell('shop', 'orders', 8, '{"id":8}'));
SELECT reason, detail FROM cdc.held;
SELECT cdc.register('rival', source_table => 'ORDERS');
SELECT cdc.retry(), cdc.ingest('maxwell', maxwell('shop', 'ORDERS', 9, '{"id":9}')::jsonb);
SELECT * FROM cdc.apply();

-- A given target is used whatever the message says, and need not be registered.
CREATE TABLE fresh (id int PRIMARY KEY);
SELECT cdc.ingest('maxwell', maxwell('shop', 'orders', 1, '{"id":1}')::json, target => 'fresh');
SELECT * FROM cdc.apply();

-- What makes no event is counted.
INSERT INTO cdc.messages (format, message) VALUES
    ('debezium', NULL), ('debezium', 'null'), ('debezium', '{"schema":null,"payload":null}'),
    ('debezium', ''), ('debezium', E' \r'), ('debezium', E'\uFEFF{"ts_ms":1}\r\n'),
    ('debezium', '{"status":"BEGIN","id":"1"}'), ('debezium', '{"op":"m","message":{}}'),
    ('debezium', '{"source":{},"ddl":"DROP TABLE t"}'), ('debezium-flat', '{"ts_ms":1}'),
    ('wal2json', '{"change":[]}'), ('wal2json', '{"action":"M"}'),
    ('maxwell', '{"type":"bootstrap-start"}'), ('maxwell', '{"type":"table-alter"}'),
    ('canal', '{"type":"ALTER","isDdl":true}'), ('canal', '{"type":"TIDB_WATERMARK"}'),
    ('dms', '{"metadata":{"record-type":"control","operation":"create-table"}}');
SELECT cdc.ingest('maxwell', maxwell('shop', 'unwanted', 1, '{}'), options => '{"unrouted": "skip"}');
SELECT format, kind, messages FROM cdc.skipped WHERE sender = current_user::regrole ORDER BY 1, 2;

-- A fault of the call is an error.
SELECT cdc.ingest('avro', '{}');
SELECT cdc.ingest(NULL, '{}');
SELECT cdc.ingest('dms', '{}', 'NaN');
SELECT cdc.ingest('dms', '{}', options => '[]');
SELECT cdc.ingest('dms', '{}', options => '{"scales": 2}');
SELECT cdc.ingest('dms', '{}', options => '{"time_unit": "s"}');
SELECT cdc.ingest('dms', '{}', options => '{"time_zone": "UTC+8"}');
SELECT cdc.ingest('dms', '{}', options => '{"columns": {"a": {"order": "seq"}}}');
SELECT cdc.ingest('dms', '{}', options => '{"columns": ["a"]}');
SELECT cdc.ingest('dms', '{}', options => '{"columns": {"a": 2}}');
SELECT cdc.ingest('dms', '{}', options => '{"placeholder": ""}');
SELECT cdc.ingest('dms', '{}', target => 'held');
SELECT cdc.retry(options => '{"scale": "x"}');
TABLE cdc.messages;

-- Limits.
INSERT INTO cdc.messages (format, message) VALUES
    ('ogg', repeat('[', 100000)),
    ('ogg', '"' || repeat('x', 64 * 1024 * 1024) || '"'),
    ('maxwell', maxwell('shop', 'orders', 1, '{' || repeat('"a":1,', 4096) || '"id":1}'));
SELECT reason, detail, length(message) FROM cdc.held ORDER BY id;
SELECT sum(cdc.discard(id => id)) FROM cdc.held;

-- Of a message with several changes, only the bad ones wait, and they keep their places.
CREATE TABLE multi (id int PRIMARY KEY, note text);
SELECT cdc.ingest('canal', '{"type":"INSERT","sql":"...","data":[{"id":"1","note":"a"},{"id":"2","note":"b"},{"id":"1","note":"c\u0000"},{"id":"2","note":"d\u0000"},{"id":"2","note":"e"}]}',
                  7, 'p0', 'multi');
SELECT * FROM cdc.apply();
SELECT reason, format, seq, origin, message FROM cdc.held ORDER BY id;
SELECT held FROM cdc.status WHERE target = 'multi'::regclass;
SELECT cdc.retry('multi', options => '{"nul": "strip"}');
SELECT * FROM cdc.apply();
SELECT version, data, status FROM cdc.events WHERE target = 'multi'::regclass ORDER BY version_order;

-- One seq and origin are one message.  Without an origin its content tells, and without seq nothing does.
INSERT INTO cdc.messages (format, message, seq, origin, target)
SELECT 'ogg', format('{"op_type":"U","after":{"id":3,"note":"%s"}}', note), seq, origin, 'multi'
FROM (VALUES ('a', 10, 'p0'), ('a', 10.0, 'p0'), ('b', 10, 'p0'), ('c', 10.5, NULL), ('c', 10.5, NULL),
             ('d', NULL, NULL), ('d', NULL, NULL)) v (note, seq, origin);
SELECT * FROM cdc.apply();
TABLE held;
SELECT cdc.register('multi', unversioned => 'arrival');
SELECT * FROM cdc.apply();
SELECT cdc.discard('multi');

-- An event that apply holds keeps its message, and is decoded for the table as it is later.
CREATE TABLE typed (id int PRIMARY KEY, at int);
CREATE FUNCTION pg(op text, lsn int, image text) RETURNS text LANGUAGE sql AS $$
SELECT format('{"op":"%s","%s":%s,"source":{"lsn":%s}}', op, CASE op WHEN 'd' THEN 'before' ELSE 'after' END, image, lsn) $$;
INSERT INTO cdc.messages (format, message, target) VALUES
    ('debezium', pg('c', 1, '{"id":1,"at":1700000000000000}'), 'typed'),
    ('debezium', pg('c', 2, '{"id":2,"price":"MDk="}'), 'typed'),
    ('debezium', pg('d', 3, 'null'), 'typed');
SELECT * FROM cdc.apply();
TABLE held;
ALTER TABLE typed ALTER at TYPE timestamp USING NULL, ADD price numeric;
SELECT * FROM cdc.apply();
SELECT reason, detail FROM cdc.held ORDER BY id;
SELECT cdc.retry('typed', options => '{"scale": 2}');
SELECT * FROM cdc.apply();

-- So is one whose column comes between staging and applying.  A repeat is still a duplicate.
SELECT cdc.ingest('debezium', pg('c', 4, '{"id":4,"due":19782}'), target => 'typed');
ALTER TABLE typed ADD due date;
SELECT cdc.ingest('debezium', pg('c', 4, '{"due":19782,"id":4}'), target => 'typed');
SELECT * FROM cdc.apply();
SELECT to_jsonb(typed) FROM typed ORDER BY id;

-- A discarded message stays on the record.  A dropped target's messages are kept; a reset's are not.
SELECT cdc.ingest('ogg', 'garbage', target => 'typed'), cdc.discard('typed');
SELECT data FROM cdc.events WHERE target = 'typed'::regclass AND status = 'discarded' ORDER BY 1;
SELECT cdc.ingest('ogg', 'for typed', target => 'typed'), cdc.ingest('ogg', 'for multi', target => 'multi');
SELECT cdc.reset('multi');
DROP TABLE typed CASCADE;
TABLE held;
SELECT sum(cdc.discard(id => id)) FROM cdc.held;

-- Added columns get the declared type, if it is built in, or else that of their JSON.
CREATE TABLE grows (id int PRIMARY KEY);
SELECT cdc.register('grows', unknown_columns => 'add');
INSERT INTO cdc.messages (format, message, seq, target) VALUES
    ('debezium-flat', '{"schema":{"fields":[{"field":"due","name":"io.debezium.time.Date"},
        {"field":"price","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}}]},
        "payload":{"id":1,"due":1,"price":"MDk=","n":1,"doc":{"a":1},"__op":"c"}}', 1, 'grows'),
    ('wal2json', '{"action":"I","columns":[{"name":"id","value":2},{"name":"b","type":"bytea","value":"ff"},
        {"name":"odd","type":"feed.orders","value":"(1,)"},{"name":"sly","type":"int); DROP TABLE lines; --","value":1}]}', 2, 'grows');
SELECT * FROM cdc.apply();
SELECT cdc.ingest('debezium-flat', '{"id":3,"n":"many"}', 3, target => 'grows');
SELECT * FROM cdc.apply();
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'grows'::regclass AND attnum > 0 ORDER BY 1;
SELECT jsonb_strip_nulls(to_jsonb(grows)) FROM grows ORDER BY id;

-- DMS means NULL by what it omits, except in columns that are clearly the user's.
CREATE TABLE sparse (id int PRIMARY KEY, a text DEFAULT 'x', b text, mine text DEFAULT current_schema, c text NOT NULL);
INSERT INTO cdc.messages (format, message, seq, target, options) VALUES
    ('dms', '{"data":{"id":1,"a":"a","b":"b","c":"c"},"metadata":{"operation":"insert"}}', 1, 'sparse', NULL),
    ('dms', '{"data":{"ID":1},"metadata":{"operation":"update"}}', 2, 'sparse', '{"columns": {"b": {"omitted": "unchanged"}}}');
SELECT * FROM cdc.apply();
TABLE sparse;

-- Movements that share an LSN and the target's key all count, once.
CREATE TABLE balances (id int PRIMARY KEY, amount int DEFAULT 0);
SELECT cdc.register('balances', sum_columns => 'amount', unknown_columns => 'ignore');
SELECT sum(cdc.ingest('debezium', pg('c', 1, format('{"entry":%s,"id":1,"amount":5}', n)), target => 'balances'))
FROM unnest('{1,2,1}'::int[]) n;
SET client_min_messages = error;
SELECT * FROM cdc.apply();
TABLE balances;
RESET client_min_messages;

-- A large value is lost if the delete of a key change is applied before its insert comes.
CREATE TABLE docs (id int PRIMARY KEY, body text);
INSERT INTO cdc.messages (format, message, target)
VALUES ('debezium', pg('c', 1, '{"id":1,"body":"large"}'), 'docs'), ('debezium', pg('d', 2, '{"id":1}'), 'docs');
SELECT * FROM cdc.apply();
SELECT cdc.ingest('debezium', pg('c', 2, '{"id":2,"body":"__debezium_unavailable_value"}'), target => 'docs');
SELECT * FROM cdc.apply();
TABLE held;
SELECT cdc.discard('docs');

-- A table with staged events is reached by name before its first apply.
CREATE TABLE young (id int PRIMARY KEY);
SELECT cdc.ingest('maxwell', maxwell('shop', 'young', 1, '{"id":1}'), target => 'young');
SELECT cdc.ingest('maxwell', maxwell('shop', 'young', 2, '{"id":2}'));
SELECT * FROM cdc.apply();

-- The wrong Debezium format; a long envelope, repeated for each of many rows; a long name.
SELECT cdc.ingest('debezium-flat', '{"op":"c","before":null,"after":{"id":3}}', 3, target => 'young');
SELECT cdc.ingest('canal', format('{"type":"INSERT","note":"%s","data":[%s{"id":"4"}]}',
    repeat('x', 1 << 20), repeat('{"id":"4"},', 1100)), 4, target => 'young');
SELECT cdc.ingest('maxwell', maxwell('shop', 'young', 5, format('{"id":5,"%s":1}', repeat('x', 300))));
SELECT applied FROM cdc.apply();
SELECT reason, left(detail, 120) FROM cdc.held WHERE target = 'young'::regclass ORDER BY id;

SET client_min_messages = error;
DROP SCHEMA feed CASCADE;
SELECT count(*) FROM cdc.notes WHERE target <> 0;
\connect :home
DROP DATABASE regress_ingest;
