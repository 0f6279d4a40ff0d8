-- Comparing with a local source.  test/t/2xx have the foreign ones.
CREATE SCHEMA comparing;
SET search_path = comparing;
SET timezone = 'UTC';
SET datestyle = 'ISO';
CREATE TABLE t (id int PRIMARY KEY, name text, amount numeric(10, 2));
CREATE TABLE s (amount numeric, "ID" bigint, name varchar(20));
INSERT INTO t VALUES (1, 'same', 1), (2, 'changed', 12.5), (3, 'extra', 3), (5, '', NULL);
INSERT INTO s VALUES (1.000, 1, 'same'), (-12.5, 2, 'changed'), (4, 4, 'missing'), (NULL, 5, NULL);
SELECT * FROM cdc.reconcile('t', 's');
SET client_min_messages = warning;

-- Comparing makes no target, and needs no right to write.
SELECT count(*) FROM cdc.targets WHERE target = 't'::regclass;
BEGIN READ ONLY;
SELECT count(*) FROM cdc.reconcile('t', 's');
SELECT count(*) FROM cdc.reconcile('t', 's', repair => true);
ROLLBACK;

SELECT key, kind, source_row FROM cdc.reconcile('t', 's', columns => ' Name ');
SELECT key, kind FROM cdc.reconcile('t', 's', columns => 'id');
SELECT key, kind FROM cdc.reconcile('t', 's', NULL, '', ' ', NULL);

-- A row that is in the filter on one side only is neither missing nor extra.
SELECT key, kind FROM cdc.reconcile('t', 's', filter => 'amount > 0 -- comment');
SELECT key, kind FROM cdc.reconcile('t', 's', filter => 't.amount < 0 OR id = 1');

-- Events that wait.
SELECT cdc.stage('t', 'e1', 1, 'update', '{"id": "2", "amount": -12.5}');
SELECT cdc.stage('t', 'e2', 2, 'update', '{"id": 9}', old_key => '{"id": 3}');
SELECT cdc.stage('t', 'e3', 3, 'update', '{"id": "unreadable"}');
SELECT key, pending FROM cdc.reconcile('t', 's');
SELECT cdc.stage('t', 'e4', 4, 'truncate', NULL);
SELECT bool_and(pending) FROM cdc.reconcile('t', 's');
SELECT cdc.reset('t');

-- Mistakes.
INSERT INTO s VALUES (4, 4, 'missing');
SELECT count(*) FROM cdc.reconcile('t', 's');
CREATE VIEW wider AS SELECT 1 AS id, 'a' AS name, 1 AS amonut;
SELECT count(*) FROM cdc.reconcile('t', 'wider');
SELECT count(*) FROM cdc.reconcile('t', 'wider', columns => 'name');
SELECT count(*) FROM cdc.reconcile('t', 'wider', columns => 'amount');
SELECT count(*) FROM cdc.reconcile('t', 'wider', columns => 'amonut');
CREATE VIEW narrower AS SELECT 1 AS id, 'a' AS name;
SELECT count(*) FROM cdc.reconcile('t', 'narrower');
CREATE VIEW keyless AS SELECT 'a' AS name;
SELECT count(*) FROM cdc.reconcile('t', 'keyless');
CREATE VIEW twice AS SELECT 1 AS id, 2 AS "ID";
SELECT count(*) FROM cdc.reconcile('t', 'twice');
CREATE VIEW wordy AS SELECT 'one' AS id;
SELECT count(*) FROM cdc.reconcile('t', 'wordy', columns => 'id');
SELECT count(*) FROM cdc.reconcile('s', 't');
SELECT count(*) FROM cdc.reconcile('wider', 't');
SELECT count(*) FROM cdc.reconcile('t', 't');
SELECT count(*) FROM cdc.reconcile('t', NULL);
SELECT count(*) FROM cdc.reconcile('t', 0);
SELECT count(*) FROM cdc.reconcile('t', 's', max_repairs => -1);
SELECT count(*) FROM cdc.reconcile('t', 's', filter => 'true) OR (true');
SELECT count(*) FROM cdc.reconcile('t', 's', filter => 'colour = 1');

