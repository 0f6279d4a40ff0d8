-- ON DELETE CASCADE between targets knows nothing of versions.
CREATE SCHEMA falls;
SET search_path = falls;
SET client_min_messages = error;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE, note text);
CREATE TABLE grandchild (id int PRIMARY KEY, child int REFERENCES child ON DELETE CASCADE);
CREATE PROCEDURE stage(target regclass, version int, op text, data jsonb) LANGUAGE sql AS $$
SELECT cdc.stage(target, version::text, version, op, data) $$;
CREATE PROCEDURE put(target regclass, version int, op text, data jsonb) LANGUAGE sql AS $$
SELECT cdc.stage(target, version::text, version, op, data);
SELECT count(*) FROM cdc.apply() $$;
CREATE VIEW everything AS
SELECT (SELECT array_agg(id ORDER BY id) FROM parent) AS parents,
       (SELECT array_agg(c ORDER BY id) FROM child c) AS children,
       (SELECT array_agg(g ORDER BY id) FROM grandchild g) AS grandchildren,
       (SELECT array_agg(event_id ORDER BY id) FROM cdc.held WHERE target::text ~ 'parent|child') AS held;

-- In order it cascades, also when the parent returns in the same call.
CALL put('parent', 1, 'i', '{"id": 1}');
CALL put('child', 2, 'i', '{"id": 1, "parent": 1}');
CALL put('grandchild', 3, 'i', '{"id": 1, "child": 1}');
CALL stage('parent', 4, 'd', '{"id": 1}');
CALL put('parent', 5, 'i', '{"id": 1}');
TABLE everything;

-- A late delete waits rather than take a newer row, here until its key is inserted again.
CALL put('child', 8, 'i', '{"id": 1, "parent": 1, "note": "kept"}');
CALL put('parent', 6, 'd', '{"id": 1}');
SELECT reason, detail FROM cdc.held WHERE target = 'parent'::regclass;
CALL put('parent', 7, 'i', '{"id": 1}');
TABLE everything;

-- The same for a row two steps away, until it has moved.
CALL put('parent', 9, 'i', '{"id": 2}');
CALL put('child', 10, 'i', '{"id": 2, "parent": 2}');
CALL put('grandchild', 11, 'i', '{"id": 1, "child": 2}');
CALL put('grandchild', 14, 'u', '{"id": 1}');
CALL put('parent', 13, 'd', '{"id": 2}');
TABLE everything;
CALL put('grandchild', 12, 'u', '{"id": 1, "child": 1}');
TABLE everything;

-- A row that had moved away in time, as we learn too late, does not return with gaps.
CALL put('parent', 15, 'i', '{"id": 3}');
CALL put('parent', 17, 'd', '{"id": 1}');
CALL put('child', 16, 'u', '{"id": 1, "parent": 3}');
SELECT reason, detail FROM cdc.held WHERE target = 'child'::regclass;
CALL put('child', 18, 'u', '{"id": 1, "parent": 3, "note": "again"}');
TABLE everything;

-- A reset must not empty another target behind its back.
SELECT cdc.reset('parent');
SELECT cdc.reset('child'), cdc.reset('parent');
TABLE everything;

DROP SCHEMA falls CASCADE;
