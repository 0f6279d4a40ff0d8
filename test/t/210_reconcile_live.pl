# Repair while the source changes and its events are delayed, reordered and lost.
#
# Every change of a row raises its "version", so an old value over a newer one
# shows.
use strict;
use warnings FATAL => 'all';

use Cdc::Source qw(start_source import_tables reconcile);
use Cdc::Test qw(start_node mismatches rounds pick chance between);
use Cdc::Worker qw(await);
use IPC::Run;
use List::Util qw(shuffle);
use Test::More;

my $KEYS = 12;

my $node = start_node();
my $source = start_source($node);

# A reader of the view takes its snapshot, and then waits while the gate is closed.
$source->safe_psql('postgres', <<'SQL');
CREATE TABLE t (id int PRIMARY KEY, version int, note text);
CREATE VIEW gated AS SELECT * FROM t WHERE (SELECT pg_advisory_xact_lock_shared(1) IS NOT NULL);
SQL
import_tables($node, qw(t gated));
$node->safe_psql('postgres', <<'SQL');
CREATE TABLE t (id int PRIMARY KEY, version int, note text);
CREATE TABLE delivered (id int, version int);
SELECT cdc.register('t', history => 't_history');

-- The target must be at least as new as each key's newest applied event.
CREATE TABLE changes (id int, version int, deleted boolean);
CREATE VIEW behind AS
SELECT * FROM (SELECT id, max(version) AS newest FROM delivered GROUP BY id) d LEFT JOIN t USING (id)
WHERE t.version < newest
   OR t.version IS NULL AND NOT EXISTS (SELECT FROM changes c WHERE c.id = d.id AND deleted AND version >= newest);
SQL

my ($version, %exists, @in_flight, %seen) = (0);

# Returns SQL that notes the changes in the target's database.
sub change_source
{
	my ($there, $here) = ('', '');

	for (1 .. between(1, 6))
	{
		my $id = between(1, $KEYS);
		my $deleted = $exists{$id} && chance(0.3) ? 'true' : 'false';
		my $op = $deleted eq 'true' ? 'delete' : $exists{$id} ? 'update' : 'insert';

		$version++;
		$exists{$id} = $op ne 'delete';
		$there .= "DELETE FROM t WHERE id = $id;";
		$there .= "INSERT INTO t VALUES ($id, $version, 'n$version');" if $exists{$id};
		$here .= "INSERT INTO changes VALUES ($id, $version, $deleted);";
		next if chance(0.3);
		push @in_flight, <<"SQL";
SELECT cdc.stage('t', 'e$version', $version, '$op', '{"id": $id, "version": $version, "note": "n$version"}');
INSERT INTO delivered VALUES ($id, $version);
SQL
	}
	$source->safe_psql('postgres', "BEGIN; $there COMMIT");
	return $here;
}

sub deliver
{
	my ($share) = @_;

	@in_flight = shuffle @in_flight;
	return join '', splice @in_flight, 0, $share * @in_flight;
}

my $apply = "SELECT FROM cdc.apply('t');";
my ($gate_in, $gate_out) = ('', '');
my $timer = IPC::Run::timeout(10 * $PostgreSQL::Test::Utils::timeout_default);
my $gate = IPC::Run::start([ 'psql', '-XqAt', '-d', $source->connstr('postgres') ],
	'<', \$gate_in, '>', \$gate_out, $timer);

sub set_gate
{
	my ($function) = @_;

	($gate_in, $gate_out) = ("SELECT $function(1), 'done';\n", '');
	$gate->pump until $gate_out =~ /done/;
	return;
}

my @behind;
for my $round (1 .. rounds(30))
{
	my $filter = pick('', '', "version % 3 <> $round % 3");
	my $repairs;

	$node->safe_psql('postgres', change_source() . deliver(rand) . $apply);
	set_gate('pg_advisory_lock');
	my $call = IPC::Run::start(
		[
			'psql',
			'-XAt',
			'-d',
			$node->connstr('postgres'),
			'-c',
			"SELECT pending, repaired FROM cdc.reconcile('t', 'remote.gated', true, filter => '$filter')"
		],
		'>',
		\$repairs);
	await($source, "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");

	# These changes are newer than anything that the repair will read.
	$node->safe_psql('postgres',
		change_source() . deliver(pick(0.5, 1)) . pick($apply, $apply, ''));
	set_gate('pg_advisory_unlock');
	$call->finish or die "round $round failed";
	$seen{$_}++ for split /\n/, $repairs;

	my $rows = $node->safe_psql('postgres', "$apply TABLE behind") =~ s/\A\s+//r;
	push @behind, "round $round: $rows" if $rows ne '';
}
$gate->finish;

is_deeply(\@behind, [], 'no repair overwrote or blocked a newer change');
ok($seen{'f|t'}, 'some keys were repaired');
ok($seen{'f|f'}, 'some were left because they had changed');
ok($seen{'t|f'}, 'some because they were pending');

$node->safe_psql('postgres', change_source() . deliver(1) . $apply . "DELETE FROM t WHERE id = 1");
reconcile($node, 't', 'remote.t', repair => 'true');
is(mismatches($node, 'TABLE t', 'TABLE remote.t'), '', 'one quiet pass converges');
is( mismatches($node, 'SELECT id, version, note FROM t_history WHERE valid_to IS NULL', 'TABLE t'),
	'',
	'... in the history too');
is($node->safe_psql('postgres', 'SELECT held, ties FROM cdc.status'),
	'0|0', 'with no holds or ties');

done_testing();
