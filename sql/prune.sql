-- Retention never leads to a resurrected row or a double count.
CREATE SCHEMA pruning;
SET search_path = pruning;
CREATE TABLE t (id int PRIMARY KEY, a text);
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
SELECT cdc.register('t'), cdc.register('accounts', sum_columns => 'balance');
CREATE VIEW stream (target, event_id, version, op, data) AS VALUES
    ('t'::regclass, 'e1', '1', 'i', '{"id": 1, "a": "x"}'::jsonb), ('t', 'e2', '2', 'd', '{"id": 1}'),
    ('t', 'e3', '3', 'i', '{"id": 2, "a": "y"}'), ('t', 'bad', '3', 'i', '{"id": "?"}'),
    ('accounts', 'm1', '1', 'u', '{"id": 1, "balance": 5}');
INSERT INTO cdc.inbox TABLE stream;
SELECT * FROM cdc.apply();
SELECT * FROM cdc.prune('t');

-- Pending and held events stay.
SELECT cdc.register('t', retention => '0'), cdc.register('accounts', retention => '0');
SELECT cdc.stage('t', 'e4', 4, 'i', '{"id": 3}');
SELECT * FROM cdc.prune() WHERE target IN ('t'::regclass, 'accounts');
SELECT event_id, status FROM cdc.events WHERE target = 't'::regclass ORDER BY 1;

-- A repeat is now stale, or held if it would be added again.
INSERT INTO cdc.inbox TABLE stream;
SELECT * FROM cdc.apply();
SELECT event_id, reason FROM cdc.held WHERE target = 'accounts'::regclass;
TABLE t ORDER BY id;
TABLE accounts;

-- Below the pruned tombstones nothing can be judged.
SELECT * FROM cdc.prune('t', tombstones_before => 3);
SELECT cdc.stage('t', 'e1', 1, 'i', '{"id": 1, "a": "x"}');
SELECT * FROM cdc.apply('t');
SELECT event_id, reason FROM cdc.held WHERE target = 't'::regclass ORDER BY 1;
TABLE t ORDER BY id;
SELECT * FROM cdc.prune('t', tombstones_before => date '2024-01-01');
SELECT * FROM cdc.prune(tombstones_before => 3);

-- Under a steady stream on a fixed set of keys, storage stays flat.
CREATE TABLE steady (id int PRIMARY KEY, n int);
SELECT cdc.register('steady', retention => '0', history => 'steady_history', history_ignore => 'n');
CREATE TABLE sizes (round int, bytes numeric);
DO $$
DECLARE
    map int := (SELECT id FROM cdc.registry WHERE target = 'steady'::regclass);
BEGIN
    FOR round IN 1 .. 12 LOOP
        INSERT INTO cdc.inbox
        SELECT 'steady', md5(n::text), n, 'u', jsonb_build_object('id', n % 200, 'n', n)
        FROM generate_series(100000 + round * 1000, 100999 + round * 1000) n;
        PERFORM cdc.apply('steady');
        COMMIT;
        PERFORM cdc.prune('steady');
        INSERT INTO sizes SELECT round, sum(bytes) FROM (
            SELECT length(entries) FROM cdc.ledger WHERE target_id = map UNION ALL
            SELECT length(entries) FROM cdc.state WHERE target_id = map UNION ALL
            SELECT length(entries) FROM cdc.journal WHERE target_id = map UNION ALL
            SELECT length(heads) FROM cdc.log WHERE target = 'steady'::regclass) s (bytes);
    END LOOP;
END $$;
SELECT max(bytes) < min(bytes) * 1.1 AS flat FROM sizes;

SET client_min_messages = error;
SELECT cdc.discard('t'), cdc.discard('accounts');
DROP SCHEMA pruning CASCADE;
