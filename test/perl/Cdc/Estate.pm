# A database with some of everything that the extension keeps, and the checks that a
# restored, upgraded or promoted one has lost none of it.
package Cdc::Estate;

use strict;
use warnings FATAL => 'all';

use Cdc::Worker qw(becomes await);
use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(build_estate inventory carries_on_ok);

# The names need quoting, and the dropped column renumbers the others in a restore.
my $ESTATE = <<'SQL';
CREATE ROLE "Shop Keeper";
GRANT USAGE ON SCHEMA cdc TO "Shop Keeper";
CREATE SCHEMA "Shop" AUTHORIZATION "Shop Keeper";
SET ROLE "Shop Keeper";
SET search_path = "Shop";
CREATE TYPE size AS ENUM ('small', 'large');
CREATE TABLE "Orders" (gone int, id int PRIMARY KEY, status text, size size, n int);
CREATE TABLE lines (id int PRIMARY KEY, "order" int REFERENCES "Orders") PARTITION BY HASH (id);
CREATE TABLE lines_all PARTITION OF lines FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE balances (id int PRIMARY KEY, balance numeric DEFAULT 0);
CREATE TABLE landing (id int, balance numeric, n int);
CREATE TABLE resting (id int PRIMARY KEY);
CREATE TABLE dropped (id int PRIMARY KEY);
CREATE TABLE unused (id int PRIMARY KEY);
SELECT cdc.register('"Orders"', history => 'orders_history', version_type => 'pg_lsn');
SELECT cdc.register('balances', sum_columns => 'balance', retention => '30 days');
SELECT cdc.register('resting'), cdc.pause('resting');
SELECT cdc.schedule_merge('balances', 'landing', '100 ms', version => 'n', event_id => 'n');
INSERT INTO landing VALUES (1, 100, 1);
INSERT INTO cdc.inbox VALUES
  ('"Orders"', 'o1', '0/10', 'insert', '{"id": 1, "status": "new", "size": "small"}'),
  ('"Orders"', 'o3', '0/30', 'update', '{"id": 1, "status": "paid"}'),
  ('"Orders"', 'o4', '0/40', 'delete', '{"id": 2}'),
  ('"Orders"', 'bad', '0/50', 'insert', '{"id": 3, "n": "three"}'),
  ('lines', 'waiting', '1', 'insert', '{"id": 1, "order": 4}');
SQL

# A target stays paused, so its events are still pending wherever they go.
my $PENDING = <<'SQL';
SET ROLE "Shop Keeper";
SET search_path = "Shop";
ALTER TABLE "Orders" DROP gone;
SELECT cdc.apply();
SELECT cdc.pause('dropped'), cdc.pause('unused');
BEGIN;
INSERT INTO cdc.inbox VALUES
  ('resting', 'r', '1', 'insert', '{"id": 1}'),
  ('unused', 'u', '1', 'insert', '{"id": 1}'),
  ('dropped', 'orphan', '1', 'insert', '{"id": 1}');
COMMIT;
DROP TABLE dropped;
SQL

sub build_estate
{
	my ($node) = @_;

	$node->safe_psql('postgres', $ESTATE);
	await($node, 'SELECT sum(applied) = 4 AND sum(held) = 2 FROM cdc.status');
	$node->safe_psql('postgres', $PENDING);
	return;
}

# All that users can see, as text.
sub inventory
{
	my ($node, $database) = @_;
	return $node->safe_psql(
		$database // 'postgres',
		join '',
		map { "SELECT r::text FROM ($_) r ORDER BY r::text COLLATE \"C\";" } (
			(map { qq{TABLE "Shop".$_} } qw("Orders" orders_history lines balances resting)),
			'TABLE cdc.targets',
			'TABLE cdc.events',
			'TABLE cdc.held',
			'SELECT target, pending, held, applied, stale, duplicates FROM cdc.status',
			'SELECT target, kind, source, every, owner, arguments FROM cdc.schedules'));
}

# Delivers events whose outcome depends on what is remembered, for the worker to apply.
sub carries_on_ok
{
	my ($node, $database, $label) = @_;
	my $path = 'SET search_path = "Shop";';
	my $check = sub {
		my ($query, $expected, $name) = @_;
		return is($node->safe_psql($database, $path . $query), $expected, "$label: $name");
	};

	$node->safe_psql($database, <<"SQL");
SET ROLE "Shop Keeper"; $path
CREATE TABLE newcomer (id int PRIMARY KEY);
SELECT cdc.resume('resting'), cdc.resume('unused');
INSERT INTO landing VALUES (1, 100, 1), (1, 5, 2);
INSERT INTO cdc.inbox VALUES
  ('"Orders"', 'o2', '0/20', 'update', '{"id": 1, "status": "late", "size": "large"}'),
  ('"Orders"', 'ghost', '0/35', 'insert', '{"id": 2}'),
  ('"Orders"', 'parent', '0/60', 'insert', '{"id": 4}'),
  ('"Orders"', 'worse', '0/70', 'insert', '{"id": 5, "n": "five"}'),
  ('newcomer', 'o1', '1', 'insert', '{"id": 1}');
SQL
	becomes($node, "$path SELECT sum(pending) + (SELECT count(*) FROM landing) FROM cdc.status",
		0, "$label: the worker carries on", $database);
	$check->('TABLE balances', '1|105', 'the schedule runs, and ids are remembered');
	$check->(
		'SELECT id, status, size FROM "Orders" ORDER BY 1',
		"1|paid|large\n4||",
		'as are tombstones and the version of each column');
	$check->(
		'SELECT valid_from, status, size FROM orders_history WHERE id = 1 ORDER BY 1',
		"0/10|new|small\n0/20|late|large\n0/30|paid|large",
		'a late event is spliced into the history');
	$check->(
		'TABLE resting; TABLE unused; TABLE newcomer',
		"1\n1\n1",
		'pending events are applied, and a new target starts afresh');
	$check->(
		'SET ROLE "Shop Keeper"; TABLE lines; SELECT event_id FROM cdc.held ORDER BY 1',
		"1|4\nbad\norphan\nworse",
		'an event held for its parent is released, and the others stay');
	like(
		($node->psql($database, 'TRUNCATE "Shop".balances'))[2],
		qr/cdc_apply target/,
		"$label: TRUNCATE is still refused");
	return;
}

1;
