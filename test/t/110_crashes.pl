# Sums stay exact while the worker is terminated and the server crashes under load.
#
# Each producer's transaction notes a movement in "truth" and delivers it: staged, or
# to a landing table that a schedule consumes.  It also delivers an earlier one again.
# A round has one termination and one crash.  "make torture" runs 50.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(mismatches rounds seed);
use Cdc::Worker qw(start_worker_node becomes await processes);
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_worker_node('restart_after_crash = on', 'cdc_apply.max_backoff = 100ms');
my $script = $node->basedir . '/producer.sql';

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sql(<<'SQL');
CREATE TABLE truth (n bigserial PRIMARY KEY, account int, balance bigint);
CREATE TABLE landing (LIKE truth);
CREATE TABLE balances (account int PRIMARY KEY, balance bigint NOT NULL DEFAULT 0);
SELECT cdc.register('balances', sum_columns => 'balance');
SELECT cdc.schedule_merge('balances', 'landing', '50 ms', version => 'n', event_id => 'n');

CREATE FUNCTION deliver(staged boolean, movements truth[]) RETURNS void LANGUAGE sql AS $$
INSERT INTO landing SELECT * FROM unnest(movements) WHERE NOT staged;
INSERT INTO cdc.inbox SELECT 'balances', n, n, 'update', to_jsonb(m) - 'n'
FROM unnest(movements) m WHERE staged;
$$;
SQL

append_to_file($script, <<'SQL');
\set size random_exponential(1, 300, 6)
\set way random(0, 3)
\set back random(0, 2000)
BEGIN;
WITH new AS (
  INSERT INTO truth (account, balance)
  SELECT random() * 500, random() * 2000 - 900 FROM generate_series(1, :size) RETURNING truth)
SELECT deliver(:way < 3, array_agg(truth)) FROM new;
SELECT deliver(:way > 0, ARRAY(SELECT truth FROM truth ORDER BY n DESC OFFSET :back LIMIT 10));
COMMIT;
SQL

# pgbench ends when its server does.
sub start_load
{
	my ($round) = @_;
	my $applied = sql('SELECT applied FROM cdc.status');
	my @options = (qw(-n -c 2 -R 300 -T 3600), '--random-seed=' . (seed() * 1000 + $round));
	my $load = IPC::Run::start([ 'pgbench', @options, '-f', $script, $node->connstr('postgres') ],
		'>&', \my $ignored);

	await($node, "SELECT applied > $applied FROM cdc.status");
	return $load;
}

# At a random moment, waits until a worker is writing, and then evaluates the expression.
sub catch_worker
{
	my ($expression) = @_;

	sleep rand 0.3;
	return sql(<<"SQL");
CREATE FUNCTION pg_temp.catch() RETURNS text LANGUAGE plpgsql AS \$\$
DECLARE
  result text;
BEGIN
  WHILE result IS NULL LOOP
    PERFORM pg_sleep(0.001), pg_stat_clear_snapshot();
    SELECT $expression INTO result @{[ processes('worker') ]} AND backend_xid IS NOT NULL;
  END LOOP;
  RETURN result;
END \$\$;
SET statement_timeout = '${PostgreSQL::Test::Utils::timeout_default}s';
SELECT pg_temp.catch();
SQL
}

# The server recovers from a killed worker by itself.
sub kill_worker
{
	my $pid = catch_worker('pid');
	my $offset = -s $node->logfile;

	kill 'KILL', $pid or die "could not kill worker $pid: $!";
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	return;
}

sub stop_server_dead
{
	catch_worker('pid');
	$node->stop('immediate');
	$node->start;
	return;
}

my $rounds = rounds(4);
for my $round (1 .. $rounds)
{
	my $load = start_load($round);

	catch_worker('pg_terminate_backend(pid)');
	$round % 2 ? kill_worker() : stop_server_dead();
	$load->finish;

	# Whatever has committed, the sums and the record of their events agree.
	is(sql(<<'SQL'), 't', "round $round: the total is that of the events on record");
SELECT (SELECT sum(balance) FROM balances) = sum(balance)
FROM cdc.events e JOIN truth ON n = event_id::bigint
WHERE status IN ('applied', 'stale')
SQL
}

becomes($node, 'SELECT pending, held, (SELECT count(*) FROM landing) FROM cdc.status',
	'0|0|0', 'everything is applied in the end');
is(mismatches($node, 'TABLE balances', 'SELECT account, sum(balance) FROM truth GROUP BY 1'),
	'', 'every balance is exact');
is(sql('SELECT applied + stale = (SELECT count(*) FROM truth), duplicates > 0 FROM cdc.status'),
	't|t', 'each movement was counted once, though some came again');

my $log = slurp_file($node->logfile);
is(scalar(() = $log =~ /automatic recovery in progress/g), $rounds, 'each round had its crash');
unlike($log, qr/PANIC|TRAP:|terminated by signal (?!9)/, 'and there was no other');
diag sql(
	"SELECT '$rounds crashes; ' || applied + stale || ' movements and ' || duplicates
	|| ' repeats' FROM cdc.status") if $rounds > 4;

done_testing();
