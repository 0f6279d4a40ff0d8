-- Messages in databases whose encoding is not UTF8.
\set home :DBNAME
CREATE DATABASE regress_latin1 TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C';
CREATE DATABASE regress_ascii TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C';

-- Canal spells each byte as a character.  LATIN1 has no euro sign.
\connect regress_latin1
SET client_encoding = 'UTF8';
CREATE EXTENSION cdc_apply;
CREATE TABLE t (id int PRIMARY KEY, v text, b bytea);
INSERT INTO cdc.messages (format, seq, target, message)
SELECT 'canal', 1, 't', format('{"type":"INSERT","mysqlType":{"b":"blob"},"data":[{%s}]}', fields)
FROM unnest(ARRAY['"id":"1","v":"é\u00e9","b":"é\u00ff"', '"id":"2","v":"\u20ac"']) fields;
SELECT applied FROM cdc.apply();
TABLE t;

-- SQL_ASCII gets UTF8.
\connect regress_ascii
CREATE EXTENSION cdc_apply;
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT cdc.ingest('maxwell', '{"type":"insert","data":{"id":1,"v":"\u20ac"}}', 1, target => 't');
SELECT applied FROM cdc.apply();
SELECT convert_to(v, 'SQL_ASCII') FROM t;

\connect :home
DROP DATABASE regress_latin1;
DROP DATABASE regress_ascii;
