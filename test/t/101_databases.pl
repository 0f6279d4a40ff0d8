# A few processes serve any number of databases, and are in nobody's way.
use strict;
use warnings FATAL => 'all';

use Cdc::Worker qw(start_worker_node becomes await stage processes reload);
use Test::More;

my $node = start_worker_node('cdc_apply.max_workers = 2', 'max_logical_replication_workers = 0');
my $SETUP = 'CREATE EXTENSION IF NOT EXISTS cdc_apply; CREATE TABLE t (id int PRIMARY KEY);';

sub sql
{
	my ($sql, $database) = @_;
	return $node->safe_psql($database // 'postgres', $sql);
}

my $serial = 0;

sub served_ok
{
	my ($name, @databases) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$serial++;
	sql(stage('t', $serial), $_) for @databases;
	becomes($node, "SELECT count(*) FROM t WHERE id = $serial", 1, "$name: $_", $_) for @databases;
	return;
}

# Leaves the database's worker in the middle of a transaction that would take an hour.
sub keep_busy
{
	my ($database) = @_;
	sql(<<'SQL' . stage('slow', 1), $database);
CREATE TABLE IF NOT EXISTS slow (id int PRIMARY KEY, v text DEFAULT pg_sleep(3600));
SQL
	await($node,
			"SELECT count(*) = 1 @{[ processes('worker') ]} "
		  . "AND datname = '$database' AND wait_event = 'PgSleep'");
	return;
}

my @databases = map { "db$_" } 1 .. 5;
sql($SETUP);
for my $database (@databases)
{
	sql("CREATE DATABASE $database");
	sql($SETUP, $database);
}
served_ok('a new database is served by one of two processes', @databases);

sql(<<'SQL', 'db1');
CREATE TABLE landing (id int, version int);
SELECT cdc.schedule_merge('t', 'landing', '300 ms');
SQL
served_ok('it takes the process of a database with a schedule', qw(db2 db3));
sql('INSERT INTO landing VALUES (-1, 1)', 'db1');
becomes($node, 'SELECT min(id) FROM t', -1, 'which gets one back when the schedule is due', 'db1');

# Commands that need a database to themselves.
keep_busy('db2');
is($node->psql('postgres', 'CREATE DATABASE copy TEMPLATE db2'), 0, 'a busy database is copied');
keep_busy('db2');
is($node->psql('postgres', 'ALTER DATABASE db2 RENAME TO renamed'), 0, 'renamed');
keep_busy('renamed');
is($node->psql('postgres', 'DROP DATABASE renamed'), 0, 'and dropped');

is( sql('SELECT DISTINCT paused, pause_reason FROM cdc.status', 'copy'),
	't|restored or copied database: call cdc.resume()',
	'the copy starts paused');
ok($node->wait_for_log(qr/cdc_apply is paused in database "copy"/), 'and the log says so');
sql('DROP TABLE slow; SELECT cdc.resume()', 'copy');
served_ok('until it is resumed', 'copy');

sql('CREATE ROLE stranger');
keep_busy('db3');
my $busy = "SELECT pid @{[ processes('worker') ]} AND wait_event = 'PgSleep'";
my $pid = sql($busy);
$node->psql('postgres', 'SET ROLE stranger; DROP DATABASE db3');
is(sql($busy), $pid, 'a role that may not drop the database cannot stop its worker');
served_ok('a busy database holds up no other', qw(db4 db5));
ok($node->stop('smart'), 'the server shuts down while a worker is busy');
$node->start;
sql('DROP DATABASE db3');

sql('ALTER DATABASE db4 IS_TEMPLATE true');
becomes($node, "SELECT count(*) FROM pg_stat_activity WHERE datname = 'db4'",
	0, 'a template has no worker');
like(sql('SELECT worker FROM cdc.status', 'db4'), qr/^not running.*template/, 'as its status says');
sql('ALTER DATABASE db4 IS_TEMPLATE false');
served_ok('until it is an ordinary database again', 'db4');

# Settings.
my $changed = sql('SELECT now(); ALTER DATABASE db5 SET default_transaction_read_only = on');
await($node,
	"SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = 'db5' AND backend_start < '$changed'"
);
sql('SET default_transaction_read_only = off;' . stage('t', -1), 'db5');
becomes(
	$node,
	'SELECT pending, worker FROM cdc.status',
	'1|not running: default_transaction_read_only is on',
	'a read-only database is left alone', 'db5');
sql('ALTER DATABASE db5 RESET ALL');
becomes($node, 'SELECT min(id) FROM t', -1, 'ALTER DATABASE takes effect at once', 'db5');

reload($node, 'cdc_apply.max_workers', 0);
becomes($node, 'SELECT count(*) ' . processes('worker'), 0, 'max_workers = 0 stops the workers');
is( sql(stage('t', -2) . 'SELECT pending, worker FROM cdc.status'),
	'1|not running: cdc_apply.max_workers is 0',
	'as the status says');
reload($node, 'cdc_apply.max_workers', 4);
becomes($node, 'SELECT min(id) FROM t', -2, 'they catch up afterwards');

$pid = sql('SELECT pid ' . processes('launcher'));
sql("SELECT pg_terminate_backend($pid)");
await($node, "SELECT count(*) = 1 @{[ processes('launcher') ]} AND pid <> $pid");
served_ok('a terminated launcher comes back', qw(db1 db5));

# The launcher itself takes one of the server's processes.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
becomes(
	$node,
	'SELECT worker FROM cdc.status',
	'not running: max_worker_processes is used up',
	'the status says when there is no process to be had');
ok($node->log_contains(qr/cdc_apply is out of background worker slots/), 'as does the log');

sql(stage('t', -3), 'db5');
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->restart;
becomes($node, 'SELECT min(id) FROM t', -3, 'what was staged before a restart is applied', 'db5');
served_ok('one process is enough for all', qw(postgres db1 db4 db5 copy));

done_testing();
