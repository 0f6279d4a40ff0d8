-- Leaves state of each kind for an upgrade to keep.  Test 521 goes on from here, with
-- every release's dump, so add to this script but change nothing.
CREATE TABLE orders (id integer PRIMARY KEY, status text, amount numeric CHECK (amount > 0));
CREATE TABLE totals (id integer PRIMARY KEY, amount numeric);
SELECT cdc.register('orders', history => 'orders_history', retention => '1000 years');
SELECT cdc.register('totals', sum_columns => 'amount', retention => '1000 years');

SET client_min_messages = error;
INSERT INTO cdc.inbox (target, event_id, version, op, data) VALUES
    ('orders', 'first',     '10', 'insert', '{"id": 1, "status": "new", "amount": 5}'),
    ('orders', 'partial',   '30', 'update', '{"id": 1, "status": "shipped"}'),
    ('orders', 'tombstone', '50', 'delete', '{"id": 2}'),
    ('orders', 'held',      '60', 'insert', '{"id": 3, "status": "new", "amount": -1}'),
    ('totals', 'movement',  '10', 'insert', '{"id": 1, "amount": 5}');
SELECT cdc.apply();
SELECT cdc.stage('orders', 'pending', 70, 'insert', '{"id": 4, "status": "new", "amount": 9}');
