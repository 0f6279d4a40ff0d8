-- Three targets with bounded sets of keys, their producer, and the samples to take.
CREATE TABLE orders (id int PRIMARY KEY, n bigint, note text);
CREATE TABLE balances (id int PRIMARY KEY, balance bigint NOT NULL DEFAULT 0);
CREATE TABLE prices (id int PRIMARY KEY, n bigint);
SELECT cdc.register('orders', retention => :'retention');
SELECT cdc.register('balances', retention => :'retention', sum_columns => 'balance');
SELECT cdc.register('prices', retention => :'retention', history => 'prices_history');
SELECT cdc.register('probe_1', retention => :'retention');
CREATE SEQUENCE serial;

-- Transaction t sends versions 45t to 45t + 44, with random-looking ids, and five of them twice.
CREATE FUNCTION events_of(t bigint)
RETURNS TABLE (target regclass, event_id text, version bigint, op text, data jsonb)
LANGUAGE sql STABLE AS $$
SELECT CASE WHEN i < 30 THEN 'orders' WHEN i < 40 THEN 'balances' ELSE 'prices' END::regclass,
       md5(n::text)::uuid::text, n, CASE WHEN i = 0 THEN 'delete' ELSE 'update' END,
       CASE WHEN i < 30 THEN jsonb_build_object('id', key % 20000, 'n', n, 'note', md5(i::text || t))
            WHEN i < 40 THEN jsonb_build_object('id', key % 1000, 'balance', 1)
            ELSE jsonb_build_object('id', key % 1000, 'n', n) END
FROM (SELECT generate_series(0, 44) UNION ALL SELECT generate_series(1, 44, 10)) s (i),
     LATERAL (SELECT 45 * t + i AS n) v, LATERAL (SELECT hashint8(n) & 2147483647 AS key) k
$$;

CREATE FUNCTION produce() RETURNS void LANGUAGE sql AS $$
INSERT INTO cdc.inbox SELECT * FROM events_of(nextval('serial'))
$$;

CREATE VIEW mismatches AS
WITH expected AS (
    SELECT DISTINCT ON (target, data->'id') target, op, (data->'id')::int AS id, version AS n
    FROM serial, generate_series(1, last_value) t, events_of(t)
    WHERE target <> 'balances'::regclass
    ORDER BY target, data->'id', version DESC)
SELECT count(*) + (SELECT sum(held) FROM cdc.status)
       + abs((SELECT sum(balance) FROM balances) - (SELECT 10 * last_value FROM serial))
FROM (SELECT * FROM expected WHERE op <> 'delete') e
FULL JOIN (SELECT tableoid::regclass AS target, id, n FROM orders
           UNION ALL SELECT tableoid, id, n FROM prices) a USING (target, id, n)
WHERE e.id IS NULL OR a.id IS NULL;

CREATE TABLE samples (at timestamptz, storage bigint, memory bigint, events bigint);

-- Memory is the private part, of the largest of the extension's processes.
CREATE PROCEDURE sample(duration interval) LANGUAGE plpgsql AS $$
DECLARE
    stop timestamptz := clock_timestamp() + duration;
BEGIN
    WHILE clock_timestamp() < stop LOOP
        INSERT INTO samples
        SELECT clock_timestamp(), storage_bytes,
               (SELECT 1024 * max(substring(pg_read_file(format('/proc/%s/status', pid), 0, 8192, true)
                                            FROM 'RssAnon:\s*(\d+)')::bigint)
                FROM pg_stat_activity WHERE backend_type LIKE 'cdc_apply%'),
               (SELECT sum(applied + stale + duplicates) FROM cdc.status)
        FROM cdc.database_status;
        COMMIT;
        PERFORM pg_sleep(0.5);
    END LOOP;
END $$;
