# Feeds, clock times, snapshots, readers, erasure and subscriptions on distributed targets.
use strict;
use warnings FATAL => 'all';

use Cdc::Citus qw(start_cluster);
use Cdc::Subscription qw(start_publisher add_server sync same_rows table_states);
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

my ($node, @workers) = start_cluster();

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql) =~ s/\A\n+//r; }

sub error_of { my ($sql) = @_; return ($node->psql('postgres', $sql))[2]; }

sub rows_of
{
	my ($table) = @_;
	return sql("SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM $table r");
}

sub distributed
{
	my ($table, $columns, $options, $by) = @_;

	sql("CREATE TABLE $table ($columns); SELECT create_distributed_table('$table', '@{[ $by // 'id' ]}')"
	);
	return defined $options ? sql("SELECT cdc.register('$table', $options)") : ();
}

# Each is [database, table, op, row, log file, hour].
sub ingest
{
	my @changes = @_;
	my @messages = map { sprintf <<'SQL', @$_[ 2, 3, 0, 1, 4, 5 ] } @changes;
('debezium', '{"op": "%s", "after": %s, "source": {"connector": "mysql", "db": "%s", "table": "%s",
  "file": "bin.%d", "pos": 1, "row": 0, "ts_ms": %d000000}}')
SQL
	return sql('INSERT INTO cdc.messages (format, message) VALUES '
		  . join(', ', @messages)
		  . '; SELECT FROM cdc.apply()');
}

sub feeds
{
	for my $by (qw(shard id))
	{
		distributed(
			"by_$by",
			'shard text, id int, PRIMARY KEY (shard, id)',
			"feed_column => 'shard', source_table => 'shop_*.$by'", $by);
		ingest(
			[ 'shop_eu', $by, 'c', '{"id": 1}', 800, 1 ],
			[ 'shop_us', $by, 'c', '{"id": 1}', 3, 1 ]);
		ingest([ 'shop_us', $by, 't', 'null', 5, 1 ], [ 'shop_us', $by, 'c', '{"id": 3}', 6, 1 ]);
		ingest([ 'shop_us', $by, 'c', '{"id": 2}', 4, 1 ]);
		is( rows_of("by_$by"),
			'(shop_eu,1) (shop_us,3)',
			"distributed by $by, a truncate empties one feed");
	}

	distributed('accounts', 'id int PRIMARY KEY, plan text', "history => 'accounts_history'");
	ingest([ 'crm', 'accounts', 'c', '{"id": 1, "plan": "free"}', 900, 1714000 ]);
	ingest([ 'crm', 'accounts', 'u', '{"id": 1, "plan": "paid"}', 1, 1714100 ]);
	is(sql('SELECT reason FROM cdc.held'), 'position_reset', 'a log that starts again is noticed');
	sql("SELECT cdc.new_epoch('accounts', to_timestamp(1714050000)); SELECT cdc.apply()");
	is(sql('SELECT plan, valid_to IS NULL FROM accounts_history ORDER BY valid_from'),
		"free|f\npaid|t", 'and a new epoch releases its changes');
	return;
}

sub fields
{
	distributed('people', 'id int PRIMARY KEY, display_name text, pay numeric', <<'SQL');
rename => '{"no": "id"}', snake_case => true, exclude => 'ssn', text_format => '{"decimal": ",", "thousands": "."}'
SQL
	sql(<<'SQL');
CREATE TABLE export (no, "displayName", pay, ssn) AS VALUES ('1.000', 'Ann', '1,5', 'x'), ('2', 'Bo', '2', 'y');
SELECT create_distributed_table('export', 'no', colocate_with => 'none');
SELECT cdc.merge_snapshot('people', 'export', 1);
SQL
	is( rows_of('people'),
		'(1000,Ann,1.5) (2,Bo,2)',
		'fields are renamed, dropped and read by their format');
	is(sql("SELECT count(*) FROM cdc.reconcile('people', 'export')"), 0, 'in a comparison too');
	sql("DELETE FROM export WHERE no = '2'");
	is(sql("SELECT duplicates, deleted FROM cdc.merge_snapshot('people', 'export', 2)"),
		'1|1', 'a snapshot deletes what it lacks');

	distributed('users', 'id int PRIMARY KEY, name text', "retention => '1 day'");
	sql(<<'SQL');
SELECT cdc.ingest('json', value, seq, 'p0', 'users', jsonb_build_object('key', key))
FROM (VALUES (3, 1, NULL), (1, 1, '{"name": "Ann"}'), (2, 2, '{"name": "Bo"}')) AS records (seq, key, value);
SELECT cdc.apply();
SQL
	is(rows_of('users'), '(2,Bo)', "a record's key finds its shard");
	return;
}

