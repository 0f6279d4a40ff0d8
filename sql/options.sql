-- Truncates, key changes, and the options that change what an event does.
CREATE SCHEMA options;
SET search_path = options;
CREATE FUNCTION put(target regclass, id text, version int, op text, data jsonb, old_key jsonb = NULL)
RETURNS text LANGUAGE sql SET client_min_messages = error AS $$
    SELECT cdc.stage(target, id, version, op, data, old_key);
    SELECT cdc.apply(target);
    SELECT coalesce((SELECT reason FROM cdc.held h WHERE (h.target, event_id) IS NOT DISTINCT FROM (put.target, put.id)),
                    (SELECT status FROM cdc.events e WHERE e.target = put.target AND event_id = id)) $$;

-- A late truncate removes what is older than itself, rows from before registration too.
CREATE TABLE t (id int PRIMARY KEY, a text, b text);
INSERT INTO t VALUES (0, 'before');
SELECT put('t', 'a', 1, 'i', '{"id": 1, "a": "old", "b": "old"}'), put('t', 'b', 2, 'i', '{"id": 2}'),
       put('t', 'c', 6, 'u', '{"id": 1, "a": "new"}'), put('t', 'd', 5, 'truncate', NULL),
       put('t', 'e', 4, 'i', '{"id": 3}');
TABLE t;

-- A key change carries omitted columns over, and replaces the row at its new key.
SELECT put('t', 'f', 7, 'i', '{"id": 4, "b": "replaced"}'), put('t', 'g', 9, 'u', '{"id": 4}', '{"id": 1}'),
       put('t', 'h', 8, 'u', '{"id": 1, "b": "missed the move"}');
TABLE t;

-- soft_delete
CREATE TABLE soft (id int PRIMARY KEY, a text, b text, gone boolean);
SELECT cdc.register('soft', soft_delete => 'a');
SELECT cdc.register('soft', soft_delete => 'gone');
SELECT put('soft', 'a', 2, 'd', '{"id": 1}'), put('soft', 'b', 2, 'd', '{"id": 2}'),
       put('soft', 'c', 1, 'i', '{"id": 1, "a": "kept", "b": "kept"}');
TABLE soft;
SELECT put('soft', 'd', 3, 'u', '{"id": 1, "a": "back"}');
TABLE soft;
SELECT put('soft', 'e', 4, 't', NULL);
TABLE soft;
SELECT cdc.register('soft', soft_delete => '');

-- ignore_nulls
CREATE TABLE sparse (id int PRIMARY KEY, a text, b text);
SELECT cdc.register('sparse', ignore_nulls => true);
SELECT put('sparse', 'a', 2, 'u', '{"id": 1, "a": null, "b": "new"}'),
       put('sparse', 'b', 1, 'i', '{"id": 1, "a": "old", "b": "old"}');
TABLE sparse;

-- sum_columns
CREATE TABLE accounts (id int PRIMARY KEY, balance numeric(8, 2) NOT NULL DEFAULT 0, memo text, rate real);
SELECT cdc.register('accounts', sum_columns => 'rate');
SELECT cdc.register('accounts', sum_columns => 'id');
SELECT cdc.register('accounts', sum_columns => 'balance');
SELECT id, put('accounts', id, version, op, data::jsonb) FROM (VALUES
    ('m2', 2, 'u', '{"id": 1, "balance": 10.10, "memo": "second"}'),
    ('m1', 1, 'u', '{"id": 1, "balance": -0.05, "memo": "first"}'),
    ('m2', 2, 'u', '{"id": 1, "balance": 10.10, "memo": "second"}'),
    ('m3', 0, 'u', '{"id": 1, "balance": null}'),
    ('m4', 4, 'd', '{"id": 1}'),
    ('m5', 5, 'u', '{"id": 1, "balance": 999999}'),
    (NULL, 6, 'u', '{"id": 1, "balance": 1}')) v (id, version, op, data);
TABLE accounts;

-- Events with no version wait for the option, and then go in order of arrival.
CREATE TABLE loose (id int PRIMARY KEY, a text);
SELECT put('loose', 'u1', NULL, 'u', '{"id": 1, "a": "first"}'), put('loose', 'u0', NULL, 'u', '{"id": 1, "a": "second"}');
SELECT cdc.register('loose', unversioned => 'arrival');
SELECT * FROM cdc.apply('loose');
TABLE loose;
SELECT put('loose', NULL, NULL, 'u', '{"id": 2}', '{"id": 1}'), put('loose', NULL, NULL, 'i', '{"id": 3}'),
       put('loose', NULL, NULL, 'd', '{"id": 3}'), put('loose', NULL, NULL, 'i', '{"id": 3}');
TABLE loose ORDER BY id;
SELECT put('loose', NULL, NULL, 't', NULL), put('loose', NULL, NULL, 'i', '{"id": 2}');
TABLE loose;

-- version_column
CREATE TABLE loaded (id int PRIMARY KEY, a text, seq int);
INSERT INTO loaded VALUES (1, 'loaded', 10), (2, 'loaded', 10);
SELECT cdc.register('loaded', version_column => 'seq');
SELECT put('loaded', 'a', 9, 'u', '{"id": 1, "a": "older"}'), put('loaded', 'b', 11, 'u', '{"id": 2, "a": "newer"}');
TABLE loaded ORDER BY id;

-- NULL keeps an option, and nonsense is refused.
SELECT cdc.register('loaded', retention => '1 day', source_table => 'shop.loaded');
SELECT cdc.register('loaded', source_table => '');
SELECT key, version_column, source_table, retention = '1 day' AS one_day FROM cdc.targets
WHERE target = 'loaded'::regclass;
SELECT cdc.register('loaded', unversioned => 'guess');
SELECT cdc.register('loaded', unknown_columns => 'drop');
SELECT cdc.register('loaded', retention => '-1 day');
SELECT cdc.register('loaded', history_ignore => 'a');
SELECT cdc.register('loose', history => 'loose_history');
CREATE UNIQUE INDEX ON loaded (a) NULLS NOT DISTINCT;
SELECT cdc.register('loaded', key => 'a');

SET client_min_messages = error;
SELECT cdc.discard('t'), cdc.discard('accounts');
DROP SCHEMA options CASCADE;
