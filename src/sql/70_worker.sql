
-- The background worker.

-- Target "-" is the database; src/worker/pause.c tells a copy by its rows.
CREATE TABLE pauses (
    target   regclass NOT NULL,
    database oid NOT NULL,
    paused   boolean NOT NULL
);
ALTER TABLE pauses REPLICA IDENTITY FULL;
CREATE INDEX pauses_target ON pauses (target);
INSERT INTO pauses SELECT 0, oid, false FROM pg_database WHERE datname = current_database();
SELECT pg_extension_config_dump('pauses', 'WHERE target = 0 OR paused');
COMMENT ON TABLE pauses IS 'internal: what the worker must leave alone';

CREATE TABLE tasks (
    kind        text COLLATE "C" NOT NULL,
    target      regclass NOT NULL,
    source      text COLLATE "C" NOT NULL,
    every       interval,               -- null unless it is a schedule, as are the next three
    owner       role_ref,
    search_path text,
    arguments   jsonb,
    next_run_at timestamptz,
    last_run_at timestamptz,
    last_result jsonb,
    failures    integer NOT NULL,
    error       text,
    error_at    timestamptz,
    PRIMARY KEY (target, kind, source)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
CREATE INDEX tasks_kind ON tasks (kind);
SELECT pg_extension_config_dump('tasks', 'WHERE every IS NOT NULL');
COMMENT ON TABLE tasks IS 'internal: schedules, and how background work last went';

CREATE FUNCTION note_restore()
RETURNS trigger AS 'MODULE_PATHNAME', 'cdc_note_restore' LANGUAGE C;
REVOKE ALL ON FUNCTION note_restore FROM PUBLIC;
COMMENT ON FUNCTION note_restore IS 'internal: pauses a database that is being restored';

CREATE TRIGGER note_restore BEFORE INSERT ON registry EXECUTE FUNCTION note_restore();
CREATE TRIGGER note_restore BEFORE INSERT ON log EXECUTE FUNCTION note_restore();
CREATE TRIGGER note_restore BEFORE INSERT ON holds EXECUTE FUNCTION note_restore();
CREATE TRIGGER note_restore BEFORE INSERT ON tasks EXECUTE FUNCTION note_restore();
ALTER TABLE registry ENABLE ALWAYS TRIGGER note_restore;
ALTER TABLE log ENABLE ALWAYS TRIGGER note_restore;
ALTER TABLE holds ENABLE ALWAYS TRIGGER note_restore;
ALTER TABLE tasks ENABLE ALWAYS TRIGGER note_restore;

CREATE FUNCTION pause(target regclass = NULL)
RETURNS void AS 'MODULE_PATHNAME', 'cdc_pause' LANGUAGE C;
COMMENT ON FUNCTION pause IS 'keep the worker from one target, or from all';

CREATE FUNCTION resume(target regclass = NULL)
RETURNS void AS 'MODULE_PATHNAME', 'cdc_resume' LANGUAGE C;
COMMENT ON FUNCTION resume IS 'let the worker carry on, and try at once what has failed';

CREATE FUNCTION schedule_merge(
    target         regclass,
    source         regclass,
    every          interval,
    version        text = 'version',
    event_id       text = NULL,
    op             text = NULL,
    deleted        text = NULL,
    ignore_columns text = NULL,
    filter         text = NULL,
    consume        boolean = true,
    max_held       bigint = NULL)
RETURNS void AS 'MODULE_PATHNAME', 'cdc_schedule_merge' LANGUAGE C;
COMMENT ON FUNCTION schedule_merge IS 'have the worker merge and consume a source at intervals';

CREATE FUNCTION unschedule(target regclass, source regclass = NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_unschedule' LANGUAGE C;
COMMENT ON FUNCTION unschedule(regclass, regclass) IS 'remove a target''s schedules';

CREATE FUNCTION unschedule(target regclass, source text)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_unschedule' LANGUAGE C;
COMMENT ON FUNCTION unschedule(regclass, text) IS 'the same, for a source that may be gone';

-- Arguments and errors can quote what only the schedule's creator may read.
CREATE VIEW schedules WITH (security_barrier) AS
SELECT target, kind, source, every, owner::oid::regrole AS owner,
       CASE WHEN pg_has_role(coalesce(owner::oid, 0), 'USAGE') THEN arguments END AS arguments,
       next_run_at, last_run_at, last_result, failures,
       CASE WHEN pg_has_role(coalesce(owner::oid, 0), 'USAGE') THEN error END AS last_error,
       error_at AS last_error_at
FROM tasks
WHERE every IS NOT NULL AND may_read(target);
GRANT SELECT ON schedules TO PUBLIC;
COMMENT ON VIEW schedules IS 'what the worker repeats, and how it last went';