sub clock_times
{
	$_->safe_psql('postgres', "ALTER SYSTEM SET timezone = 'Asia/Tokyo'; SELECT pg_reload_conf()")
	  for @workers;
	for my $type (qw(date timestamp))
	{
		my $table = "timed_$type";

		distributed(
			$table,
			"id int, part text, at $type, UNIQUE NULLS NOT DISTINCT (id, part)",
			"key => 'id, part', history => '${table}_history'");
		sql(<<"SQL");
INSERT INTO cdc.inbox (target, version, op, data) VALUES
    ('$table', '1', 'i', '{"id": 1, "part": null, "at": "2024-01-01"}'),
    ('$table', '1', 'i', '{"id": 1, "part": "b", "at": "2024-01-05"}'),
    ('$table', '2', 'u', '{"id": 1, "part": null, "at": "2024-02-01"}');
SELECT cdc.apply();
SELECT cdc.register('$table', history_time => 'at');
SQL
		is( sql("SELECT valid_from_time, valid_to_time FROM ${table}_history ORDER BY 1") =~
			  s/2024-| 00:00:00\+00//gr,
			"01-01|02-01\n01-05|\n02-01|",
			"a history gets its times from a column of type $type");
	}
	sql("SELECT cdc.register('accounts', history_time => 'commit')");
	is(sql("SELECT count(*) FROM accounts_history WHERE valid_from_time = '-infinity'"),
		2, 'or starts without any');

	distributed('written', 'id int PRIMARY KEY, at text', "history => 'written_history'");
	sql(q{SELECT cdc.stage('written', 'a', 1, 'i', '{"id": 1, "at": "2024-01-01"}'); SELECT cdc.apply()}
	);
	like(
		error_of("SELECT cdc.register('written', history_time => 'at')"),
		qr/Change the column's type/,
		'text is refused');
	return;
}

sub readers_and_erasure
{
	my $changes =
	  "SELECT string_agg((key ->> 'id') || ' ' || deleted, ', ' ORDER BY key) FROM cdc.changes('clients', 'job')";

	distributed('clients', 'id int PRIMARY KEY, name text', "history => 'clients_history'");
	my $send = <<'SQL';
INSERT INTO cdc.inbox (target, version, op, data) VALUES
    ('clients', '1', 'i', '{"id": 1, "name": "Secret"}'), ('clients', '1', 'i', '{"id": 2, "name": "Bo"}'),
    ('clients', '2', 'u', '{"id": 1, "name": "Secret too"}');
SELECT cdc.apply();
SQL
	sql($send);
	my $join =
	  "SELECT count(*) FROM cdc.changes('clients', 'joined') JOIN clients ON id = (key ->> 'id')::int";
	like(
		error_of("$join WHERE id = 1"),
		qr/This node is a worker/,
		'a reader is refused on a worker');
	is(sql($join), 2, 'but can be joined with all shards');
	is(sql($changes), '1 false, 2 false', 'a new reader gets the rows of every shard');
	sql(q{SELECT cdc.stage('clients', 'a', 3, 'd', '{"id": 2}'); SELECT cdc.apply()});
	sql("SELECT alter_distributed_table('clients', shard_count => 5, cascade_to_colocated => false)"
	);
	is(sql($changes), '2 true', 'and then the changes, also after the shards were made anew');

	sql(q{SELECT cdc.forget('clients', '{"id": 1}');} . $send);
	is(sql('SELECT count(*) FROM clients; SELECT name FROM clients_history'),
		"0\nBo", 'an erased key stays erased');
	is(sql($changes), '1 true', 'which its reader hears of');
	for my $server ($node, @workers)
	{
		my ($dump) = run_command([ 'pg_dump', '--data-only', $server->connstr('postgres') ]);
		ok($dump =~ /COPY/ && $dump !~ /Secret|@{[ unpack 'H*', 'Secret' ]}/,
			'a dump of ' . $server->name . ' lacks its values');
	}
	return;
}

sub keyless
{
	distributed('bag', 'id int');
	like(
		error_of("SELECT cdc.register('bag', keyless => true)"),
		qr/keyless.*Citus|Citus.*keyless/s,
		'a keyless target is refused');
	sql("CREATE TABLE sack (id int); SELECT cdc.register('sack', keyless => true)");
	like(
		error_of(
			"SELECT create_distributed_table('sack', 'id'); SELECT cdc.stage('sack', 'a', 1, 'i', '{\"id\": 1}'); SELECT cdc.apply('sack')"
		),
		qr/keyless.*Citus|Citus.*keyless/s,
		'also if it is distributed later');
	is(sql("SELECT undistribute_table('sack'); SELECT FROM cdc.apply('sack'); TABLE sack"),
		1, 'until that is undone');
	return;
}

