-- The state in which shapes B to E start: a million rows, each with its version
-- and event id on record, in the extension's tables (:cdc) or the rival's.
SET search_path = bench;

\if :cdc
    CREATE TEMP VIEW seed_events AS SELECT *, id AS version, uuid_id(id) AS event_id FROM seed_orders;
    SELECT cdc.merge('orders', 'seed_events', event_id => 'event_id', max_held => 0);
\else
    CALL reset(true);
    TRUNCATE orders_soft;
\endif

-- Every trial copies the database; leave out what these shapes do not read.
DROP TABLE ev_a_typed, ev_a_json;
VACUUM (FREEZE, ANALYZE);
