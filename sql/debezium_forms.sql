-- Debezium's other connectors and converters.
CREATE SCHEMA debezium_forms;
SET search_path = debezium_forms;
\i sql/include/messages.sql

-- MongoDB.
CREATE TABLE people (_id text PRIMARY KEY, n bigint, price numeric, born timestamptz, tags text[], address jsonb, photo bytea, u uuid);
SELECT cdc.register('people');
CREATE FUNCTION mongo(op text, ord int, id text, after text = NULL, description jsonb = NULL) RETURNS bigint LANGUAGE sql AS $$
    SELECT cdc.ingest('debezium', jsonb_build_object('op', op, 'after', after, 'updateDescription', description, 'source',
        jsonb_build_object('connector', 'mongodb', 'db', 'crm', 'collection', 'people', 'ts_ms', 1704067200000, 'ord', ord)),
        options => jsonb_build_object('key', jsonb_build_object('id', id))) $$;
SELECT mongo('c', 1, '{"$oid": "65a1"}', '{"_id": {"$oid": "65a1"}, "n": {"$numberLong": "9007199254740993"},
    "price": {"$numberDecimal": "1.10"}, "born": {"$date": 86400123}, "tags": ["a", "b"],
    "address": {"since": {"$date": {"$numberLong": "0"}}, "zip": {"$numberInt": "7"}},
    "photo": {"$binary": "AQI=", "$type": "00"}, "u": {"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "04"}}}')
     + mongo('c', 2, '"b"', '{"_id": "b", "n": 1, "price": 2}') + mongo('c', 3, '7', '{"_id": 7}');
SELECT applied('people');

-- A description changes what it names, a whole document replaces the row, and a delete needs only the key.
SELECT mongo('u', 4, '{"$oid": "65a1"}', NULL, '{"updatedFields": "{\"n\": 5}", "removedFields": ["address", "photo", "u"]}')
     + mongo('u', 5, '"b"', '{"_id": "b", "n": 2}') + mongo('d', 6, '7')
     + mongo('u', 7, '"b"', NULL, '{"updatedFields": "{\"address.zip\": 8}"}');
SELECT applied('people');
SELECT detail FROM cdc.held;
SELECT count(cdc.discard(id => id)) FROM cdc.held;

-- Vitess: the epoch comes first, then the rank, however that is sent.
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT cdc.register('t');
SELECT sum(cdc.ingest('debezium', jsonb_build_object('op', 'u', 'after', jsonb_build_object('id', id, 'v', v),
    'source', '{"connector": "vitess", "db": "", "keyspace": "shop", "table": "t", "shard": "-80"}'::jsonb,
    'transaction', jsonb_build_object('transaction_epoch', epoch, 'transaction_rank', rank::jsonb, 'total_order', place))))
FROM (VALUES (1, 'newest', 1, '5', 1), (1, 'older', 0, '900', 1),
             (2, 'newest', 0, '"AQA="', 2), (2, 'older', 0, '256', 1), (2, 'oldest', 0, '"255"', 3)) m (id, v, epoch, rank, place);
SELECT applied('t');
SELECT cdc.reset('t');

-- A CloudEvent is the same event as its envelope, and so is a message that was encoded twice.
\set envelope '{"op": "c", "after": {"id": 1, "v": "a"}, "source": {"connector": "postgresql", "db": "shop", "schema": "public", "table": "t", "txId": 565, "lsn": 29274832}}'
SELECT cdc.ingest('debezium', '{"specversion": "1.0", "id": "x", "source": "/debezium/postgresql/test", "iodebeziumop": "c",
    "iodebeziumconnector": "postgresql", "iodebeziumdb": "shop", "iodebeziumschema": "public", "iodebeziumtable": "t",
    "iodebeziumlsn": "29274832", "iodebeziumtxId": "565", "iodebeziumtxid": "565:29274832",
    "data": {"schema": {"type": "struct"}, "payload": {"before": null, "after": {"id": 1, "v": "a"}}}}')
     + cdc.ingest('debezium', :'envelope') + cdc.ingest('debezium', to_json(:'envelope'::text))
     + cdc.ingest('debezium', json_build_object('schema', '{"type": "string"}'::json, 'payload', :'envelope'::text));
SELECT applied, duplicates FROM cdc.apply();

-- A flattened message's prefix.  __deleted never has another.
SELECT cdc.ingest('debezium-flat', '{"id": 2, "v": "b", "cdc_op": "c", "cdc_table": "t", "cdc_lsn": 29274900}', options => '{"prefix": "cdc_"}')
     + cdc.ingest('debezium-flat', '{"id": 1, "table": "t", "source_lsn": 29275000, "__deleted": "true"}', options => '{"prefix": ""}');
SELECT applied('t');

SELECT count(cdc.discard(id => id)) >= 0 FROM cdc.held;
DROP SCHEMA debezium_forms CASCADE;
