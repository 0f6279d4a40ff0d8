-- :rows orders, with the columns of workload.sql's.
CREATE TABLE orders AS
SELECT id, (h % 100000)::int AS customer_id,
       (ARRAY['new', 'paid', 'packed', 'shipped', 'delivered'])[1 + h % 5] AS status,
       (h % 1000003 * 0.01)::numeric(12, 2) AS amount,
       'note ' || left(md5(id::text), 12 + (h % 19)::int) AS note,
       timestamptz '2024-01-01 00:00:00+00' + id * interval '1.001003 second' AS updated_at,
       1 + (h % 9)::int AS quantity,
       (ARRAY['USD', 'EUR', 'GBP'])[1 + id % 3] AS currency,
       h % 11 = 0 AS is_gift,
       date '2024-01-01' + (h % 367)::int AS ship_date
FROM generate_series(1::bigint, :rows) id, abs(hashint8extended(id, 1)) h;
ALTER TABLE orders ADD PRIMARY KEY (id);
VACUUM (FREEZE, ANALYZE) orders;
