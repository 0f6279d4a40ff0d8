-- What the best SQL must do besides for a target of this :kind.
SET search_path = bench;

ALTER FUNCTION best_sql RENAME TO plain_sql;
SELECT CASE :'kind'
    WHEN 'history' THEN replace(plain_sql('b', 'typed'), 'MERGE INTO', format($$,
        closed AS (UPDATE bench.orders_history h SET valid_to = w.version
                   FROM winner w WHERE h.id = w.id AND h.valid_to IS NULL),
        opened AS (INSERT INTO bench.orders_history SELECT id, %s, version FROM change WHERE op <> 'd')
        MERGE INTO$$, cols('%s')))
    WHEN 'rejects' THEN replace(replace(plain_sql('b', 'typed'), 'batch = $1', 'batch = $1 AND quantity > 0'),
                                'MERGE INTO', $$,
        refused AS (INSERT INTO bench.rejected SELECT * FROM bench.ev_b_typed WHERE batch = $1 AND quantity <= 0)
        MERGE INTO$$)
    ELSE plain_sql('b', 'typed') END AS statement \gset
CREATE FUNCTION best_sql(shape text, payload text) RETURNS text LANGUAGE sql RETURN :'statement';
