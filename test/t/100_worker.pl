# The worker applies, waits, pauses, merges, prunes and notifies.
use strict;
use warnings FATAL => 'all';

use Cdc::Worker qw(start_worker_node becomes await stage processes reload);
use Test::More;

my $node = start_worker_node('max_prepared_transactions = 1', 'autovacuum_naptime = 1');

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sub create
{
	my @tables = @_;
	return sql(join '', map { "CREATE TABLE $_ (id int PRIMARY KEY, v text);" } @tables);
}

# Whatever was due before this call has had its turn after it.
my $ticks = 0;

sub let_worker_look
{
	for (1, 2)
	{
		sql(stage('tick', ++$ticks));
		await($node, "SELECT count(*) = $ticks FROM tick");
	}
	return;
}

create(qw(tick t first_use));
sql(stage('t', 1, 3));
becomes($node, 'SELECT count(*) FROM t', 3, 'a commit wakes the worker');
becomes(
	$node,
	'SELECT DISTINCT datname, state, application_name ' . processes('worker'),
	'postgres|idle|cdc_apply worker',
	'it shows in pg_stat_activity');
is(sql('SELECT pending, applied, lag, paused, worker, last_error FROM cdc.status'),
	'0|3|00:00:00|f|idle|', 'and in cdc.status');

sql('BEGIN;' . stage('first_use', 1) . 'COMMIT');
becomes($node, 'SELECT count(*) FROM first_use', 1, 'a table that is not registered yet');

sql('BEGIN;' . stage('t', 4) . "PREPARE TRANSACTION 'p'");
let_worker_look();
sql("COMMIT PREPARED 'p'");
becomes($node, 'SELECT count(*) FROM t', 4, 'COMMIT PREPARED wakes it');

sql(q{SELECT cdc.stage('t', 'w', 5, 'insert', '{"id": 5, "w": 1}')});
becomes($node, 'SELECT reason FROM cdc.held', 'unknown_column', 'it holds a bad event');
sql("SELECT cdc.retry('t')");
becomes($node, 'SELECT attempts FROM cdc.held', 2, 'cdc.retry wakes it');
sql('ALTER TABLE t ADD w int');
becomes($node, 'SELECT w FROM t WHERE id = 5', 1, 'as does a change that releases the event');

# apply_every
create('slow');
sql("SELECT cdc.register('slow', apply_every => '1 hour');" . stage('slow', 1, 2));
let_worker_look();
is(sql("SELECT pending, lag > '0' FROM cdc.status WHERE target = 'slow'::regclass"),
	'2|t', 'events wait for apply_every');
sql("SELECT cdc.register('slow', apply_every => '500 ms')");
becomes($node, 'SELECT count(*) FROM slow', 2, 'a shorter one takes effect at once');
sql(stage('slow', 3));
await($node, 'SELECT count(*) = 3 FROM slow');
is( sql(q{SELECT last_apply_at - received_at >= '500 ms' FROM cdc.status JOIN cdc.events USING (target)
		WHERE target = 'slow'::regclass AND event_id = 'e3'}),
	't',
	'and is waited out');

# Pausing
sql("SELECT cdc.pause('t');" . stage('t', 6, 7));
let_worker_look();
is(sql("SELECT pending, paused FROM cdc.status WHERE target = 't'::regclass"),
	'2|t', 'a paused target is left alone, and others are not');
is(sql("SELECT applied FROM cdc.apply('t', 1)"), 1, 'SQL calls still work');
sql("SELECT cdc.resume('t')");
becomes($node, 'SELECT count(*) FROM t', 7, 'cdc.resume wakes the worker');

create('newcomer');
sql("SELECT cdc.pause(); SELECT cdc.resume('tick');" . stage('t', 8) . stage('newcomer', 1));
$node->restart;
let_worker_look();
is(sql("SELECT string_agg(target::text, ' ') FROM cdc.status WHERE paused AND pending = 1"),
	't newcomer', 'a pause of the database covers new targets, and outlasts a restart');
sql('SELECT cdc.resume()');
becomes($node, 'SELECT sum(pending), bool_or(paused) FROM cdc.status', '0|f', 'until cdc.resume');

# Schedules
create('merged');
sql(<<'SQL');
CREATE TABLE landing (id int, v text, n int);
INSERT INTO landing VALUES (1, 'new', 2), (1, 'old', 1), (2, 'skip', 1);
SELECT cdc.schedule_merge('merged', 'landing', '50 ms', version => 'n', filter => $$v <> 'skip'$$);
SQL
becomes(
	$node, 'SELECT v FROM merged; SELECT v FROM landing',
	"new\nskip", 'a scheduled merge consumes its source');
