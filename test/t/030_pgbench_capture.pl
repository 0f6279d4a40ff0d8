# Real input: the changes that pgbench makes, captured by logical decoding,
# shuffled and repeated, rebuild its tables exactly.
use strict;
use warnings FATAL => 'all';

use Cdc::Capture qw(captured_events);
use Cdc::Delivery qw(step_sql);
use Cdc::Test qw(start_node mismatches writers seed chance);
use List::Util qw(shuffle uniq);
use Test::More;

my @tables = map { "pgbench_$_" } qw(accounts branches history tellers);
my $node = start_node('wal_level = logical');

$node->pgbench('-i -I dtp', 0, [], [], 'pgbench creates its tables');
$node->safe_psql(
	'postgres', q{
		ALTER TABLE pgbench_history ADD hid bigserial PRIMARY KEY;
		SELECT pg_create_logical_replication_slot('capture', 'test_decoding')});
$node->pgbench('-i -I g', 0, [], [], 'pgbench loads them');

# The second run begins by truncating the history that the first one wrote.
my $run = '-c 4 -b tpcb-like@8 --random-seed=' . seed();
$node->pgbench("$run -t 50 -n", 0, [], [], 'pgbench runs');
$node->pgbench(
	"$run -t 400",
	0,
	[],
	[],
	'pgbench runs with deletes and key changes',
	{
		'delete@1' => q{
			\set aid random(1, 100000)
			DELETE FROM pgbench_accounts WHERE aid = :aid;
			DELETE FROM pgbench_history WHERE hid = 200 + :aid % 500;},
		'renumber@1' => q{
			\set aid random(1, 100000)
			UPDATE pgbench_accounts SET aid = -aid WHERE aid = :aid;}
	});

my @events = captured_events($node, 'capture');
$node->safe_psql('postgres', "SELECT pg_drop_replication_slot('capture')");

is_deeply(
	[ sort(uniq(map { $_->{old_key} ? 'key change' : $_->{op} } @events)) ],
	[ qw(DELETE INSERT TRUNCATE UPDATE), 'key change' ],
	'the capture has every kind of change');

my @deliveries = shuffle(@events, grep { chance(0.2) } @events);
my $repeats = @deliveries - @events;
my $calls = '';

$calls .=
  step_sql({ way => 'copy', events => [ splice @deliveries, 0, 10_000 ] }, { way => 'apply' })
  while @deliveries;

for my $writer (writers())
{
	my $schema = "by_$writer";
	my $setup = "CREATE SCHEMA $schema; SET search_path = $schema;";

	$setup .= qq{
		CREATE TABLE $_ (LIKE public.$_ INCLUDING INDEXES);
		SELECT cdc.register('$_', version_type => 'pg_lsn, bigint');} for @tables;
	$node->safe_psql('postgres', "$setup\nSET cdc_apply.writer = $writer;\n$calls");

	is(mismatches($node, "TABLE $schema.$_", "TABLE public.$_"),
		'', "$_ equals its source, writer $writer")
	  for @tables;
	is( $node->safe_psql(
			'postgres', qq{
				SELECT sum(pending), sum(held), sum(applied + stale), sum(duplicates)
				FROM cdc.status WHERE target::text LIKE '$schema.%'}),
		join('|', 0, 0, scalar @events, $repeats),
		"every event counts once, writer $writer");
}

done_testing();
