-- Constraints are read across catalog lookups, which debug_discard_caches turns into cache flushes.
CREATE SCHEMA links;
SET search_path = links;
SET client_min_messages = error;

-- A deferred trigger sees an update that changes nothing.
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE seen (id int);
INSERT INTO t VALUES (1, 'same');
CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO links.seen VALUES (NEW.id); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER see AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION see();
INSERT INTO cdc.inbox VALUES ('t', 'a', '1', 'u', '{"id": 1, "v": "same"}');
SELECT applied FROM cdc.apply('t');
TABLE seen;

-- Only the second of two foreign keys cascades, and the row that it took does not return with gaps.
CREATE TABLE child (id int PRIMARY KEY, v text, a int REFERENCES t, b int REFERENCES t ON DELETE CASCADE);
INSERT INTO cdc.inbox VALUES ('child', 'b', '2', 'i', '{"id": 1, "v": "lost", "b": 1}'), ('t', 'd', '4', 'd', '{"id": 1}');
SELECT sum(applied) FROM cdc.apply();
INSERT INTO cdc.inbox VALUES ('child', 'c', '3', 'u', '{"id": 1, "b": null}');
SELECT held FROM cdc.apply('child');
TABLE child;

DROP SCHEMA links CASCADE;
