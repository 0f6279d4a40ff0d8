-- Seeing events.

CREATE FUNCTION events_handler()
RETURNS fdw_handler AS 'MODULE_PATHNAME', 'cdc_events_handler' LANGUAGE C;
CREATE FOREIGN DATA WRAPPER cdc_events HANDLER events_handler;
CREATE SERVER cdc_events FOREIGN DATA WRAPPER cdc_events;
CREATE FOREIGN TABLE events (
    target regclass, event_id text, version text, op text, key jsonb, data jsonb, status text,
    received_at timestamptz, old_key jsonb, version_order bytea)
SERVER cdc_events;
GRANT SELECT ON events TO PUBLIC;
COMMENT ON FUNCTION events_handler IS 'internal: implements cdc.events';
COMMENT ON FOREIGN DATA WRAPPER cdc_events IS 'internal: implements cdc.events';
COMMENT ON SERVER cdc_events IS 'internal: implements cdc.events';
COMMENT ON FOREIGN TABLE events IS 'one row for each distinct event, pending, held or retained';