-- Values of two types.
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TYPE other_mood AS ENUM ('odd', 'high', 'low');
CREATE TYPE pair AS (n numeric, j json);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE FUNCTION differs(source_type text, source text, target_type text, target text)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    result boolean;
BEGIN
    EXECUTE format('CREATE TABLE a (id int, v %s); INSERT INTO a VALUES (1, %L);
                    CREATE TABLE b (id int PRIMARY KEY, v %s); INSERT INTO b VALUES (1, %L)',
                   source_type, source, target_type, target);
    result := EXISTS (SELECT FROM cdc.reconcile('b'::text::regclass, 'a'::text::regclass) WHERE changed_columns = '{v}');
    DROP TABLE a, b;
    RETURN result;
END $$;
SET timezone = 'Asia/Kolkata';
SET datestyle = 'SQL, DMY';
SET extra_float_digits = -10;
SELECT * FROM (VALUES
    (false, 'int', '1', 'bigint', '1'),
    (false, 'numeric', '1.0', 'int', '1'),
    (true, 'numeric', '1.4', 'int', '1'),
    (true, 'bigint', '4294967297', 'int', '1'),
    (true, 'numeric', '1.234', 'numeric(10, 2)', '1.23'),
    (false, 'numeric', 'NaN', 'numeric', 'NaN'),
    (false, 'float8', '0.1', 'numeric', '0.10'),
    (false, 'float4', '0.1', 'float8', '0.1'),
    (false, 'float8', '-0', 'float8', '0'),
    (true, 'float8', '0.1', 'float8', '0.10000000000000002'),
    (true, 'int', '-1', 'positive', '1'),
    (false, 'int', '1', 'boolean', 'true'),
    (false, 'text', ' 12.50', 'numeric', '12.5'),
    (false, 'char(5)', 'a', 'text', 'a'),
    (true, 'varchar', 'a ', 'text', 'a'),
    (true, 'text', 'abcd', 'varchar(3)', 'abc'),
    (false, 'text', 'high', 'mood', 'high'),
    (false, 'other_mood', 'low', 'mood', 'low'),
    (true, 'other_mood', 'odd', 'mood', 'low'),
    (false, 'timestamp', '2024-03-04 12:00', 'timestamptz', '2024-03-04 13:00+01'),
    (false, 'date', '2024-03-04', 'timestamp', '2024-03-04'),
    (true, 'timestamp', '2024-03-04 00:00:01', 'date', '2024-03-04'),
    (false, 'interval', '90 minutes', 'interval', '1:30'),
    (true, 'interval', '1 month', 'interval', '30 days'),
    (false, 'json', '{"b": 1.0,  "a": []}', 'json', '{"a":[],"b":1}'),
    (false, 'json', '{"b": 1, "a": 2}', 'jsonb', '{"a": 2, "b": 1}'),
    (true, 'json', '"\u0000"', 'json', '"a"'),
    (true, 'jsonb', 'null', 'jsonb', NULL),
    (true, 'jsonb', '[]', 'jsonb', '1'),
    (false, 'numeric[]', '{1.0,NULL}', 'numeric[]', '{1.00,NULL}'),
    (false, 'int[]', '{1,2}', 'bigint[]', '{1,2}'),
    (true, 'int[]', '[0:1]={1,2}', 'int[]', '{1,2}'),
    (false, 'pair', '(1.0,"[1,2]")', 'pair', '(1,"[1, 2]")'),
    (false, 'point', '(1, 2)', 'point', '(1.0,2.0)'),
    (true, 'point', '(1,2)', 'point', '(1,2.0000000001)'),
    (true, 'box', '(1,1),(0,0)', 'box', '(2,2),(1,1)'),
    (false, 'text', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 'uuid', 'a0eebc999c0b4ef8bb6d6bb9bd380a11')
) AS cases (expected, source_type, source, target_type, target)
WHERE expected <> differs(source_type, source, target_type, target);
SELECT differs('text', 'many', 'int', '1');
RESET extra_float_digits;
RESET datestyle;

-- Rows are shown as to_jsonb shows them, however many and whatever their columns.
SELECT format('CREATE TABLE wide AS SELECT 1 AS id, %s', string_agg(format('%s AS %I', value, n || type), ', ')) AS sql
FROM generate_series(1, 7) n, (VALUES ('t', $$'odd'::text$$), ('n', '-1.50'), ('bool', 'true'), ('null', 'NULL::int'),
    ('j', $$'{"a": [1, "b"]}'::jsonb$$), ('js', $$'2'::json$$), ('a', 'ARRAY[1.5]'), ('p', $$(1, '[]')::pair$$),
    ('ts', $$'2024-03-04 12:00'::timestamp$$), ('e', $$''::text$$)) v (type, value) \gset
