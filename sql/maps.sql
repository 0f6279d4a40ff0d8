-- Large loads into one stretch of the ledger and the state: at the end, at the start,
-- and between neighbours.  So little work_mem makes every sort merge in several passes.
SET work_mem = '64kB';
CREATE TABLE loaded (id text PRIMARY KEY, v integer);
CREATE TABLE loads (prefix text, size integer);
CREATE VIEW delivered AS
SELECT prefix || to_char(n, 'FM00000') AS id, n AS v, 1 AS version, prefix
FROM loads, generate_series(1, size) n
ORDER BY md5(n::text);

-- A search passes every version of a row that its own transaction has left, so a load
-- must not write one row again and again.
CREATE FUNCTION rewrites() RETURNS bigint LANGUAGE sql AS $$
SELECT pg_stat_get_xact_tuples_updated('cdc.ledger'::regclass)
     + pg_stat_get_xact_tuples_deleted('cdc.ledger'::regclass) $$;
CREATE FUNCTION load(prefix text, size integer, OUT applied bigint, OUT few_rewrites boolean)
LANGUAGE plpgsql AS $$
DECLARE before bigint := rewrites();
BEGIN
    INSERT INTO loads VALUES (prefix, size);
    SELECT m.applied INTO applied
    FROM cdc.merge('loaded', 'delivered', event_id => 'id', ignore_columns => 'prefix',
                   filter => format('prefix = %L', prefix)) m;
    few_rewrites := rewrites() - before <= 2;
END $$;
SELECT * FROM load('m', 12000);
SELECT * FROM load('z', 3);
SELECT * FROM load('a', 12000);
SELECT * FROM load('m00100-', 12000);
SELECT * FROM load('p', 12000);
SELECT * FROM load('zz', 12000);

-- Every id and every version is found again.
SELECT * FROM cdc.merge('loaded', 'delivered', event_id => 'id', ignore_columns => 'prefix');
CREATE VIEW older AS SELECT id, -v AS v, 0 AS version FROM delivered;
SELECT * FROM cdc.merge('loaded', 'older');
SELECT count(*) AS loaded, count(*) FILTER (WHERE l.v IS DISTINCT FROM d.v) AS wrong
FROM loaded l FULL JOIN delivered d USING (id);

DROP VIEW older, delivered;
DROP FUNCTION load, rewrites;
DROP TABLE loaded, loads;
