-- Writes shape A to :file as Debezium's PostgreSQL connector would send it, ten changes
-- to a transaction.  In the rival's favor decimals are strings, and not base64.
SET timezone = 'UTC';
COPY (
    SELECT 'debezium', format(
        '{"before":%s,"after":%s,"source":{"version":"2.7.3.Final","connector":"postgresql",'
        '"name":"shop","ts_ms":%s,"snapshot":"false","db":"shop","sequence":"[\"%s\",\"%s\"]",'
        '"schema":"public","table":"orders","txId":%s,"lsn":%5$s,"xmin":null},'
        '"op":"%7$s","ts_ms":%8$s,"transaction":null}',
        CASE op WHEN 'd' THEN format('{"id":%s}', e.id) ELSE 'null' END,
        CASE op WHEN 'd' THEN 'null' ELSE row_to_json(image)::text END,
        1700000000000 + version / 10, version / 10 * 2000 - 8, version * 200, version / 10,
        translate(op::text, 'i', 'c'), 1700001000000 + row_number() OVER ())
    FROM bench.ev_a_typed e,
         LATERAL (SELECT e.id, e.customer_id, e.status, e.amount::text AS amount, e.note,
                         to_char(e.updated_at, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS updated_at,
                         e.quantity, e.currency, e.is_gift,
                         e.ship_date - '1970-01-01' AS ship_date) image
) TO :'file' (FORMAT csv, DELIMITER E'\x1f', QUOTE E'\x1e');
