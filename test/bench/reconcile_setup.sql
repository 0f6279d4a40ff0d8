-- Gives a copy of database :origin two ways to it, and ten differences.
CREATE EXTENSION cdc_apply;
CREATE EXTENSION postgres_fdw;
CREATE SERVER direct FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'host', port '5432', dbname :'origin', fetch_size '10000');
CREATE USER MAPPING FOR CURRENT_USER SERVER direct;
CREATE SCHEMA direct;
IMPORT FOREIGN SCHEMA public FROM SERVER direct INTO direct;

CREATE SERVER relayed FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host :'host', port '5432', dbname :'origin', fetch_size '10000');
CREATE USER MAPPING FOR CURRENT_USER SERVER relayed;
CREATE SCHEMA relayed;
IMPORT FOREIGN SCHEMA public FROM SERVER relayed INTO relayed;

-- Without statistics the FULL JOIN would be planned for a small table.
ANALYZE direct.orders, relayed.orders;
ALTER SERVER relayed OPTIONS (SET port '5433');

UPDATE orders SET amount = amount + 0.01 WHERE id IN (SELECT :rows / 11 * generate_series(1, 4));
DELETE FROM orders WHERE id IN (SELECT :rows / 11 * generate_series(5, 7));
INSERT INTO orders (id) SELECT -generate_series(1, 3);
