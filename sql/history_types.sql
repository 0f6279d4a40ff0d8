-- The history when a change of type alters the target's values.
CREATE SCHEMA history_types;
SET search_path = history_types;
SET TimeZone = 'UTC';
SET DateStyle = ISO;
\pset null ~

CREATE TABLE t (id int PRIMARY KEY, price numeric, units int, weight numeric(5, 2), at timestamptz, same int, note text);
SELECT cdc.register('t', history => 'h');
SELECT cdc.stage('t', NULL, 10, 'i',
    '{"id": 1, "price": 12.49, "units": 1, "weight": 1.11, "at": "2024-01-01 10:30", "same": 1}');
SELECT cdc.stage('t', NULL, 20, 'u', '{"id": 1, "price": 12.99, "units": 2, "weight": 1.26, "same": 2}');
SELECT applied FROM cdc.apply('t');

-- Nothing is lost here, so nothing is kept apart, and a late event still finds its place.
ALTER TABLE t ALTER same TYPE numeric(9, 2), ALTER note TYPE varchar(9) USING note;
SELECT cdc.stage('t', NULL, 15, 'u', '{"id": 1, "note": "late"}');
SELECT applied, held FROM cdc.apply('t');
SELECT * FROM h ORDER BY valid_from;

-- A cast that rounds, the same type with other values, a smaller scale, and a time cut off.
ALTER TABLE t ALTER price TYPE bigint USING price * 100, ALTER units TYPE int USING units * 12;
ALTER TABLE t ALTER weight TYPE numeric(5, 1), ALTER at TYPE date;
SELECT price, price_old, units, units_old, weight, weight_old, at, at_old, valid_from FROM h ORDER BY valid_from;

-- The next row carries the target's values on.  An event from before the change can no longer be placed.
SELECT cdc.stage('t', NULL, 30, 'u', '{"id": 1, "note": "next"}'), cdc.stage('t', NULL, 12, 'u', '{"id": 1, "note": "early"}');
SET client_min_messages = error;
SELECT applied, held FROM cdc.apply('t');
SELECT reason FROM cdc.held WHERE target = 't'::regclass;
SELECT price, price_old, units, units_old, weight, note, valid_from FROM h ORDER BY valid_from;
SELECT price, units, weight, note FROM t;
SELECT cdc.discard('t');
DROP SCHEMA history_types CASCADE;
