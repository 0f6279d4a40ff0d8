# An error that is no fault of an event aborts the call and holds nothing.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node writers);
use Test::More;

my $node = start_node();
my $caller = $node->background_psql('postgres', on_error_stop => 0);
my $rival = $node->background_psql('postgres');
my $caller_pid = $caller->query('SELECT pg_backend_pid()');
my $rival_pid = $rival->query('SELECT pg_backend_pid()');

# Trouble strikes at row 3, when other rows may have been written already.
my $setup = <<'SQL';
DROP TABLE IF EXISTS t, source;
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (3, 'old');
SELECT cdc.register('t');
CREATE TABLE source AS
  SELECT 'e' || id AS event_id, id AS version, id, 'new' AS v
  FROM generate_series(1, 5) id;
SQL

my %calls = (
	apply => {
		prepare => q{
			SELECT cdc.stage('t', event_id, version, 'update',
				jsonb_build_object('id', id, 'v', v)) FROM source},
		call => "cdc.apply('t')",
		pending => 5
	},
	merge => {
		prepare => '',
		call => "cdc.merge('t', 'source', event_id => 'event_id')",
		pending => 0
	});

$node->safe_psql('postgres', <<'SQL');
CREATE FUNCTION exhaust() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN RAISE out_of_memory; END $$;
SQL

sub start
{
	my ($session, $sql) = @_;
	$session->query_until(qr/started/, "\\echo started\n$sql\n");
	return;
}

sub await_blocked
{
	my ($pid) = @_;
	$node->poll_query_until('postgres', "SELECT pg_blocking_pids($pid) <> '{}'")
	  or die "backend $pid never waited for a lock";
	return;
}

sub lock_row_then
{
	my ($sql) = @_;
	$rival->query_safe('SELECT FROM t WHERE id = 3 FOR UPDATE');
	$caller->query($sql);
	return;
}

# Only the caller looks for the deadlock, so it is always the victim.
sub prepare_deadlock
{
	lock_row_then("SET LOCAL deadlock_timeout = '10ms'; SELECT pg_advisory_xact_lock(1)");
	start($rival, "SET LOCAL deadlock_timeout = '1h'; SELECT pg_advisory_xact_lock(1);");
	await_blocked($rival_pid);
	return;
}

sub cancel_caller
{
	await_blocked($caller_pid);
	$node->safe_psql('postgres', "SELECT pg_cancel_backend($caller_pid)");
	return;
}

my %troubles = (
	cancel => {
		sqlstate => '57014',
		before => sub { lock_row_then('') },
		during => \&cancel_caller
	},
	statement_timeout => {
		sqlstate => '57014',
		before => sub { lock_row_then("SET LOCAL statement_timeout = '100ms'") }
	},
	lock_timeout => {
		sqlstate => '55P03',
		before => sub { lock_row_then("SET LOCAL lock_timeout = '10ms'") }
	},
	deadlock => { sqlstate => '40P01', before => \&prepare_deadlock },
	out_of_memory => {
		sqlstate => '53200',
		before => sub {
			$caller->query(
				'CREATE TRIGGER exhaust BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION exhaust()'
			);
		}
	});

sub abort_and_recover
{
	my ($way, $trouble, $name) = @_;

	$node->safe_psql('postgres', $setup . $way->{prepare});
	$_->query('BEGIN') for $caller, $rival;
	$trouble->{before}->();
	start($caller, "SELECT FROM $way->{call};\n\\set outcome :SQLSTATE");
	$trouble->{during}->() if $trouble->{during};

	# COMMIT, so that a call which swallowed the error leaves its traces.
	is($caller->query("COMMIT;\n\\echo :outcome"), $trouble->{sqlstate}, "$name: the call fails");
	$rival->query('ROLLBACK');

	is( $caller->query(
			q{
			SELECT (SELECT string_agg(v, ',') FROM t), pending, held, applied
			FROM cdc.status}),
		"old|$way->{pending}|0|0",
		"$name: nothing is written or held");
	is($caller->query("SELECT received, applied FROM $way->{call}"),
		'5|5', "$name: the same session then applies everything");
	return;
}

for my $writer (writers())
{
	$caller->query("SET cdc_apply.writer = $writer");
	for my $call (sort keys %calls)
	{
		abort_and_recover($calls{$call}, $troubles{$_}, "$_ in $call, writer $writer")
		  for sort keys %troubles;
	}
}

$_->quit for $caller, $rival;

done_testing();
