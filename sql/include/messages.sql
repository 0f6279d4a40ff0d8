\set ECHO none
-- Settings and helpers for the scripts that send connector messages, made in the current schema.
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET DateStyle = ISO;
\pset format unaligned
\pset tuples_only on
SELECT count(cdc.discard(id => id)) AS left_by_other_scripts FROM cdc.held \gset

-- A message of Debezium's MySQL connector.
CREATE FUNCTION change(op text, data jsonb, pos int, db text = 'shop', tbl text = 't', minute int = 0, file int = 1)
RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('op', op, CASE op WHEN 'd' THEN 'before' ELSE 'after' END, data, 'source',
        jsonb_build_object('connector', 'mysql', 'db', db, 'table', tbl, 'file', 'bin.' || file, 'pos', pos,
                           'row', 0, 'ts_ms', 1704067200000 + minute * 60000::bigint)) $$;

-- Applies, and shows the table's rows and the reasons for anything held.
CREATE FUNCTION applied(target regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    rows text;
BEGIN
    PERFORM cdc.apply();
    EXECUTE format('SELECT string_agg(r::text, '' '' ORDER BY r::text) FROM %s r', target) INTO rows;
    RETURN concat_ws(' held: ', coalesce(rows, 'empty'), (SELECT string_agg(reason, ' ' ORDER BY id) FROM cdc.held));
END $$;
\set ECHO all
