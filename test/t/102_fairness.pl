# A target that is locked, failing or slow holds up no other, and can be watched.
use strict;
use warnings FATAL => 'all';

use Cdc::Worker qw(start_worker_node becomes await stage processes reload);
use Test::More;

my $node = start_worker_node('cdc_apply.workers_per_database = 1');
my $rival = $node->background_psql('postgres');

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sub status
{
	my ($columns, $table) = @_;
	return "SELECT $columns FROM cdc.status WHERE target = '$table'::regclass";
}

my $serial = 0;

sub others_go_on
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql(stage('other', ++$serial));
	return becomes($node, 'SELECT count(*) FROM other', $serial, "$name holds up no other target");
}

sql(join '',
	map { "CREATE TABLE $_ (id int PRIMARY KEY); SELECT cdc.register('$_');" }
	  qw(other t broken slow1 slow2));

my $id = 0;
for my $case (
	[ 'a locked table', 'LOCK TABLE t', qr/table public\.t is locked/ ],
	[ 'an open cdc.apply', "SELECT cdc.apply('t')", qr/table public\.t is locked/ ],
	[ 'a locked row', 'INSERT INTO t VALUES (3)', qr/lock timeout/ ])
{
	my ($name, $command, $error) = @$case;

	$rival->query_safe("BEGIN; $command");
	sql(stage('t', ++$id));
	others_go_on($name);
	await($node, status('last_error IS NOT NULL', 't'));
	like(
		sql(status('pending, held, last_error', 't')),
		qr/^1\|0\|apply: .*$error/,
		'it is reported');
	$rival->query_safe('ROLLBACK');
	becomes($node, status('applied, last_error', 't'), "$id|", 'and applied once it is free');
}

# Backoff.
reload($node, 'cdc_apply.max_backoff', '1h');
sql('ALTER TABLE broken DROP CONSTRAINT broken_pkey;' . stage('broken', 1));
others_go_on('a failing target');
becomes(
	$node,
	q{SELECT next_run_at - error_at >= '100 ms'::interval * 2 ^ (failures - 1)
		FROM cdc.tasks WHERE failures >= 4},
	't',
	'it is tried at doubling intervals');
like(sql(status('pending, last_error', 'broken')), qr/^1\|apply: .*key/, 'its events wait');
ok($node->log_contains(qr/WARNING:  cdc_apply could not apply public\.broken/), 'the log has it');
sql(<<'SQL');
BEGIN;
SELECT cdc.pause('broken');
UPDATE cdc.tasks SET next_run_at = now() + '1 hour';
ALTER TABLE broken ADD PRIMARY KEY (id);
COMMIT;
SELECT cdc.resume('broken');
SQL
becomes($node, status('applied, last_error', 'broken'), '1|', 'cdc.resume ends the backoff');

# From here on, writing row 3 of a slow table waits for the rival.
reload($node, 'cdc_apply.lock_timeout', '1h');
reload($node, 'cdc_apply.workers_per_database', 3);
sql(<<'SQL');
ALTER TABLE slow1 ADD CHECK (id <> 3 OR pg_advisory_xact_lock_shared(1)::text = '');
ALTER TABLE slow2 ADD CHECK (id <> 3 OR pg_advisory_xact_lock_shared(1)::text = '');
SQL
$rival->query_safe('SELECT pg_advisory_lock(1)');
sql(stage('slow1', 1, 5) . stage('slow2', 1, 5));
becomes(
	$node,
	"SELECT query @{[ processes('worker') ]} AND wait_event = 'advisory' ORDER BY 1",
	"apply public.slow1\napply public.slow2",
	'several targets are applied at once');
others_go_on('a slow target');
is(sql(status('pending, worker', 'slow1')), '5|working', 'the status shows the work');
is( sql('SELECT target, command, phase, total FROM cdc.progress ORDER BY 1'),
	"slow1|apply|writing|5\nslow2|apply|writing|5",
	'and cdc.progress how far it is');

sql("SELECT pg_cancel_backend(pid) @{[ processes('worker') ]} AND query = 'apply public.slow1'");
sql("SELECT pg_terminate_backend(pid) @{[ processes('worker') ]} AND query = 'apply public.slow2'");
becomes(
	$node,
	status('last_error', 'slow1') . ';' . status('last_error', 'slow2'),
	"apply: canceling statement due to user request\napply: the worker was terminated",
	'a cancelled and a terminated worker are reported');
$rival->query_safe('SELECT pg_advisory_unlock(1)');
becomes($node, 'SELECT sum(pending), sum(held), count(last_error) FROM cdc.status',
	'0|0|0', 'and their work is done again');

reload($node, 'cdc_apply.workers_per_database', 1);
await($node, 'SELECT count(*) = 1 ' . processes('worker'));
sql('CREATE TABLE endless (id int PRIMARY KEY, v text DEFAULT pg_sleep(3600))');
reload($node, 'cdc_apply.task_timeout', '2s');
sql(stage('endless', 1));
becomes($node, status('worker', 'other'), 'busy with other targets', 'the status tells of a wait');
others_go_on('a task that never ends');
becomes($node, status("last_error ~ 'timeout'", 'endless'), 't', 'it is cut off');
sql("SELECT cdc.pause('endless')");
reload($node, 'cdc_apply.task_timeout', '1h');

# The progress of a call from SQL.
my $caller = $node->background_psql('postgres');
sql(<<'SQL');
CREATE VIEW source AS SELECT n AS id, n AS version FROM generate_series(1, 5000) n
WHERE n <> 4001 OR pg_advisory_xact_lock_shared(1)::text = '';
SQL
$rival->query_safe('SELECT pg_advisory_lock(1)');
$caller->query_until(qr/started/, "\\echo started\nSELECT cdc.merge('t', 'source');\n");
becomes($node, 'SELECT target, command, phase, done, total FROM cdc.progress',
	't|merge|reading|4000|', 'another session sees the progress of a merge');
$rival->quit;
becomes($node, 'SELECT count(*) FROM cdc.progress', 0, 'until it ends');
$caller->quit;

# The pause is lifted behind the extension's back, so nothing wakes the worker.
sql(<<"SQL");
SELECT cdc.pause('other');
@{[ stage('other', -1) ]}
SQL
reload($node, 'cdc_apply.poll_interval', '100ms');
sql('DELETE FROM cdc.pauses WHERE paused');
becomes($node, 'SELECT min(id) FROM other', -1, 'polling finds work that nobody announced');

done_testing();
