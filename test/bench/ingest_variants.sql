-- Takes the place of the variants of variants.sql.  Each reads :file by COPY.
--
--   sql_jsonb   stages the messages as jsonb, and applies them with ids, versions and tombstones
--   sql_text    the same, staged as text and parsed as they are read
--   messages    cdc.messages, then cdc.apply()
--
-- The SQL decodes only the newest message of each key.  In its favor it knows one
-- table, does not look for placeholders, and fails on a bad message.
SET search_path = bench;

CREATE TABLE landing_jsonb (format text, message jsonb);
CREATE TABLE landing_text (format text, message text);
CREATE TABLE seen (lsn bigint, id bigint, op "char", PRIMARY KEY (lsn, id, op));
CREATE TABLE positions (id bigint PRIMARY KEY, commit bigint NOT NULL, lsn bigint NOT NULL,
                        deleted boolean NOT NULL);
CREATE TABLE input AS SELECT :'file'::text AS file;

CREATE FUNCTION copy_into(destination text) RETURNS void LANGUAGE plpgsql AS $f$
BEGIN
    EXECUTE format($$COPY %s (format, message) FROM %L (FORMAT csv, DELIMITER E'\x1f', QUOTE E'\x1e')$$,
                   destination, (SELECT file FROM bench.input));
END $f$;

CREATE FUNCTION apply_landing_sql(landing text) RETURNS text LANGUAGE sql SET search_path = bench AS $f$
SELECT format($$
    WITH heads AS (
        SELECT at, (m ->> 'op')::"char" AS op, (m -> 'source' -> 'lsn')::bigint AS lsn,
               split_part(m #>> '{source,sequence}', '"', 2)::bigint AS commit,
               coalesce(m #>> '{after,id}', m #>> '{before,id}')::bigint AS id
        FROM (SELECT ctid AS at, message::jsonb AS m FROM %1$s OFFSET 0) l
    ), fresh AS MATERIALIZED (
        SELECT * FROM (SELECT DISTINCT ON (lsn, id, op) * FROM heads ORDER BY lsn, id, op) h
        WHERE NOT EXISTS (SELECT FROM bench.seen s WHERE (s.lsn, s.id, s.op) = (h.lsn, h.id, h.op))
    ), recorded AS (
        INSERT INTO bench.seen SELECT lsn, id, op FROM fresh
    ), winner AS MATERIALIZED (
        SELECT n.*, p.ctid AS state_at
        FROM (SELECT DISTINCT ON (id) * FROM fresh ORDER BY id, commit DESC, lsn DESC) n
        LEFT JOIN bench.positions p USING (id)
        WHERE p.id IS NULL OR (p.commit, p.lsn) < (n.commit, n.lsn) ORDER BY id
    ), advanced AS (
        UPDATE bench.positions p SET commit = w.commit, lsn = w.lsn, deleted = w.op = 'd'
        FROM winner w WHERE p.ctid = w.state_at
    ), added AS (
        INSERT INTO bench.positions SELECT id, commit, lsn, op = 'd' FROM winner WHERE state_at IS NULL
    ), change AS NOT MATERIALIZED (
        SELECT w.id, w.op, (r -> 'customer_id')::int AS customer_id, r ->> 'status' AS status,
               (r ->> 'amount')::numeric(12,2) AS amount, r ->> 'note' AS note,
               (r ->> 'updated_at')::timestamptz AS updated_at, (r -> 'quantity')::int AS quantity,
               r ->> 'currency' AS currency, (r -> 'is_gift')::boolean AS is_gift,
               date '1970-01-01' + (r -> 'ship_date')::int AS ship_date
        FROM winner w,
             LATERAL (SELECT message::jsonb -> 'after' AS r FROM %1$s WHERE ctid = w.at OFFSET 0) e
    )
    MERGE INTO bench.orders t USING change c ON t.id = c.id
    WHEN MATCHED AND c.op = 'd' THEN DELETE
    WHEN MATCHED THEN UPDATE SET %2$s
    WHEN NOT MATCHED AND c.op <> 'd' THEN INSERT VALUES (c.id, %3$s)$$,
    landing, cols('%1$s = c.%1$s'), cols('c.%s')) $f$;

CREATE OR REPLACE FUNCTION statements(variant text, shape text) RETURNS text[] LANGUAGE sql AS $$
SELECT CASE variant
    WHEN 'messages' THEN ARRAY['SELECT bench.copy_into(''cdc.messages'')', 'SELECT cdc.apply()']
    ELSE ARRAY[format('SELECT bench.copy_into(%L)', landing), bench.apply_landing_sql(landing)] END
FROM replace(variant, 'sql_', 'bench.landing_') AS landing $$;