sub subscription
{
	my $source = start_publisher();
	my $there = sub { $source->safe_psql('postgres', $_[0]) };
	my $all_same = sub {
		is(sync($node, 'shop'), '', "sync $_[0]");
		same_rows($source, $_, $node, "shop.$_", "$_ $_[0]") for qw(orders items kinds);
	};

	$there->(<<'SQL');
CREATE TABLE orders (id int PRIMARY KEY, status text);
CREATE TABLE items (id int, line int, qty int, PRIMARY KEY (id, line));
CREATE TABLE kinds (id int PRIMARY KEY);
INSERT INTO orders SELECT n, 'new' FROM generate_series(1, 50) n;
INSERT INTO items SELECT n, 1, n FROM generate_series(1, 50) n;
INSERT INTO kinds VALUES (1);
SQL
	add_server($node, 'shop', $source);
	sql('CREATE SCHEMA shop');
	distributed('shop.orders', 'id int PRIMARY KEY, status text');
	sql(<<'SQL');
INSERT INTO shop.orders VALUES (1, 'wrong'), (99, 'extra');
CREATE TABLE shop.kinds (id int PRIMARY KEY);
SELECT create_reference_table('shop.kinds');
SELECT cdc.subscribe('shop', 'shop', history => true);
SQL
	$all_same->('after the copy');

	sql("SELECT create_distributed_table('shop.items', 'id')");
	$there->(<<'SQL');
BEGIN;
UPDATE orders SET status = 'paid' WHERE id < 9;
UPDATE orders SET id = 100 WHERE id = 10;
DELETE FROM items WHERE id < 5;
INSERT INTO kinds VALUES (2);
COMMIT;
SQL
	$all_same->('once a copied table is distributed');
	is(sql('SELECT status FROM shop.orders_history WHERE id = 2 ORDER BY valid_from'),
		"new\npaid", 'the history is kept');

	for my $change (
		"ALTER TABLE orders ADD note text DEFAULT 'none'",
		'ALTER TABLE orders RENAME status TO state',
		'ALTER TABLE items ALTER qty TYPE bigint',
		'ALTER TABLE items ALTER qty TYPE numeric USING qty + 0.25',
		'ALTER TABLE items ALTER qty TYPE int',
		'TRUNCATE items')
	{
		$there->(
			"$change; UPDATE orders SET note = note || '.' WHERE id = 1; INSERT INTO items SELECT 1, count(*) + 1, 1 FROM items; INSERT INTO kinds SELECT max(id) + 1 FROM kinds"
		);
		$all_same->("after $change");
	}

	is(sql("SELECT count(*) FROM cdc.verify('shop')"), 0, 'the tables verify');
	is(sql(<<'SQL'), "pa|paid\n2|2.25", 'the history follows a cast that alters values');
BEGIN;
ALTER TABLE shop.orders ALTER state TYPE varchar(2) USING state::varchar(2);
SELECT state, state_old FROM shop.orders_history WHERE id = 2 AND valid_to IS NULL;
ROLLBACK;
CREATE TABLE rounded (id int PRIMARY KEY, n numeric);
DO $$ BEGIN
    PERFORM create_distributed_table('rounded', 'id'), cdc.register('rounded', history => 'rounded_history');
    PERFORM cdc.stage('rounded', NULL, 1, 'i', '{"id": 1, "n": 2.25}'), cdc.apply('rounded');
END $$;
ALTER TABLE rounded ALTER n TYPE int;
SELECT n, n_old FROM rounded_history;
SQL
	like(
		error_of('ALTER TABLE shop.orders ALTER state TYPE text USING upper(state)'),
		qr/cannot compute column "state" anew/,
		'and refuses an expression that it cannot follow');
	sql("UPDATE shop.orders SET note = 'spoilt' WHERE id = 3; DELETE FROM shop.items");
	is(sql("SELECT count(*) FILTER (WHERE repaired) FROM cdc.verify('shop', repair => true)"),
		2, 'differences are repaired');
	$all_same->('after the repair');
	sql("DELETE FROM shop.orders WHERE id < 20; SELECT cdc.resync('shop')");
	$all_same->('after a new copy');

	$there->(
		'ALTER TABLE orders ALTER id TYPE bigint; INSERT INTO orders VALUES (200); INSERT INTO kinds VALUES (50)'
	);
	like(
		sync($node, 'shop'),
		qr/type of distribution column "id".*undistribute_table/s,
		'a distribution column keeps its type');
	is(table_states($node, 'shop'), 'public.orders error', 'which stops only its table');
	same_rows($source, 'kinds', $node, 'shop.kinds', 'while the others go on');
	sql("SELECT undistribute_table('shop.orders'), undistribute_table('shop.orders_history'); SELECT cdc.resync('shop', 'shop.orders')"
	);
	$all_same->('after following the hint');

	sql("SELECT create_distributed_table('shop.orders', 'id'); SELECT alter_distributed_table('shop.items', shard_count => 3, cascade_to_colocated => false)"
	);
	$there->('DELETE FROM orders WHERE id = 200; UPDATE items SET qty = 7');
	$all_same->('after Citus has replaced the tables');
	sql("SELECT cdc.unsubscribe('shop')");
	return;
}

feeds();
fields();
clock_times();
readers_and_erasure();
keyless();
subscription();

done_testing();
