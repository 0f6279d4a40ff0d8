-- Messages go only where their sender may write, and are seen only by those who may.

-- Held messages without a target are not kept apart by schema.
\set home :DBNAME
CREATE DATABASE regress_ingest TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C';
\connect regress_ingest
CREATE EXTENSION cdc_apply;

CREATE ROLE regress_alice;
CREATE ROLE regress_bob;
CREATE ROLE regress_viewer;
GRANT USAGE ON SCHEMA cdc TO regress_alice, regress_bob, regress_viewer;
CREATE SCHEMA alice AUTHORIZATION regress_alice;
CREATE SCHEMA bob AUTHORIZATION regress_bob;
GRANT USAGE ON SCHEMA alice, bob TO PUBLIC;
\set VERBOSITY terse
\set held 'SELECT target, reason, detail IS NOT NULL AS has_detail, message FROM cdc.held ORDER BY id'

SET ROLE regress_alice;
CREATE TABLE alice.t (id int PRIMARY KEY);
CREATE TABLE alice.secret (id int PRIMARY KEY);
GRANT SELECT ON alice.t TO regress_viewer;
SELECT cdc.register('alice.t'), cdc.register('alice.secret');
SELECT cdc.ingest('ogg', 'broken', target => 'alice.t'), cdc.ingest('ogg', NULL);
SELECT cdc.ingest('wal2json', '{"action":"I","xid":1,"lsn":"0/10","table":"t","columns":[{"name":"id","value":1}]}');

-- Another's namesake makes no second route, and another's commit places no row.
SET ROLE regress_bob;
CREATE TABLE bob.t (id int PRIMARY KEY);
SELECT cdc.register('bob.t');
INSERT INTO cdc.messages (format, message) VALUES
    ('ogg', '{"table":"t","op_type":"I","pos":"1","after":{"id":1}}'),
    ('ogg', '{"table":"secret","op_type":"I","pos":"1","after":{"id":1}}'),
    ('wal2json', '{"action":"C","xid":1,"lsn":"0/20"}');
SELECT cdc.ingest('ogg', 'broken', target => 'alice.t');
SELECT * FROM cdc.apply();
:held;
SELECT sender, kind FROM cdc.skipped;
TABLE cdc.held_messages;
TABLE cdc.notes;

SET ROLE regress_viewer;
:held;
SELECT cdc.retry(), cdc.discard(id => id) FROM cdc.held;

SET ROLE regress_alice;
:held;

-- A superuser's retry routes with the sender's rights, and finds only the sender's commits.
RESET ROLE;
SELECT cdc.retry();
SELECT target, reason, attempts FROM cdc.held ORDER BY id;
GRANT ALL ON alice.secret TO regress_bob;
SELECT cdc.retry('alice.secret');
SELECT * FROM cdc.apply();

SELECT sum(cdc.discard(id => id)) FROM cdc.held;
SET client_min_messages = error;
DROP OWNED BY regress_alice, regress_bob, regress_viewer CASCADE;
DROP ROLE regress_alice, regress_bob, regress_viewer;
\connect :home
DROP DATABASE regress_ingest;