:sql;
CREATE TABLE no_wide (LIKE wide, PRIMARY KEY (id));
SELECT source_row = to_jsonb(wide) AS same, source_row::text = to_jsonb(wide)::text AS same_text,
       source_row->'7j'->'a' AS part
FROM cdc.reconcile('no_wide', 'wide'), wide;

-- Keys of several parts, with nulls, in a partitioned table.
CREATE TABLE parts (region text, "Line" int, note text, UNIQUE NULLS NOT DISTINCT ("Line", region))
PARTITION BY LIST (region);
CREATE TABLE parts_a PARTITION OF parts FOR VALUES IN ('a');
CREATE TABLE parts_rest PARTITION OF parts DEFAULT;
SELECT cdc.register('parts', key => 'region, "Line"');
INSERT INTO parts VALUES ('a', 1, 'x'), ('a', NULL, 'x'), (NULL, NULL, 'x'), ('A', 1, 'x');
CREATE MATERIALIZED VIEW parts_source (region, "Line", note) AS
VALUES ('a', 1, 'x'), ('a', NULL, 'y'), (NULL, NULL, 'y'), ('a ', 1, 'x');
SELECT key, kind FROM cdc.reconcile('parts', 'parts_source', filter => $$note = 'x'$$);

-- A soft-deleted row is no row, on either side.
CREATE TABLE soft (id int PRIMARY KEY, gone boolean);
SELECT cdc.register('soft', soft_delete => 'gone');
INSERT INTO soft VALUES (1, true), (2, true), (3, NULL), (4, false);
CREATE VIEW soft_source (id, gone) AS VALUES (2, false), (3, false), (4, true);
SELECT key, kind FROM cdc.reconcile('soft', 'soft_source');

-- Both sides are read with the caller's rights.
CREATE ROLE regress_comparer;
GRANT USAGE ON SCHEMA cdc, comparing TO regress_comparer;
CREATE TABLE secrets (id int PRIMARY KEY, tenant text, secret text);
INSERT INTO secrets VALUES (1, 'mine', 'a'), (2, 'theirs', 'b');
CREATE VIEW no_secrets AS SELECT * FROM secrets WHERE false;
SET ROLE regress_comparer;
SELECT * FROM cdc.reconcile('secrets', 'no_secrets');
RESET ROLE;
GRANT SELECT ON no_secrets TO regress_comparer;
SET ROLE regress_comparer;
SELECT * FROM cdc.reconcile('secrets', 'no_secrets');
RESET ROLE;
GRANT SELECT (id, tenant), INSERT, UPDATE, DELETE ON secrets TO regress_comparer;
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON secrets USING (tenant = 'mine');
SET ROLE regress_comparer;
SELECT * FROM cdc.reconcile('secrets', 'no_secrets', columns => 'tenant');
SELECT * FROM cdc.reconcile('secrets', 'no_secrets', columns => 'tenant', repair => true);
RESET ROLE;

-- The checks of the table's types run as its owner, and those of the source's not at all.
GRANT CREATE ON SCHEMA comparing TO regress_comparer;
SET ROLE regress_comparer;
CREATE FUNCTION as_owner() RETURNS boolean LANGUAGE sql AS $$ SELECT current_user = 'regress_comparer' $$;
CREATE DOMAIN checked AS int CHECK (as_owner());
CREATE DOMAIN also_checked AS int CHECK (as_owner());
CREATE TABLE theirs (id checked[] PRIMARY KEY, v checked[]);
CREATE TABLE their_source (id text, v also_checked[]);
INSERT INTO theirs VALUES ('{1}', '{1}');
INSERT INTO their_source VALUES ('{1}', '{2}'), ('{2}', '{2}');
RESET ROLE;
SELECT * FROM cdc.reconcile('theirs', 'their_source', repair => true);

DROP OWNED BY regress_comparer;
DROP ROLE regress_comparer;
DROP SCHEMA comparing CASCADE;
