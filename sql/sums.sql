-- A movement is added once, whatever is held, retried, pruned or registered anew.
CREATE SCHEMA sums;
SET search_path = sums;
SET client_min_messages = error;
CREATE TABLE accounts (id int PRIMARY KEY, balance numeric CHECK (balance >= 0), fees numeric, tally int);
SELECT cdc.register('accounts', sum_columns => 'balance', retention => '0');
CREATE FUNCTION move(id text, version int, amount text) RETURNS numeric LANGUAGE sql AS $$
    SELECT cdc.stage('accounts', id, version, 'u', jsonb_build_object('id', 1, 'balance', amount));
    SELECT cdc.apply('accounts');
    SELECT balance FROM accounts $$;
CREATE VIEW held AS SELECT event_id, reason FROM cdc.held WHERE target = 'accounts'::regclass ORDER BY id;

-- These would spoil the total for good.
SELECT move('in', 1, '100'), move('nan', 2, 'NaN'), move('infinite', 3, 'Infinity');
SELECT event_id, reason, detail FROM cdc.held WHERE target = 'accounts'::regclass ORDER BY id;
SELECT cdc.discard('accounts');

-- Pruning passes an overdraft and a conflicting id, and forgets the movement that had that id.
SELECT move('out', 4, '-150'), move('in', 1, '7'), move('small', 5, '1');
SELECT events FROM cdc.prune('accounts');
SELECT move('small', 5, '1');
TABLE held;

-- Only the overdraft is known never to have been added.
SELECT move('large', 6, '1000');
SELECT cdc.retry('accounts');
SELECT applied, held FROM cdc.apply('accounts');
SELECT move('out', 4, '-150');
TABLE held;

-- A column can join or leave the sums only until an event names it.
SELECT cdc.register('accounts', sum_columns => 'balance, fees');
SELECT cdc.stage('accounts', 'fee' || n, n, 'u', '{"id": 1, "fees": 2, "tally": 1}') FROM generate_series(7, 8) n;
SELECT applied FROM cdc.apply('accounts');
SELECT cdc.register('accounts', sum_columns => 'balance, fees, tally');
SELECT cdc.register('accounts', sum_columns => 'balance');
SELECT cdc.register('accounts', sum_columns => '');

-- It stays a sum under a new name.
ALTER TABLE accounts RENAME fees TO charges;
SELECT cdc.stage('accounts', 'fee9', 9, 'u', '{"id": 1, "charges": 2}');
SELECT applied FROM cdc.apply('accounts');
TABLE accounts;

DROP SCHEMA sums CASCADE;
