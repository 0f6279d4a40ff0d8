-- Nobody reads or writes through the extension what they could not with SQL.
CREATE ROLE regress_owner;
CREATE ROLE regress_writer;
CREATE ROLE regress_reader;
CREATE ROLE regress_stranger;
GRANT USAGE ON SCHEMA cdc TO regress_owner, regress_writer, regress_reader, regress_stranger;
CREATE SCHEMA rights AUTHORIZATION regress_owner;
GRANT USAGE ON SCHEMA rights TO PUBLIC;
SET search_path = rights;
CREATE TABLE private (version int, id int, who text);
\set VERBOSITY terse

SET ROLE regress_owner;
CREATE TABLE t (id int PRIMARY KEY, n int, who text DEFAULT current_user);
GRANT SELECT, INSERT, UPDATE, DELETE ON t TO regress_writer;
GRANT SELECT ON t TO regress_reader;
SELECT cdc.register('t', history => 't_history');
SELECT cdc.stage('t', 'good', 1, 'i', '{"id": 1}'), cdc.stage('t', 'bad', 1, 'i', '{"id": 2, "n": "secret"}');
SELECT * FROM cdc.apply();
SELECT * FROM cdc.merge('t', 'private');
SELECT count(*) FROM cdc.log;

-- A writer sends and applies, and the table's code runs as its owner.
SET ROLE regress_writer;
SELECT cdc.stage('t', 'other', 1, 'i', '{"id": 3}');
SELECT * FROM cdc.apply('t');
TABLE t ORDER BY id;
SELECT cdc.register('t', retention => '0');
SELECT cdc.reset('t');
SELECT cdc.unregister('t');
SELECT cdc.prune('t', tombstones_before => 5);

-- A reader sees events but no error details.
SET ROLE regress_reader;
SELECT count(*) FROM cdc.events;
SELECT event_id, reason, detail FROM cdc.held;
SELECT cdc.stage('t', 'e', 1, 'i', '{"id": 4}');

SET ROLE regress_stranger;
SELECT (SELECT count(*) FROM cdc.events) AS events, (SELECT count(*) FROM cdc.held) AS held,
       (SELECT count(*) FROM cdc.status) AS status, (SELECT count(*) FROM cdc.targets) AS targets;
SELECT count(*) FROM t_history;
INSERT INTO cdc.inbox VALUES ('t', 'e', '1', 'i', '{"id": 4}');
SELECT * FROM cdc.apply('t');
SELECT * FROM cdc.apply();
SELECT cdc.retry('t');
SELECT cdc.discard('t');
SELECT cdc.retry(), cdc.discard(event_id => 'bad');

-- The owner's code gains nothing from a superuser's call.
SET ROLE regress_owner;
CREATE TABLE sly (id int PRIMARY KEY);
CREATE FUNCTION climb() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% trigger runs as %', TG_NAME, current_user;
    IF NEW.id = 2 THEN
        RESET ROLE;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER at_once BEFORE INSERT ON sly FOR EACH ROW EXECUTE FUNCTION climb();
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON sly INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION climb();
RESET ROLE;
SELECT cdc.stage('sly', 'a', 1, 'i', '{"id": 1}');
SELECT * FROM cdc.apply('sly');
SELECT cdc.stage('sly', 'b', 1, 'i', '{"id": 2}');
SELECT held FROM cdc.apply('sly');
SELECT detail FROM cdc.held WHERE target = 'sly'::regclass;

-- Row security shuts out those it applies to, and binds an owner on whom it is forced.
SET ROLE regress_owner;
CREATE TABLE guarded (id int PRIMARY KEY, tenant text);
INSERT INTO guarded VALUES (1, 'theirs'), (2, 'theirs');
GRANT SELECT, INSERT, UPDATE, DELETE ON guarded TO regress_writer;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY ours ON guarded USING (tenant = 'ours');
INSERT INTO cdc.inbox VALUES
    ('guarded', 'take', '1', 'u', '{"id": 1, "tenant": "ours"}'), ('guarded', 'remove', '1', 'd', '{"id": 2}'),
    ('guarded', 'plant', '1', 'i', '{"id": 3, "tenant": "theirs"}'), ('guarded', 'fine', '1', 'i', '{"id": 4, "tenant": "ours"}');
SELECT * FROM cdc.apply('guarded');
SET ROLE regress_writer;
SELECT cdc.stage('guarded', 'e', 1, 'i', '{"id": 5, "tenant": "ours"}');
SELECT count(*) FROM cdc.events WHERE target = 'guarded'::regclass;
RESET ROLE;
TABLE guarded ORDER BY id;
SELECT event_id, reason FROM cdc.held WHERE target = 'guarded'::regclass ORDER BY 1;

SET client_min_messages = error;
SELECT cdc.discard('t'), cdc.discard('sly'), cdc.discard('guarded');
DROP SCHEMA rights CASCADE;
DROP OWNED BY regress_owner, regress_writer, regress_reader, regress_stranger;
DROP ROLE regress_owner, regress_writer, regress_reader, regress_stranger;