sql('DROP TABLE landing');
becomes(
	$node,
	"SELECT last_error FROM cdc.status WHERE target = 'merged'::regclass",
	'merge: relation "public.landing" does not exist',
	'a missing source is reported');
sql("CREATE TABLE landing AS SELECT 3 AS id, 'again' AS v, 1 AS n");
becomes($node, 'SELECT v FROM merged WHERE id = 3; SELECT failures, last_error FROM cdc.schedules',
	"again\n0|", 'and found again by its name');
sql("SELECT cdc.unschedule('merged'); INSERT INTO landing VALUES (4, 'late', 1)");
let_worker_look();
is(sql('SELECT count(*) FROM landing'), 1, 'cdc.unschedule stops it');
sql("SELECT cdc.schedule_merge('merged', 'landing', '1 day', version => 'n')");
becomes($node,
	q{SELECT last_result->'applied', next_run_at > now() + '23 hours' FROM cdc.schedules},
	'1|t', 'the first run is at once, and the next is planned');

# Related targets: in any other order, the delete would cascade to a row that has moved.
sql(<<'SQL');
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int PRIMARY KEY, v text NOT NULL, parent int REFERENCES parent ON DELETE CASCADE);
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (1, 'kept', 1);
INSERT INTO cdc.inbox VALUES ('parent', 'c', 3, 'delete', '{"id": 1}'),
  ('child', 'b', 2, 'update', '{"id": 1, "parent": 2}'), ('parent', 'a', 1, 'insert', '{"id": 2}');
SQL
becomes($node, 'TABLE child; TABLE parent', "1|kept|2\n2", 'related targets are applied together');

# The worker cannot defer a check, so rows that need each other are left to their owner.
sql(<<'SQL');
CREATE TABLE hen (id int PRIMARY KEY);
CREATE TABLE egg (id int PRIMARY KEY REFERENCES hen INITIALLY DEFERRED);
ALTER TABLE hen ADD FOREIGN KEY (id) REFERENCES egg INITIALLY DEFERRED;
INSERT INTO cdc.inbox VALUES ('hen', 'a', 1, 'insert', '{"id": 1}'), ('egg', 'b', 2, 'insert', '{"id": 1}');
SQL
becomes($node, 'SELECT reason FROM cdc.held', "constraint\nconstraint", 'a circle of rows is held');
is(sql('BEGIN; SELECT cdc.retry(); SELECT sum(applied) FROM cdc.apply(); COMMIT'),
	"2\n2", 'and applied from SQL');

# A backlog
create('big');
sql(stage('big', 1, 12_000));
becomes($node, 'SELECT count(*) FROM big', 12_000, 'a backlog is applied');
is(sql(q{SELECT count(DISTINCT xmin::text) FROM cdc.log WHERE target = 'big'::regclass}) > 1,
	1, 'in several transactions');
becomes(
	$node,
	"SELECT n_tup_ins, last_autoanalyze IS NOT NULL FROM pg_stat_user_tables WHERE relname = 'big'",
	'12000|t',
	'statistics are reported, so autovacuum comes');

# Settings are reloaded.
my $listener = $node->background_psql('postgres');
$listener->query_safe('LISTEN changes');
reload($node, 'cdc_apply.notify_channel', 'changes');
sql(stage('slow', 3));
await($node, "SELECT duplicates = 1 FROM cdc.status WHERE target = 'slow'::regclass");
sql(stage('t', 9));
await($node, 'SELECT count(*) = 9 FROM t');
my $heard = '';
$heard .= $listener->query('SELECT') until $heard =~ /public\.t/;
is_deeply([ $heard =~ /"changes" with payload "(.*?)"/g ],
	['public.t'], 'a change is notified, and a duplicate is not');
$listener->quit;

reload($node, 'cdc_apply.poll_interval', '100ms');
sql("SELECT cdc.register('big', retention => '0')");
becomes($node, "SELECT count(*) FROM cdc.events WHERE target = 'big'::regclass",
	0, 'events past their retention are pruned');
is(sql("SELECT count(*) FROM cdc.events WHERE target = 't'::regclass"), 9, 'others are kept');

sql('DROP TABLE big, merged');
is(sql('SELECT count(*) FROM cdc.tasks'), 0, 'the tasks of dropped targets go with them');

done_testing();
