# A Citus worker is killed during a call, before its commit, and in the middle of
# its commit.  Nothing is lost and nothing is applied twice.
use strict;
use warnings FATAL => 'all';

use Cdc::Citus qw(start_cluster);
use Cdc::CitusScenario;
use Cdc::Law::Generator qw(option_combinations is_refused);
use Cdc::Law::Scenario;
use Cdc::Runner qw(scenarios_ok);
use Cdc::Test qw(mismatches rounds pick);
use Cdc::Worker qw(await becomes reload);
use IPC::Run ();
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

# Only a session that asks for it waits for the standby, which never comes.
my ($node, @workers) = start_cluster(
	"shared_preload_libraries = 'citus, cdc_apply'",
	'citus.recover_2pc_interval = -1',
	'citus.max_cached_conns_per_worker = 0',
	'synchronous_commit = local',
	"synchronous_standby_names = 'absent'");

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub error_of
{
	my ($sql) = @_;
	return ($node->psql('postgres', $sql))[2];
}

# Starts a script.  The function returned waits for its end, and returns its errors.
sub begin_script
{
	my ($sql) = @_;
	my ($output, $errors) = ('', '');
	my @commands = map { ('-c', $_) } split /\n/, $sql;
	my $psql = IPC::Run::start([ 'psql', '-XAtq', '-d', $node->connstr('postgres'), @commands ],
		'>', \$output, '2>', \$errors);

	return sub { $psql->finish; return $errors; };
}

sub crash
{
	my ($worker) = @_;
	$worker->stop('immediate');
	$worker->start;
	return;
}

sub await_blocked
{
	my ($worker) = @_;
	return await($worker,
		"SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock'");
}

# Locks the shard of a table that a worker has, until it is told to or crashes.
sub lock_shard
{
	my ($worker, $table) = @_;
	my $shard =
	  sql(  "SELECT max(shard_name) FROM citus_shards WHERE table_name = '$table'::regclass "
		  . 'AND nodeport = '
		  . $worker->port);

	$worker->safe_psql('postgres',
		"SET citus.enable_manual_changes_to_shards = on; BEGIN; LOCK $shard IN EXCLUSIVE MODE; PREPARE TRANSACTION 'in the way'"
	);
	return sub { $worker->safe_psql('postgres', "ROLLBACK PREPARED 'in the way'") };
}

sub law_with_kills
{
	my $log = "$PostgreSQL::Test::Utils::tmp_check/killed.log";
	my @options = grep { !is_refused($_) } option_combinations();
	my @kills;

	# Another session applies what is pending, and loses a worker before it commits.
	for my $worker (@workers)
	{
		my $restart = sprintf 'pg_ctl restart -s -m immediate -D %s -l %s', $worker->data_dir,
		  $worker->logfile;
		push @kills,
		  sprintf
		  q{\! psql -X -d "%s" -c BEGIN -c 'SELECT cdc.apply()' -c '\! %s' -c COMMIT >>%s 2>&1},
		  $node->connstr('postgres'), $restart, $log;
	}
	scenarios_ok(
		$node, 'auto',
		'the law, with both workers killed on the way',
		map {
			Cdc::CitusScenario->new(
				Cdc::Law::Scenario->new(one_call => 0, count => 40, options => pick(@options)),
				"SELECT create_distributed_table('t', :'key');", @kills)
		} 1 .. rounds(6));
	like(slurp_file($log), qr/ERROR: /, 'some calls did fail');
	sql('DROP SCHEMA scenario CASCADE');

	# Their process ids have changed behind the test library's back.
	$_->restart for @workers;
	return;
}

sub feed
{
	my ($from, $to) = @_;
	return "INSERT INTO cdc.inbox SELECT 'balance', n, n # 5, 'update', "
	  . "jsonb_build_object('id', n % 100, 'note', n, 'total', n) FROM generate_series($from, $to) n;";
}

