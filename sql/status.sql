-- Every held message is counted, in cdc.status or in cdc.database_status.
\set home :DBNAME
CREATE DATABASE regress_status TEMPLATE template0;
\connect regress_status
CREATE EXTENSION cdc_apply;
SET client_min_messages = error;
CREATE ROLE regress_sender;
CREATE ROLE regress_stranger;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA cdc TO PUBLIC;
CREATE TABLE unused (id int PRIMARY KEY);
CREATE TABLE used (id int PRIMARY KEY);
ALTER TABLE unused OWNER TO regress_sender;
ALTER TABLE used OWNER TO regress_sender;
\set status 'SELECT target, pending, held, applied FROM cdc.status'
\set without_target 'SELECT held_without_target FROM cdc.database_status'

SET ROLE regress_sender;
INSERT INTO cdc.messages (format, message, seq, target) VALUES
    ('maxwell', '{"type":"insert","table":"nowhere","data":{"id":1}}', 1, NULL),
    ('maxwell', 'broken', 2, NULL),
    ('maxwell', 'broken', 3, 'unused'),
    ('maxwell', 'broken', 4, 'unused'),
    ('maxwell', 'broken', 5, 'used'),
    ('maxwell', '{"type":"insert","data":{"id":1}}', 6, 'used');
:status;
:without_target;

SET ROLE regress_monitor;
:status;
:without_target;

SET ROLE regress_stranger;
:status;
:without_target;

-- The messages and the event of dropped tables.
SET ROLE regress_sender;
DROP TABLE unused, used;
:status;
:without_target;

\connect :home
DROP DATABASE regress_status;
DROP ROLE regress_sender, regress_stranger, regress_monitor;
