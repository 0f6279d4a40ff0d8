# Producers, appliers, mergers and ordinary writers at once lose nothing.
#
# Each client notes what it did in the same transaction, so the outcome can be
# computed whichever transactions failed to serialize.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node mismatches writers seed rounds);
use Test::More;

my $clients = 6;
my $transactions = 50 * rounds(2);
my $node = start_node();

# Keys drift upwards with the clock, so that clients keep racing to create the
# same rows.  Versions are unique and out of step with the feed's order.
my $setup = <<"SQL";
DROP SCHEMA IF EXISTS public CASCADE;
CREATE SCHEMA public;
CREATE SEQUENCE clock;
CREATE TABLE feed AS
  SELECT n, 'e' || n AS event_id, n # 21 AS version,
    CASE WHEN n % 7 = 0 THEN 'delete' ELSE 'update' END AS op,
    n / 30 + n % 4 AS id, 'v' || n AS note, n % 11 - 3 AS total
  FROM generate_series(1, 3 * $clients * $transactions + 100) n;
CREATE INDEX ON feed (n);
CREATE VIEW latest_feed AS SELECT n, event_id, version, op, id, note FROM feed;
CREATE VIEW balance_feed AS
  SELECT n, event_id, version, 'update' AS op, id, note, total FROM feed;

CREATE TABLE latest (id int PRIMARY KEY, note text, touched int DEFAULT 0);
CREATE TABLE balance (id int PRIMARY KEY, note text, total bigint DEFAULT 0,
  touched int DEFAULT 0);
SELECT cdc.register('latest');
SELECT cdc.register('balance', sum_columns => 'total');

CREATE TABLE sent (target text, low int, high int);
CREATE TABLE deposits (id int);
CREATE VIEW delivered AS
  SELECT DISTINCT target, feed.* FROM sent JOIN feed ON n BETWEEN low AND high;
SQL

my $window = <<'SQL';
SELECT nextval('clock') AS now \gset
\set low 3 * :now + random(0, 40)
\set high :low + random(0, 15)
\set id :now / 10 + random(0, 5)
SQL

sub sender
{
	my ($target, $statement) = @_;
	return <<"SQL";
BEGIN;
INSERT INTO sent VALUES ('$target', :low, :high);
$statement;
COMMIT;
SQL
}

my %scripts = (
	'apply@3' => 'SELECT * FROM cdc.apply();',
	'apply_some' => 'SELECT * FROM cdc.apply(max_events => 5);',
	'touch' => 'UPDATE latest SET touched = touched + 1 WHERE id = :id;',
	'deposit@3' => <<'SQL');
BEGIN;
INSERT INTO deposits VALUES (:id);
INSERT INTO balance AS b (id, total, touched) VALUES (:id, 1000, 1)
  ON CONFLICT (id) DO UPDATE SET total = b.total + 1000, touched = b.touched + 1;
COMMIT;
SQL

for my $target (qw(latest balance))
{
	$scripts{"stage_$target\@2"} = sender(
		$target, qq{
		INSERT INTO cdc.inbox (target, event_id, version, op, data)
		SELECT '$target', event_id, version, op,
			to_jsonb(f) - ARRAY['n', 'event_id', 'version', 'op']
		FROM ${target}_feed f WHERE n BETWEEN :low AND :high});
	$scripts{"merge_$target"} = sender(
		$target, qq{
		SELECT * FROM cdc.merge('$target', '${target}_feed',
			event_id => 'event_id', op => 'op', ignore_columns => 'n',
			filter => 'n BETWEEN :low AND :high')});
}

# For each check, two queries that must give the same rows.
my %checks = (
	'the newest event of each key stands' => [
		'SELECT id, note FROM latest', q{
		SELECT id, note FROM (
			SELECT DISTINCT ON (id) * FROM delivered WHERE target = 'latest'
			ORDER BY id, version DESC) newest
		WHERE op <> 'delete'}
	],
	'every movement and deposit counts once' => [
		'SELECT id, note, total, touched FROM balance', q{
		SELECT id, (array_agg(note ORDER BY version DESC NULLS LAST))[1],
			sum(total), count(*) - count(version)
		FROM (SELECT id, version, note, total FROM delivered WHERE target = 'balance'
			UNION ALL SELECT id, NULL, NULL, 1000 FROM deposits) changes
		GROUP BY id}
	],
	'every event is settled once' => [
		q{SELECT target::text, event_id, status IN ('applied', 'stale') FROM cdc.events},
		'SELECT target, event_id, true FROM delivered'
	]);

sub race
{
	my ($writer, $isolation) = @_;
	my $name = "$isolation, writer $writer";
	my $prefix = "${writer}_$isolation" =~ tr/ /_/r;
	my @expected = (qr/^number of deadlock failures: 0 /m);

	push @expected, qr/^number of serialization failures: 0 /m
	  if $isolation eq 'read committed';
	local $ENV{PGOPTIONS} = "-c cdc_apply.writer=$writer";
	$node->safe_psql('postgres', $setup);
	{
		local $ENV{PGOPTIONS} =
		  "$ENV{PGOPTIONS} -c default_transaction_isolation=" . ($isolation =~ s/ /\\ /r);

		# Any error but those two aborts a client and fails pgbench.
		$node->pgbench(
			"-n -c $clients -t $transactions --failures-detailed --random-seed=" . seed(),
			0,
			\@expected,
			[],
			$name,
			{ map { ("${prefix}_$_" => $window . $scripts{$_}) } keys %scripts });
	}
	is($node->safe_psql('postgres', 'SELECT count(*) FROM cdc.status WHERE applied > 0'),
		2, "both targets advanced during the race, $name");

	$node->safe_psql('postgres', 'SELECT cdc.apply()');
	is(mismatches($node, @{ $checks{$_} }), '', "$_, $name") for sort keys %checks;
	return;
}

for my $writer (writers())
{
	race($writer, $_) for 'read committed', 'repeatable read';
}

done_testing();