sub balance_ok
{
	my ($events, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $expected =
	  'SELECT n % 100, max(n # 5) # 5, sum(n) ' . "FROM generate_series(1, $events) n GROUP BY 1";

	return is(mismatches($node, 'TABLE balance', $expected), '', $name);
}

sub killed_during_call
{
	my $unlock = lock_shard($workers[1], 'balance');
	my $finish = begin_script(feed(1, 2000) . "\nSET work_mem = 64\nSELECT cdc.apply()");

	await_blocked($workers[1]);
	crash($workers[1]);
	like($finish->(), qr/ERROR/, 'a call fails when it loses a worker');
	$unlock->();
	is( sql("SELECT pending, held, (SELECT count(*) FROM balance) FROM cdc.status WHERE target = 'balance'::regclass"
		),
		'2000|0|0',
		'its events are neither held nor applied');
	sql('SELECT cdc.apply()');
	balance_ok(2000, 'and the next call applies them');
	return;
}

# Leaves a call committed on the coordinator, and only prepared on the worker.
sub cut_commit_short
{
	my ($worker, $sql) = @_;
	my $waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
	my $finish = begin_script("$sql\nSET synchronous_commit = on\nSELECT cdc.apply()");

	await($node, "SELECT count(*) > 0 $waiting");
	crash($worker);
	sql("SELECT pg_cancel_backend(pid) $waiting");
	$finish->();
	return;
}

sub killed_during_commit
{
	cut_commit_short($workers[0], feed(2001, 3000));
	like(
		error_of(feed(2500, 4000) . 'SELECT cdc.apply()'),
		qr/has not finished the last transaction/,
		'a call will not build on a commit that is in doubt');
	sql('SELECT recover_prepared_transactions(); SELECT cdc.apply()');
	balance_ok(4000, 'after recovery, each event has counted once');

	for
	  my $conversion ("create_reference_table('small')", "create_distributed_table('small', NULL)")
	{
		sql("CREATE TABLE small (id int PRIMARY KEY); SELECT $conversion; SELECT cdc.register('small')"
		);
		my $port =
		  sql("SELECT max(nodeport) FROM citus_shards WHERE table_name = 'small'::regclass");
		my ($worker) = grep { $_->port == $port } @workers;

		cut_commit_short($worker, q{SELECT cdc.stage('small', 'a', 1, 'insert', '{"id": 1}')});
		is($worker->safe_psql('postgres', 'SELECT count(*) FROM pg_prepared_xacts'),
			1, "two-phase commit, $conversion");
		sql(q{SELECT cdc.stage('small', 'b', 2, 'truncate', NULL)});
		like(
			error_of('SELECT cdc.apply()'),
			qr/has not finished/,
			'a truncate does not miss the row in doubt');
		sql('SELECT recover_prepared_transactions(); SELECT cdc.apply()');
		is($worker->safe_psql('postgres', 'SELECT count(*) FROM small'),
			0, 'and removes it after recovery');
		sql('DROP TABLE small');
	}
	return;
}

sub killed_under_background_worker
{
	my $events = 4000;

	reload($node, 'citus.recover_2pc_interval', '100ms');
	sql('SELECT cdc.resume()');
	for my $round (1 .. rounds(4))
	{
		sql(feed($events - 500, $events + 3000));
		$events += 3000;
		crash(pick(@workers));
	}
	becomes(
		$node, 'SELECT sum(pending + held) FROM cdc.status',
		0, 'the background worker carries on');
	await($_, 'SELECT count(*) = 0 FROM pg_prepared_xacts') for @workers;
	balance_ok($events, 'and has counted each event once');
	sql('SELECT cdc.pause()');
	return $events;
}

sub ordinary_writer
{
	my ($events) = @_;
	my $shard =
	  sql("SELECT shard_name('balance', get_shard_id_for_distribution_column('balance', 1))");
	my $port = sql("SELECT nodeport FROM citus_shards WHERE shard_name = '$shard'");
	my ($worker) = grep { $_->port == $port } @workers;

	$worker->safe_psql('postgres',
			"SET citus.enable_manual_changes_to_shards = on; BEGIN; "
		  . "UPDATE $shard SET total = total + 7 WHERE id = 1; PREPARE TRANSACTION 'deposit'");
	my $finish = begin_script(feed($events + 1, $events + 100) . "\nSELECT cdc.apply()");
	await_blocked($worker);
	$worker->safe_psql('postgres', "COMMIT PREPARED 'deposit'");
	is($finish->(), '', 'a call waits for an ordinary writer');
	sql('UPDATE balance SET total = total - 7 WHERE id = 1');
	balance_ok($events + 100, 'and keeps what that wrote');
	return;
}

sub reconciliation
{
	my $summary = 'SELECT kind, repaired, count(*) FROM %s GROUP BY 1, 2 ORDER BY 1';
	my $repair = "cdc.reconcile('copy', 'source', repair => true)";

	sql('CREATE DATABASE origin');
	$node->safe_psql('origin',
			'CREATE TABLE source (id int PRIMARY KEY, v text); '
		  . "INSERT INTO source SELECT n, 'v' || n FROM generate_series(1, 20000) n");
	sql(<<"SQL");
CREATE EXTENSION postgres_fdw;
CREATE SERVER origin FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'origin');
CREATE USER MAPPING FOR CURRENT_USER SERVER origin;
IMPORT FOREIGN SCHEMA public FROM SERVER origin INTO public;
CREATE TABLE copy (id int PRIMARY KEY, v text);
SELECT create_distributed_table('copy', 'id');
CREATE VIEW changes AS SELECT id, CASE WHEN id % 1000 = 1 THEN 'wrong' ELSE v END AS v, 10 AS version
  FROM source WHERE id % 1000 <> 2 UNION ALL SELECT -n, 'extra', 10 FROM generate_series(1, 5) n;
SELECT cdc.merge('copy', 'changes');
SQL
	my $findings = "different|f|20\nextra|f|5\nmissing|f|20";
	is(sql(sprintf $summary, "cdc.reconcile('copy', 'source')"),
		$findings, 'reconcile finds the differences');

	my $unlock = lock_shard($workers[1], 'copy');
	my $finish = begin_script("SELECT * FROM $repair");
	await_blocked($workers[1]);
	crash($workers[1]);
	like($finish->(), qr/ERROR/, 'a repair fails when it loses a worker');
	$unlock->();

	is( sql(sprintf $summary, $repair),
		$findings =~ s/\|f\|/|t|/gr,
		'the next one makes all the repairs');
	is(mismatches($node, 'TABLE copy', 'TABLE source'), '', 'and the tables agree');
	sql(<<'SQL');
SELECT cdc.stage('copy', 'older', 9, 'update', '{"id": 1, "v": "older"}');
SELECT cdc.stage('copy', 'newer', 11, 'update', '{"id": 1001, "v": "newer"}');
SELECT cdc.apply();
SQL
	is(sql("SELECT key FROM cdc.reconcile('copy', 'source')"),
		'{"id": 1001}', 'a repair comes just after its key\'s version');
	like(
		error_of("BEGIN; SELECT count(*) FROM $repair; SELECT count(*) FROM $repair"),
		qr/Repair in a new transaction/,
		'a source that was read before the last change repairs nothing');

	sql("DELETE FROM copy WHERE id = 7; SELECT cdc.resume(); SELECT cdc.schedule_reconcile('copy', 'source', '1h', repair => true)"
	);
	becomes(
		$node,
		"SELECT string_agg(kind || repaired, ' ' ORDER BY kind) FROM cdc.drift",
		'differenttrue missingtrue',
		'a scheduled run repairs too');
	return;
}

sql('SELECT cdc.pause()');
law_with_kills();
sql(<<'SQL');
CREATE TABLE balance (id int PRIMARY KEY, note int, total bigint DEFAULT 0);
SELECT create_distributed_table('balance', 'id');
SELECT cdc.register('balance', sum_columns => 'total');
SQL
killed_during_call();
killed_during_commit();
ordinary_writer(killed_under_background_worker());
reconciliation();

done_testing();
