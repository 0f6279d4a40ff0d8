# What ingest keeps between calls: under concurrency, over time, and through a dump.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node("lock_timeout = '${PostgreSQL::Test::Utils::timeout_default}s'");

sub sql { my ($sql, $db) = @_; return $node->safe_psql($db // 'postgres', $sql); }

sub marker
{
	my ($xid) = @_;
	return qq{SELECT cdc.ingest('wal2json', '{"action":"B","xid":$xid,"lsn":"$xid/20"}');\n};
}

sub row
{
	my ($xid) = @_;
	return qq|SELECT cdc.ingest('wal2json', '{"action":"I","xid":$xid,"lsn":"$xid/10","table":"t",|
	  . qq|"columns":[{"name":"id","value":$xid}]}');\n|;
}

my $heartbeats = qq{SELECT FROM cdc.ingest('debezium', '{"ts_ms":1}');\n} x 200;
my $other = $node->background_psql('postgres');

sql("CREATE TABLE t (id int PRIMARY KEY); SELECT cdc.register('t')");
sql(marker(1));
is(sql(row(1)), 1, 'a row finds the commit that another session saw');

$other->query_safe('BEGIN; SELECT cdc.apply(); LOCK t');
is(sql(marker(2) . row(2)), "0\n1", 'ingest waits for no apply, even one that locks the table');
$other->query_safe('COMMIT');

sql(row(3));
is($other->query_safe('BEGIN;' . marker(3)), 1, 'a marker releases the row that came before it');
is(sql(marker(3)), 0, 'and its repeat does not wait for that to commit');
$other->query_safe('ROLLBACK');
is(sql('SELECT reason FROM cdc.held'), 'missing_commit', 'a rollback leaves the row held');
is(sql('SELECT cdc.retry(); SELECT count(*) FROM cdc.held'), "1\n0",
	'and a retry finds its commit');

sql("UPDATE cdc.notes SET expires_at = now() - interval '1 s'");
$other->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $heartbeats");
sql($heartbeats x 2);
$other->query_safe("$heartbeats COMMIT");
is(sql("SELECT messages FROM cdc.skipped WHERE kind = 'heartbeat'"),
	800, 'concurrent counts add up');
sql($heartbeats);
cmp_ok(sql('SELECT count(*) FROM cdc.tallies'), '<', 200, 'their rows are combined');
is(sql('SELECT count(*) FROM cdc.notes'), 0, 'old notes go');
$other->quit;

sql(row(4) . marker(5) . marker(6) . row(6) =~ s/"t"/"later"/r);
sql('DELETE FROM cdc.notes WHERE age = (SELECT min(age) FROM cdc.notes); CREATE DATABASE copy');
sql((run_command([ 'pg_dump', $node->connstr('postgres') ]))[0], 'copy');
sql(marker(4) . row(5) . <<'SQL', 'copy');
CREATE TABLE later (id int PRIMARY KEY);
SELECT cdc.register('later'), cdc.retry();
SELECT cdc.apply();
SQL
is(sql('TABLE t ORDER BY id', 'copy'), "1\n2\n3\n4\n5", 'held messages and notes survive a dump');
is(sql('TABLE later', 'copy'), 6, 'an unrouted row keeps its commit when the note has gone');

sub delete_with
{
	my ($retention, $setting) = @_;
	return sql(<<"SQL");
TRUNCATE cdc.notes;
$setting;
DO \$\$ BEGIN
    PERFORM cdc.register('t', retention => '$retention'), cdc.reset('t');
    PERFORM cdc.ingest('debezium', '{"op": "d", "before": {"id": 1}, "source": {"table": "t", "lsn": 1}}');
END \$\$;
SELECT date_trunc('minute', justify_hours(expires_at - now() + '30 s')) FROM cdc.notes WHERE isfinite(expires_at);
SQL
}
is(delete_with('1 hour', ''), '7 days',
	'a delete awaits the other half of a key change for a week');
is(delete_with('30 days', ''), '30 days', 'or for a longer retention');
is(delete_with('1 hour', "SET cdc_apply.note_retention = '3h'"),
	'03:00:00', 'or as the setting says');
is(sql(<<'SQL'), 0, 'pruning removes old notes, although no more messages come');
UPDATE cdc.notes SET expires_at = now() - interval '1 s';
DO 'BEGIN PERFORM cdc.prune(); END';
SELECT count(*) FROM cdc.notes;
SQL

done_testing();
