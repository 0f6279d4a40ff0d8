-- What the worker's benchmarks share: timing an event from its commit until it is visible.
CREATE TABLE latencies (label text, at timestamptz, ms float8);

-- Sends one event at a time, each to one of the tables probe_1 to probe_N.
CREATE PROCEDURE probe(label text, tables int, duration interval, pause interval)
LANGUAGE plpgsql AS $$
DECLARE
    stop      timestamptz := clock_timestamp() + duration;
    target    regclass;
    sent      bigint;
    seen      bigint;
    committed timestamptz;
BEGIN
    WHILE clock_timestamp() < stop LOOP
        PERFORM pg_sleep_for(pause * 2 * random());
        target := 'probe_' || 1 + floor(random() * tables);
        sent := pg_current_xact_id()::text;
        PERFORM cdc.stage(target, sent::text, sent, 'update', jsonb_build_object('id', 1, 'n', sent));
        COMMIT;
        committed := clock_timestamp();
        LOOP
            EXECUTE format('SELECT n FROM %s', target) INTO seen;
            EXIT WHEN seen = sent;
            COMMIT;
            PERFORM pg_sleep(0.001);
        END LOOP;
        INSERT INTO latencies
        VALUES (label, committed, 1000 * extract(epoch FROM clock_timestamp() - committed));
        COMMIT;
    END LOOP;
END $$;

SELECT format($$CREATE TABLE %1$s (id int PRIMARY KEY, n bigint);
                SELECT cdc.stage(%1$L, '0', 0, 'insert', '{"id": 1}')$$, 'probe_' || n)
FROM generate_series(1, :probes) n \gexec

-- Waits until nothing is pending.
CREATE PROCEDURE await_worker() LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM cdc.status WHERE lag > '0') LOOP
        COMMIT;
        PERFORM pg_sleep(0.05);
    END LOOP;
END $$;
CALL await_worker();

-- The CPU time is that of whoever applies: this backend while the workers are paused.
CREATE FUNCTION clocks(paused boolean, OUT wall numeric, OUT cpu numeric) LANGUAGE sql AS $$
SELECT extract(epoch FROM clock_timestamp()),
       coalesce(sum(split_part(pg_read_file(format('/proc/%s/schedstat', pid), 0, 8192, true),
                               ' ', 1)::numeric) / 1e9, 0)
FROM pg_stat_activity
WHERE CASE WHEN paused THEN pid = pg_backend_pid()
           ELSE backend_type = 'cdc_apply worker' AND datname = current_database() END $$;
