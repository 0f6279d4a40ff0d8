
-- Citus.  This runs on each worker, once for each shard of a target's state.  It is
-- STABLE so that it runs even if the shard is empty.

CREATE FUNCTION check_committed(schema name, prefix text)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_prepared_xacts) THEN
        RETURN true;
    END IF;
    IF EXISTS (
        SELECT FROM pg_locks l
        JOIN pg_database d ON d.oid = l.database AND d.datname = current_database()
        JOIN pg_class c ON c.oid = l.relation AND starts_with(c.relname, prefix)
        JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = schema
        WHERE l.pid IS NULL AND l.mode <> 'AccessShareLock')
    THEN
        RAISE 'a worker has not finished the last transaction on table "%"', prefix USING
            ERRCODE = 'lock_not_available',
            DETAIL = 'Its commit was cut short, so the versions on this worker may be out of date.',
            HINT = 'Try again after citus.recover_2pc_interval, or call recover_prepared_transactions().';
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION check_committed IS 'internal: fails while a Citus worker has a target''s commit in doubt';
