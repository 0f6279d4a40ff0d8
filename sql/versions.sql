-- Every kind of version, typed and as text.
CREATE SCHEMA versions;
SET search_path = versions;
SET timezone = 'Asia/Tokyo';
SET datestyle = 'ISO, DMY';
SET client_min_messages = error;

-- Delivers text versions one call each, and says which came out newest.
CREATE FUNCTION newest(version_type text, VARIADIC versions text[], OUT newest text, OUT held text)
LANGUAGE plpgsql AS $$
DECLARE
    given text;
BEGIN
    CREATE TABLE t (id int PRIMARY KEY, v text);
    PERFORM cdc.register('t', version_type => version_type);
    FOREACH given IN ARRAY versions LOOP
        PERFORM cdc.stage('t'::text::regclass, NULL, given, 'u', jsonb_build_object('id', 1, 'v', given));
        PERFORM cdc.apply('t'::text::regclass);
    END LOOP;
    SELECT v INTO newest FROM t;
    SELECT string_agg(reason || ' ' || (data ->> 'v'), '; ' ORDER BY id) INTO held
    FROM cdc.held WHERE target = 't'::text::regclass;
    PERFORM cdc.discard('t'::text::regclass);
    DROP TABLE t;
END $$;

SELECT name, n.* FROM (VALUES
    ('numbers', NULL, '{10, 9, -11, " 9.5 "}'::text[]),
    ('long numbers', NULL, '{100000000000000000000000000000001, 100000000000000000000000000000000, 7}'),
    ('past bigint', 'bigint', '{9223372036854775808, 9223372036854775807}'),
    ('lsn', NULL, '{10/0, F/FFFFFFFF, 9/A}'),
    ('uuid', NULL, '{f0000000-0000-0000-0000-000000000000, 0F000000-0000-0000-0000-000000000000}'),
    ('times', NULL, '{2024-01-01T03:00:00Z, 2024-01-01 11:00:00+09, 2024-01-01 02:59:59.999999}'),
    ('dates', 'date', '{2024-02-01, 2024-01-02, 03/04/2024, now}'),
    ('text', 'text', '{a, B, 10, 9}'),
    ('parts', 'text, bigint', ARRAY['(bin.2,10)', 'bin.2, 9', '(bin.10,11)', '(bin.3,)', 'bin.3']),
    ('inferred parts', NULL, ARRAY['(1,10)', '(1,9)', '(1,2,3)']),
    ('no guess', NULL, '{abc, 5}'),
    ('mixed kinds', NULL, '{5, 0/10, 2024-01-01, NaN, ""}')
) v (name, type, versions), newest(type, VARIADIC versions) n;

-- Numbers compare as numbers whatever their type; other kinds are never compared with them.
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT cdc.stage('t', 'a', 10::smallint, 'u', '{"id": 1, "v": "10"}'),
       cdc.stage('t', 'b', 9.99, 'u', '{"id": 1, "v": "9.99"}'),
       cdc.stage('t', 'c', 10.5::float8, 'u', '{"id": 1, "v": "10.5"}'),
       cdc.stage('t', 'a', 10.00, 'u', '{"id": 1, "v": "10"}'),
       cdc.stage('t', 'd', date '2024-01-01', 'u', '{"id": 1, "v": "date"}'),
       cdc.stage('t', 'e', ROW(11, 1), 'u', '{"id": 1, "v": "row"}');
SELECT * FROM cdc.apply('t');
TABLE t;
SELECT event_id, reason, detail FROM cdc.held WHERE target = 't'::regclass ORDER BY 1;

-- A held event is recognized however its version is spelled.
SELECT cdc.stage('t', 'f', 12, 'u', '{"id": 1, "w": 1}');
SELECT * FROM cdc.apply('t');
INSERT INTO cdc.inbox VALUES ('t', 'f', '12.0', 'u', '{"id": 1, "w": 1}');
SELECT * FROM cdc.apply('t');
ALTER TABLE t ADD w int;
INSERT INTO cdc.inbox VALUES ('t', 'f', '012', 'u', '{"id": 1, "w": 1}');
SELECT * FROM cdc.apply('t');
TABLE t;

SELECT cdc.register('t', version_type => 'pg_lsn');
SELECT cdc.register('t', version_type => 'point');
SELECT cdc.register('t', version_type => 'int, int, int, int, int, int, int, int, int');

SELECT cdc.discard('t');
DROP SCHEMA versions CASCADE;
