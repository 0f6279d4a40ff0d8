# Senders and consumers at once, with rollbacks, failures and cancellations.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node seed rounds);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('max_prepared_transactions = 2', 'autovacuum_naptime = 1');

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# Once send has returned, the key is the sender's, so "sent" is in commit order.
sql(<<'SQL');
SELECT cdc.set_handler('h', 'external', lease => '1h', backoff => '0', max_attempts => 1000);
CREATE TABLE sent (n serial, id bigint, key text);
CREATE TABLE ended (n serial, id bigint, key text, cancelled boolean);
CREATE TABLE running (key text PRIMARY KEY, id bigint, token uuid);

CREATE FUNCTION send(key int) RETURNS void LANGUAGE sql AS $$
  INSERT INTO sent (id, key) SELECT id, key FROM cdc.send('h', '0', key => key::text) id $$;

-- The primary key fails if two commands of a key are ever held at once.
CREATE FUNCTION claim(n int) RETURNS bigint LANGUAGE sql AS $$
  WITH i AS (INSERT INTO running SELECT key, id, token FROM cdc.claim('h', n) RETURNING 1)
  SELECT count(*) FROM i $$;

CREATE FUNCTION finish(succeed boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  r running;
BEGIN
  DELETE FROM running WHERE key = (SELECT key FROM running LIMIT 1 FOR UPDATE SKIP LOCKED)
  RETURNING * INTO r;
  IF NOT FOUND THEN
    RETURN false;
  ELSIF succeed THEN
    INSERT INTO ended (id, key, cancelled) VALUES (r.id, r.key, false);
    ASSERT cdc.complete(r.id, r.token);
  ELSE
    ASSERT cdc.fail(r.id, r.token, 'no');
  END IF;
  RETURN true;
END $$;

CREATE FUNCTION cancel(k int) RETURNS void LANGUAGE sql AS $$
  INSERT INTO ended (id, key, cancelled)
  SELECT id, key, true FROM (SELECT * FROM cdc.commands WHERE key = k::text LIMIT 1) c
  WHERE cdc.cancel_command(id) $$;

CREATE FUNCTION drain() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WHILE finish(true) OR claim(100) > 0 LOOP END LOOP;
END $$;
SQL

sub script
{
	my ($name, $weight, $statement) = @_;
	my $file = $node->basedir . "/$name.sql";

	append_to_file($file, <<"PGBENCH");
\\set key random(1, 4)
\\set luck random(1, 10)
BEGIN;
$statement;
\\if :luck = 1
ROLLBACK;
\\else
COMMIT;
\\endif
PGBENCH
	return "--file=$file\@$weight";
}

# Consumers outnumber senders, so that keys keep running empty: the races are there.
my @scripts = (
	script('send', 4, 'SELECT send(:key)'),
	script('claim', 8, 'SELECT claim(2)'),
	script('complete', 8, 'SELECT finish(true)'),
	script('fail', 1, 'SELECT finish(false)'),
	script('cancel', 1, 'SELECT cancel(:key)'));

sub race
{
	my ($name) = @_;

	sql('TRUNCATE sent, ended');
	$node->command_ok(
		[
			'pgbench', '--no-vacuum', '--client=8', '--jobs=2',
			'--random-seed=' . seed(),
			'--transactions=' . 1500 * rounds(1),
			@scripts, 'postgres'
		],
		"$name: no key has two holders, and no holder is refused");
	cmp_ok(sql('SELECT count(*) FROM ended'), '>', 100, "$name: commands ended during the race");
	sql('SELECT drain()');
	is(sql('SELECT count(*) FROM cdc.outbox'), 0, "$name: nothing is left behind");
	is( sql(q{
			SELECT count(*) FROM sent FULL JOIN (SELECT id, count(*) FROM ended GROUP BY id) e USING (id)
			WHERE n IS NULL OR count IS DISTINCT FROM 1}),
		0,
		"$name: each committed command ended once");
	is( sql(q{
			SELECT count(*) FROM (
				SELECT s.n < lag(s.n) OVER (PARTITION BY s.key ORDER BY e.n) AS early
				FROM sent s JOIN ended e USING (id) WHERE NOT cancelled) o
			WHERE early}),
		0,
		"$name: in commit order");
	return;
}

race('plain');

my $old = $node->background_psql('postgres');
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
race('under an old snapshot');

# Costs are counted in buffers, which a loaded machine does not change.
my $session = $node->background_psql('postgres');

sub buffers
{
	my ($query) = @_;
	my $plan = $session->query_safe("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) $query");
	my ($hit) = $plan =~ /"Shared Hit Blocks": (\d+)/;
	my ($read) = $plan =~ /"Shared Read Blocks": (\d+)/;
	return $hit + $read;
}

sub cycle_cost
{
	my $cost;

	$cost =
	  buffers(q{SELECT cdc.send('h', '0', key => 'hot')}) +
	  buffers(q{SELECT cdc.complete(id, token) FROM cdc.claim('h')})
	  for 1 .. 3;
	return $cost;
}

my $usual = cycle_cost();
sql(<<'SQL');
SELECT cdc.send('h', '0', key => 'stuck ' || n % 10) FROM generate_series(1, 20000) n;
SELECT cdc.fail(id, token, 'no', true) FROM cdc.claim('h', 100);
SELECT cdc.send('h', '0', run_at => now() + '1 day') FROM generate_series(1, 20000);
SQL
cmp_ok(cycle_cost(), '<', 2 * $usual, 'blocked, dead and future commands cost a claim nothing');

sql(<<'SQL');
SET synchronous_commit = off;
DO $$ BEGIN
  FOR i IN 1 .. 10000 LOOP
    PERFORM cdc.send('h', '0', key => 'hot');
    PERFORM cdc.complete(id, token) FROM cdc.claim('h');
    COMMIT;
  END LOOP;
END $$
SQL
cmp_ok(cycle_cost(), '<', 2 * $usual, 'nor do finished ones that an old snapshot keeps');
$_->quit for $old, $session;

# A prepared sender holds its key, across a restart too.
sql(<<'SQL');
SELECT cdc.send('h', '1', key => 'p');
BEGIN;
SELECT cdc.send('h', '2', key => 'p');
PREPARE TRANSACTION 'second';
SELECT cdc.complete(id, token) FROM cdc.claim('h');
SQL
$node->restart;
my (undef, undef, $error) =
  $node->psql('postgres', q{SET lock_timeout = 10; SELECT cdc.send('h', '3', key => 'p')});
like($error, qr/lock timeout/, 'a sender waits for a prepared one');
is(sql(q{SELECT payload FROM cdc.claim('h')}), '', 'whose command is not claimed');
is(sql(q{COMMIT PREPARED 'second'; SELECT payload FROM cdc.claim('h')}), 2, 'until it commits');

done_testing();
