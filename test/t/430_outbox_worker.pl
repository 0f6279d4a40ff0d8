# The worker: when it starts commands, what cannot stop it, and copies of a database.
use strict;
use warnings FATAL => 'all';

use Cdc::Outbox qw(has_kind wait_until);
use Cdc::Receiver;
use Cdc::Test qw(seed rounds);
use Cdc::Worker qw(start_worker_node await);
use PostgreSQL::Test::Utils;
use Test::More;

my $server = Cdc::Receiver->start;
my $url = $server->url;

my $node = start_worker_node('max_prepared_transactions = 1');
my $has_http = has_kind($node, 'http');

sub sql { my ($sql, $database) = @_; return $node->safe_psql($database // 'postgres', $sql); }

# Returns the payloads that have run since the last call.
sub drained
{
	my ($database) = @_;

	await($node,
		"SELECT NOT EXISTS (SELECT FROM cdc.commands WHERE handler = 'job' AND state <> 'dead')",
		$database);
	return sql(
		"WITH d AS (DELETE FROM done RETURNING *) SELECT string_agg(payload::text, ' ' ORDER BY n) FROM d",
		$database);
}

sql(<<'SQL');
CREATE ROLE app;
GRANT USAGE ON SCHEMA cdc TO app;
GRANT CREATE ON SCHEMA public TO app;
SET ROLE app;
CREATE TABLE done (n serial, payload jsonb, who text DEFAULT current_user, at timestamptz DEFAULT clock_timestamp());
CREATE SEQUENCE tries;
CREATE FUNCTION work(id uuid, payload jsonb, context jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO done (payload) VALUES (payload);
  EXECUTE coalesce(context #>> '{}', 'SELECT');
END $$;
SELECT cdc.set_handler('job', 'sql', 'work', backoff => '10ms', lease => '1h', options => '{"notify": "finished"}');
SQL

my $session = $node->background_psql('postgres');
$session->query_safe('LISTEN finished');
my $id = sql("SELECT cdc.send('job', '1')");
await($node, "SELECT who = 'app' FROM done");
is(drained(), 1, "a commit starts the command, as the handler's owner");
my $heard = '';
wait_until('the notification', sub { $heard .= $session->query('SELECT'); $heard =~ /finished/ });
like($heard, qr/"id": $id, "handler": "job", "idempotency_id": "[-\w]{36}"/, 'which notifies');
$session->query_safe('UNLISTEN *');

sql("BEGIN; SELECT cdc.send('job', '2'); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'");
is(drained(), 2, 'so does COMMIT PREPARED');

sql("SELECT cdc.send('job', to_jsonb(t), run_at => t) FROM (SELECT now() + '300ms') s (t)");
await($node, 'SELECT EXISTS (TABLE done)');
is(sql("DELETE FROM done RETURNING at >= (payload #>> '{}')::timestamptz"),
	't', 'and run_at, no sooner');

sql(q{SELECT cdc.send('job', '3', context => '"SELECT 1 / (nextval(''tries'') / 3)"')});
is(drained(), 3, 'failures are retried, and have no effect');

sql("SELECT cdc.pause(); SELECT cdc.send('job', '4', key => 'k')");
$session->query_safe("BEGIN; SELECT cdc.send('job', '5', key => 'k')");
sql('SELECT cdc.resume()');
is(drained(), 4, 'an open sender does not hold up its key');
$session->query_safe('COMMIT');
is(drained(), 5, 'and its own command follows');
$session->quit;

sql("SELECT cdc.pause(); SELECT cdc.send('job', '6')");
$node->restart;
is(sql("SELECT attempts FROM cdc.commands"), 0, 'nothing starts during a pause');
sql('SELECT cdc.resume()');
is(drained(), 6, 'resume starts it');

# Senders, the worker and calls of dispatch at once.  Each key's counter is in commit order.
sql('CREATE TABLE counters AS SELECT k, 0 AS n FROM generate_series(1, 5) k');
my $script = $node->basedir . '/race.sql';
append_to_file($script, <<'PGBENCH');
\set k random(1, 5)
WITH c AS (UPDATE counters SET n = n + 1 WHERE k = :k RETURNING *)
SELECT cdc.send('job', to_jsonb(c), key => k::text) FROM c;
\if :k = 1
CALL cdc.dispatch();
\endif
PGBENCH
$node->command_ok(
	[
		qw(pgbench --no-vacuum --client=4 --jobs=2),
		'--random-seed=' . seed(),
		'--transactions=' . 300 * rounds(1),
		"--file=$script",
		'postgres'
	],
	'the worker and dispatch share the work');
await($node, 'SELECT NOT EXISTS (TABLE cdc.commands)');
is( sql(q{SELECT (payload->'k')::int, array_agg((payload->'n')::int ORDER BY n) FROM done GROUP BY 1 ORDER BY 1}
	),
	sql('SELECT k, ARRAY(SELECT generate_series(1, n)) FROM counters ORDER BY k'),
	'each command has its effect once, in order');
sql('TRUNCATE done');

sql(<<'SQL');
CREATE FUNCTION die(uuid, jsonb, jsonb) RETURNS void LANGUAGE sql
  AS 'SELECT pg_terminate_backend(pg_backend_pid()); SELECT pg_sleep(600)';
SELECT cdc.set_handler('fatal', 'sql', 'die', lease => '200ms', max_attempts => 2);
SELECT cdc.send('fatal', '0'), cdc.send('job', '7');
SQL
await($node, "SELECT state = 'dead' FROM cdc.commands WHERE handler = 'fatal'");
is(sql("SELECT attempts FROM cdc.commands WHERE handler = 'fatal'"),
	2, 'a handler that kills its process uses up its attempts');
is(drained(), 7, 'and no other command suffers');
sql('SELECT cdc.cancel_command(id) FROM cdc.commands');

SKIP:
{
	skip 'built without libcurl', 3 unless $has_http;
	sql(<<"SQL");
SELECT cdc.set_handler(name, 'http', '$url', lease => '1h') FROM unnest('{slow,quick}'::text[]) name;
SELECT cdc.send('slow', '{"gate": "slow"}') FROM generate_series(1, 40);
SQL
	wait_until('the slow requests', sub { $server->count == 32 });
	sql(<<'SQL');
CREATE TABLE target (id int PRIMARY KEY);
SELECT cdc.send('quick', '0'), cdc.send('job', '8'), cdc.stage('target', 'e', 1, 'insert', '{"id": 1}');
SQL
	await($node,
		"SELECT EXISTS (TABLE target) AND NOT EXISTS (SELECT FROM cdc.commands WHERE handler = 'quick')"
	);
	is(drained(), 8, 'a slow endpoint delays neither other handlers nor apply');

	$session = $node->background_psql('postgres');
	$session->query_safe('SELECT pg_advisory_lock(1)');
	sql(q{SELECT cdc.send('job', '9', context => '"SELECT pg_advisory_xact_lock(1)"')});
	await($node,
		"SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)");
	$server->open_gate('slow');
	await($node, "SELECT NOT EXISTS (SELECT FROM cdc.commands WHERE handler = 'slow')");
	is($server->count, 41, 'nor does a slow function delay requests');
	$session->quit;
	is(drained(), 9, 'it ends in its own time');
}

# Every state of a command, and a role that the restore will not find.
sql(<<'SQL');
SELECT cdc.pause();
CREATE ROLE gone;
SELECT cdc.set_handler('outside', 'external', lease => '1h');
SELECT cdc.grant_handler('outside', 'claim', 'gone'), cdc.grant_handler('outside', 'send', 'app');
SELECT cdc.send('outside', to_jsonb(n), key => (n % 3)::text, dedupe => n::text) FROM generate_series(1, 6) n;
SELECT cdc.fail(id, token, 'no', true) FROM cdc.claim('outside');
SELECT FROM cdc.claim('outside');
SELECT cdc.send('job', to_jsonb(n), key => 'k') FROM generate_series(10, 12) n;
SQL
$server->forget;
sql(<<"SQL") if $has_http;
SELECT cdc.set_handler('slow', 'http', '$url?token=1');
SELECT cdc.send('quick', '"open"'), cdc.send('slow', '"secret"');
SQL

my $commands = 'SELECT * FROM cdc.commands ORDER BY id';
my $before = sql($commands);
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
sql('DROP ROLE gone; CREATE DATABASE copy');
$node->command_ok([ 'pg_restore', '-j2', '-d', 'copy', $dump ], 'restore');

my (undef, $claimed, $warnings) = $node->psql('copy',
	"SET client_min_messages = warning; CALL cdc.dispatch(); SELECT * FROM cdc.claim('outside')");
like(
	$warnings,
	qr/this database is a copy\nHINT: .*cdc.resume/,
	'a restored database says that it waits');
is($claimed . $server->count, 0, 'and sends nothing');
is(sql($commands, 'copy'), $before, 'its commands are as they were');
is(sql("SELECT senders, claimers FROM cdc.handlers WHERE name = 'outside'", 'copy'),
	'{app}|{}', 'so are the grants to roles that exist');
is( sql("SELECT cdc.send('outside', '0', dedupe => '3') = id FROM cdc.commands WHERE payload = '3'",
		'copy'),
	't',
	'and the dedupe values');

sql("SELECT cdc.send('job', '13', key => 'k'); SELECT cdc.resume()", 'copy');
is(drained('copy'), '10 11 12 13', 'resume sends them, in order');
is(sql("SELECT payload FROM cdc.claim('outside', 10)", 'copy'),
	3, 'leases and dead commands still block');

SKIP:
{
	skip 'built without libcurl', 2 unless $has_http;
	await($node, "SELECT NOT EXISTS (SELECT FROM cdc.commands WHERE handler = 'quick')", 'copy');
	is( sql("SELECT problem, attempts FROM cdc.handlers JOIN cdc.commands ON handler = name WHERE name = 'slow'",
			'copy'),
		'its secrets were not restored|0',
		'a handler waits for its secrets');
	sql("SELECT cdc.set_handler('slow', 'http', '$url?token=1')", 'copy');
	wait_until('both requests', sub { $server->count == 2 });
	is(join(' ', map { $_->{body} } $server->requests), '"open" "secret"', 'and then carries on');
}

done_testing();
