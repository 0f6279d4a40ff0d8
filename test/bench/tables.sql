-- Turns the target into one of another :kind, before it is seeded.
SET search_path = bench;
SELECT :'kind' = 'indexed' AS indexed, :'kind' = 'wide' AS wide, :'kind' = 'partitioned' AS partitioned,
       :'kind' = 'history' AS history, :'kind' = 'rejects' AS rejects \gset

CREATE PROCEDURE start_rival() LANGUAGE sql AS '';
CREATE PROCEDURE start_extension() LANGUAGE sql AS '';

\if :indexed
    CREATE INDEX ON orders (customer_id);
    CREATE INDEX ON orders (updated_at);
    CREATE INDEX ON orders (status, ship_date);

\elif :wide
    SELECT string_agg(format('ADD c%s int GENERATED ALWAYS AS (quantity * %1$s) STORED', n), ', ') AS more,
           cols('%s') || string_agg(', c' || n, '') AS names
    FROM generate_series(11, 100) n \gset
    ALTER TABLE seed_orders :more;
    ALTER TABLE ev_b_typed :more;
    DROP TABLE orders, orders_soft;
    CREATE TABLE orders (LIKE seed_orders, PRIMARY KEY (id));
    CREATE TABLE orders_soft (LIKE seed_orders, _version bigint, _deleted boolean);
    SELECT format($$CREATE OR REPLACE FUNCTION cols(pattern text) RETURNS text LANGUAGE sql IMMUTABLE
                    RETURN (SELECT string_agg(format(pattern, c), ', ') FROM string_to_table(%L, ', ') c)$$,
                  :'names') \gexec

\elif :partitioned
    DROP TABLE orders;
    CREATE TABLE orders (LIKE order_row, PRIMARY KEY (id)) PARTITION BY RANGE (id);
    SELECT format('CREATE TABLE orders_%s PARTITION OF orders FOR VALUES FROM (%s) TO (%s)',
                  n, n * 62500 + 1, (n + 1) * 62500 + 1)
    FROM generate_series(0, 15) n \gexec

\elif :history
    CREATE OR REPLACE PROCEDURE start_rival() LANGUAGE plpgsql AS $$
    BEGIN
        CREATE TABLE bench.orders_history AS
        SELECT *, id AS valid_from, NULL::bigint AS valid_to FROM bench.seed_orders;
        ALTER TABLE bench.orders_history ADD UNIQUE (id, valid_from);
        ANALYZE bench.orders_history;
    END $$;
    CREATE OR REPLACE PROCEDURE start_extension() LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM cdc.register('bench.orders', version_type => 'bigint', history => 'orders_history');
    END $$;

\elif :rejects
    ALTER TABLE orders ADD CHECK (quantity > 0);
    UPDATE ev_b_typed SET quantity = 0 WHERE version % 100 = 0 AND op <> 'd';
    CREATE TABLE rejected (LIKE ev_b_typed);
    ALTER FUNCTION mismatches RENAME TO mismatches_of_all;
    CREATE FUNCTION mismatches(shape text) RETURNS bigint LANGUAGE sql AS $$
    DELETE FROM bench.ev_b_typed WHERE quantity = 0;
    SELECT bench.mismatches_of_all(shape) $$;
\endif
