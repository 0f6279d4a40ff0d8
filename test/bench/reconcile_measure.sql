-- Compares orders with :schema.orders by :variant.  Prints the seconds and the differences.
SELECT pg_backend_pid() AS pid, :'variant' = 'full_join' AS full_join \gset
\setenv BACKEND_PID :pid
\o :observer
SELECT clock_timestamp() AS clock \gset

-- The join only counts, while the function makes a report of each difference.
\if :full_join
SELECT count(*) AS found
FROM orders t FULL JOIN :schema.orders s USING (id)
WHERE (t.id, t.customer_id, t.status, t.amount, t.note, t.updated_at,
       t.quantity, t.currency, t.is_gift, t.ship_date)
      IS DISTINCT FROM
      (s.id, s.customer_id, s.status, s.amount, s.note, s.updated_at,
       s.quantity, s.currency, s.is_gift, s.ship_date) \gset
\else
SELECT count(*) AS found FROM cdc.reconcile('orders', (:'schema' || '.orders')::regclass) \gset
\endif

SELECT round(extract(epoch FROM clock_timestamp() - :'clock'), 3) AS wall \gset
\o
\echo :wall :found
