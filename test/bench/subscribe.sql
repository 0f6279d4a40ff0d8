-- Prepares a database to follow the source by :variant.
CREATE SCHEMA bench;
CREATE EXTENSION dblink SCHEMA bench;
SELECT format('host=%s port=5433 dbname=postgres user=postgres', :'host') AS dsn \gset

CREATE TABLE bench.source AS SELECT :'dsn' AS dsn;
CREATE TABLE bench.commands (variant text, label text, sql text, is_done text);
INSERT INTO bench.commands VALUES
    ('native', 'copy', format('CREATE SUBSCRIPTION s CONNECTION %L PUBLICATION everything', :'dsn'),
     $$SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel$$),
    ('native', 'pause', 'ALTER SUBSCRIPTION s DISABLE', NULL),
    ('native', 'backlog', 'ALTER SUBSCRIPTION s ENABLE', NULL),
    ('native', 'drop', 'DROP SUBSCRIPTION s', NULL),
    ('pglogical', 'copy', format($$SELECT pglogical.create_subscription('s', %L)$$, :'dsn'),
     $$SELECT bool_and(sync_status = 'r') FROM pglogical.local_sync_status WHERE sync_relname IS NULL$$),
    ('pglogical', 'pause', $$SELECT pglogical.alter_subscription_disable('s', true)$$, NULL),
    ('pglogical', 'backlog', $$SELECT pglogical.alter_subscription_enable('s', true)$$, NULL),
    ('pglogical', 'drop', $$SELECT pglogical.drop_subscription('s')$$, NULL),
    ('cdc', 'copy', $$SELECT cdc.subscribe('s', 'source', schema => 'public')$$,
     $$SELECT bool_and(state = 'streaming') FROM cdc.subscription_tables$$),
    ('cdc', 'pause', $$SELECT cdc.alter_subscription('s', paused => true)$$, NULL),
    ('cdc', 'backlog', $$SELECT cdc.alter_subscription('s', paused => false)$$, NULL),
    ('cdc', 'drop', $$SELECT cdc.unsubscribe('s')$$, NULL);

SELECT :'variant' = 'cdc' AS is_cdc, :'variant' = 'pglogical' AS is_pglogical \gset
\if :is_cdc
CREATE EXTENSION cdc_apply;
CREATE EXTENSION postgres_fdw;
CREATE SERVER source FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'host', port '5433', dbname 'postgres');
CREATE USER MAPPING FOR postgres SERVER source;
\elif :is_pglogical
CREATE EXTENSION pglogical;
SELECT pglogical.create_node('target', format('host=%s port=5432 dbname=pglogical user=postgres', :'host'));
\endif

-- Of all the server's processes, living or ended, but for this one.
CREATE FUNCTION bench.cpu_seconds() RETURNS numeric LANGUAGE sql AS $$
SELECT sum(field[12]::bigint + field[13]::bigint + field[14]::bigint + field[15]::bigint) * 0.01
FROM (SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()
      UNION SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int) processes,
     string_to_array(split_part(pg_read_file('/proc/' || pid || '/stat', 0, 4096, true), ') ', -1), ' ') AS field $$;

CREATE PROCEDURE bench.await(query text, pause float8) LANGUAGE plpgsql AS $$
DECLARE
    is_done boolean;
    deadline timestamptz := clock_timestamp() + '5 minutes';
BEGIN
    LOOP
        EXECUTE query INTO is_done;
        EXIT WHEN is_done;
        IF clock_timestamp() > deadline THEN
            RAISE 'gave up waiting for: %', query;
        END IF;
        PERFORM pg_sleep(pause);
        COMMIT;
    END LOOP;
END $$;

-- The median time in milliseconds from a commit at the source until it can be read here.
CREATE PROCEDURE bench.latency(INOUT median float8) LANGUAGE plpgsql AS $$
DECLARE
    times float8[];
    mark int;
    began timestamptz;
BEGIN
    PERFORM bench.dblink_connect(dsn) FROM bench.source;
    PERFORM bench.dblink_exec('SET synchronous_commit = on');
    FOR i IN 1..300 LOOP
        SELECT * INTO mark FROM bench.dblink('INSERT INTO marks SELECT max(id) + 1 FROM marks RETURNING id') AS made (id int);
        began := clock_timestamp();
        CALL bench.await('SELECT true FROM marks WHERE id = ' || mark, 0.0001);
        times := times || extract(epoch FROM clock_timestamp() - began)::float8 * 1000;
        PERFORM pg_sleep(0.01);
    END LOOP;
    SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY t) INTO median FROM unnest(times) t;
END $$;
