# Citus targets case by case: where things are kept, bad events, changes of the
# table, roles, and what is refused.
use strict;
use warnings FATAL => 'all';

use Cdc::Citus qw(start_cluster);
use Cdc::Test qw(literal);
use PostgreSQL::Test::Utils qw(slurp_file system_or_bail);
use Test::More;

my ($node, @workers) = start_cluster();
my $database = 'postgres';

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql($database, $sql) =~ s/\A\n+//r;
}

sub error_of
{
	my ($sql, $where) = @_;
	return (($where // $node)->psql($database, $sql))[2];
}

# Applies events, each [version, op, data, old key], in one call.  Their ids are their versions.
sub send_sql
{
	my ($table, @events) = @_;
	my $rows = join ', ', map {
		'(' . join(', ', map { literal($_) } $table, @$_[ 0, 0, 1, 2, 3 ]) . ')'
	} @events;
	return "INSERT INTO cdc.inbox VALUES $rows;\n"
	  . "SELECT applied, stale, duplicates, held FROM cdc.apply('$table');\n";
}

sub send_events
{
	my @arguments = @_;
	return sql(send_sql(@arguments));
}

sub rows_of
{
	my ($table) = @_;
	return sql("SELECT string_agg(r::text, ' ' ORDER BY r) FROM $table r");
}

sub held
{
	my ($table) = @_;
	return sql("SELECT string_agg(event_id || ' ' || reason, ', ' ORDER BY event_id) "
		  . "FROM cdc.held WHERE target = '$table'::regclass");
}

sub local_state
{
	my ($table) = @_;
	return sql("SELECT count(*) FROM cdc.state JOIN cdc.registry ON id = target_id "
		  . "WHERE target = '$table'::regclass");
}

# The first lines of a target's life, and a test that it still remembers them.
my @FIRST = ([ 10, 'i', '{"id": 1, "v": "new"}' ], [ 11, 'd', '{"id": 2}' ]);
my $late_version = 0;

sub remembers_ok
{
	my ($table, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @late = map { [ --$late_version, 'i', qq({"id": $_, "v": "old"}) ] } 1, 2;

	is(send_events($table, @FIRST, @late) . ' ' . rows_of($table), '0|2|2|0 (1,new)', $name);
	like(error_of("TRUNCATE $table"), qr/is a cdc_apply target/, "$name: TRUNCATE is refused");
	return;
}

sub where_things_are_kept
{
	sql(<<'SQL');
CREATE TABLE orders (tenant text, id int, v text, PRIMARY KEY (id, tenant));
SELECT create_distributed_table('orders', 'tenant');
SELECT cdc.register('orders', history => 'orders_history');
CREATE TABLE feed AS SELECT 't' || n % 20 AS tenant, n AS id, 'v' AS v, n AS version
  FROM generate_series(1, 200) n;
SELECT create_distributed_table('feed', 'id');
SELECT cdc.merge('orders', 'feed', consume => true);
SQL
	is(sql(<<'SQL'), "200|200|0\n0|0|0\n1", 'rows, state and history are colocated on the workers');
SELECT (SELECT count(*) FROM orders_cdc_state), (SELECT count(*) FROM orders_history), (SELECT count(*) FROM feed);
SELECT pg_relation_size('orders'), pg_relation_size('orders_history'), (SELECT count(*) FROM cdc.state);
SELECT count(DISTINCT colocationid) FROM pg_dist_partition WHERE logicalrelid::text LIKE 'orders%';
SQL
	is(sql(<<'SQL'), '0', "each tenant's versions are beside its rows");
SELECT count(*) FROM (SELECT tenant, count(*) FROM orders GROUP BY 1
  EXCEPT SELECT key_part_2, count(*) FROM orders_cdc_state GROUP BY 1) d
SQL

	my $long = 'x' x 1000;
	is( send_events('orders', [ 302, 'd', qq({"tenant": "$long", "id": 1}) ]) . ' '
		  . send_events('orders', [ 301, 'i', qq({"tenant": "$long", "id": 1}) ]) . ' '
		  . local_state('orders'),
		'1|0|0|0 0|1|0|0 1',
		'a key too long to read back keeps its version on the coordinator');

	like(
		error_of("SELECT cdc.register('orders', soft_delete => 'v')"),
		qr/cannot change soft_delete/,
		'options that the state depends on stay');
	like(
		error_of('DROP TABLE orders_cdc_state'),
		qr/holds the versions of target "orders"/,
		'the state cannot be dropped');
	is( sql(    "SELECT cdc.reset('orders'); SELECT count(*) FROM orders UNION ALL "
			  . 'SELECT count(*) FROM orders_cdc_state UNION ALL SELECT count(*) FROM orders_history'
		),
		"0\n0\n0",
		'reset empties all three');

	my $left = "SELECT count(*) FROM pg_class WHERE relname LIKE 'orders_cdc_state%'";
	for my $end (
		"SELECT cdc.unregister('orders'); TRUNCATE orders",
		"SELECT cdc.register('orders'); DROP TABLE orders")
	{
		sql($end);
		is( join(
				'',
				map {
					$_->safe_psql('postgres',
						"SET citus.show_shards_for_app_name_prefixes = '*'; $left")
				} $node,
				@workers),
			'000',
			"no state is left after $end");
	}
	return;
}

sub types_of_column
{
	my %values = (
		'bigint' => [ '-9223372036854775808', '100' ],
		'numeric' => [ '1.50', 'NaN' ],
		'float8' => [ '0.1', '-1e300' ],
		'varchar(9)' => [ '', q{a,"b'} ],
		'text COLLATE "C"' => [ 'NULL', '{ }' ],
		'char(3)' => [ 'a', 'abc' ],
		'uuid' => [ map { $_ x 32 } 0, 'f' ],
		'bytea' => [ '\\\\x0000ff', '\\\\x' ],
		'date' => [ '2024-02-03', 'infinity' ],
		'timestamptz' => [ '2024-02-03 04:05:06.789+02', '-infinity' ],
		'mood' => [ 'sad', 'glad' ]);

	sql("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN positive int NOT NULL CHECK (VALUE > 0)"
	);
	for my $type (sort keys %values)
	{
		my ($kept, $gone) = map { '"k": "' . s/"/\\"/gr . '"' } @{ $values{$type} };
		my $script = <<"SQL";
SET datestyle = 'SQL, DMY';
CREATE TABLE typed (k $type PRIMARY KEY, p positive, d date, a int[], j json, b bit(3));
SELECT create_distributed_table('typed', 'k', colocate_with => 'none');
SELECT cdc.register('typed', history => 'typed_history');
SQL
		$script .=
		  send_sql('typed', [ 1, 'i', qq({$kept, "p": 1}) ], [ 2, 'i', qq({$gone, "p": 1}) ])
		  . send_sql(
			'typed',
			[
				5, 'u',
				qq({$kept, "p": 2, "d": "2024-02-03", "a": [1, null], "j": {"x": 1}, "b": "101"})
			],
			[ 6, 'd', "{$gone}" ]
		  ) . send_sql('typed', [ 3, 'u', qq({$kept, "p": 3}) ], [ 4, 'i', qq({$gone, "p": 3}) ]);
		is( sql(    "${script}SELECT p, d, a, j, b FROM typed; SELECT count(*) FROM typed_history; "
				  . 'SELECT count(*) FROM typed_cdc_state; DROP TABLE typed, typed_history'),
			qq(2|0|0|0\n2|0|0|0\n0|2|0|0\n2|03/02/2024|{1,NULL}|{"x": 1}|101\n5\n2),
			"distributed by $type");
	}
	return;
}

sub bad_events
{
	sql(<<'SQL');
CREATE TABLE kinds (id int PRIMARY KEY);
SELECT create_reference_table('kinds');
CREATE TABLE heads (t int, id int, code int CHECK (code > 0), kind int, PRIMARY KEY (t, id), UNIQUE (t, code));
CREATE TABLE lines (t int, id int, head int NOT NULL, PRIMARY KEY (t, id));
SELECT create_distributed_table('heads', 't'), create_distributed_table('lines', 't');
ALTER TABLE heads ADD FOREIGN KEY (kind) REFERENCES kinds;
ALTER TABLE lines ADD FOREIGN KEY (t, head) REFERENCES heads;
SQL
	send_events(
		'heads',
		(map { [ $_, 'i', qq({"t": $_, "id": 1, "code": 1}) ] } 1 .. 5),
		[ 6, 'i', '{"t": 1, "id": 2, "code": -1}' ],
		[ 7, 'i', '{"t": 1, "id": 3, "code": 1}' ],
		[ 8, 'i', '{"t": 2, "id": 2, "kind": 9}' ]);
	is( held('heads') . '; ' . sql('SELECT count(*) FROM heads'),
		'6 constraint, 7 constraint, 8 constraint; 5',
		'bad events are held and the others applied');

	is(send_events('lines', [ 9, 'i', '{"t": 2, "id": 1, "head": 2}' ]), '0|0|0|1',
		'a child waits');
	send_events('kinds', [ 10, 'i', '{"id": 9}' ]);
	is(rows_of('lines'), '(2,1,2)', 'a row of a reference table releases child and grandchild');
	send_events('heads', [ 11, 'u', '{"t": 1, "id": 1, "code": 2}' ]);
	is(held('heads'), '6 constraint', 'a unique value is taken once it is free');

	is(send_events('heads', [ 13, 'd', '{"t": 2, "id": 2}' ]), '0|0|0|1', 'a parent waits');
	send_events('lines', [ 12, 'd', '{"t": 2, "id": 1}' ]);
	is(held('heads'), '6 constraint', 'and goes after its child');

	send_events(
		'heads',
		[ 14, 'u', '{"t": 1, "id": 1, "code": 1}' ],
		[ 15, 'u', '{"t": 1, "id": 3, "code": 2}' ]);
	is(rows_of('(SELECT id, code FROM heads WHERE t = 1)'),
		'(1,1) (3,2)', 'two rows swap a unique value');

	send_events(
		'heads',
		[ 16, 'u', '{"t": 3, "id": 7}', '{"t": 3, "id": 1}' ],
		[ 17, 'u', '{"t": 9, "id": 1}', '{"t": 4, "id": 1}' ]);
	is( rows_of('(SELECT * FROM heads WHERE t > 2)'),
		'(3,7,1,) (5,1,1,) (9,1,1,)',
		'keys change within and between shards');

	sql('ALTER TABLE lines ADD FOREIGN KEY (t, head) REFERENCES heads ON DELETE CASCADE');
	send_events('heads', [ 18, 'u', '{"t": 8, "id": 1}', '{"t": 5, "id": 1}' ]);
	like(
		sql("SELECT detail FROM cdc.held WHERE event_id = '18'"),
		qr/cannot change the distribution column/,
		'but not between shards if the delete would cascade');
	return;
}

sub conversions
{
	sql('CREATE TABLE moved (id int PRIMARY KEY, v text); CREATE TABLE lookup (v text PRIMARY KEY); '
		  . "INSERT INTO lookup VALUES ('new'); SELECT create_reference_table('lookup')");
	send_events('moved', @FIRST, [ 99, 'i', '{"id": "bad"}' ]);
	for my $conversion (
		"SELECT create_distributed_table('moved', 'id')",
		"SELECT truncate_local_data_after_distributing_table('moved')",
		"SELECT alter_distributed_table('moved', shard_count => 3, cascade_to_colocated => false)",
		"SELECT undistribute_table('moved')",
		'ALTER TABLE moved ADD CONSTRAINT f FOREIGN KEY (v) REFERENCES lookup',
		'ALTER TABLE moved DROP CONSTRAINT f',
		"SELECT citus_add_local_table_to_metadata('moved')",
		"SELECT create_reference_table('moved')",
		"SELECT undistribute_table('moved')",
		"SELECT create_distributed_table_concurrently('moved', 'id')",
		"SELECT citus_move_shard_placement(shardid, nodename, nodeport, nodename, @{[ $workers[1]->port ]}, 'block_writes') "
		. "FROM citus_shards WHERE table_name = 'moved'::regclass AND nodeport = @{[ $workers[0]->port ]} LIMIT 1"
	  )
	{
		sql($conversion);
		remembers_ok('moved', substr $conversion, 0, 60);
	}
	is(held('moved'), '99 bad_value', 'held events have come along');

	my $long = 'a_name_long_enough_for_citus_to_shorten_it_in_each_of_its_shards';
	sql("CREATE TABLE $long (id int PRIMARY KEY, v text); SELECT create_distributed_table('$long', 'id')"
	);
	send_events($long, @FIRST);
	sql("SELECT undistribute_table('$long')");
	remembers_ok($long, 'a long name');

	sql('CREATE SCHEMA tenant; CREATE TABLE tenant.t (id int PRIMARY KEY, v text)');
	send_events('tenant.t', @FIRST);
	sql("SELECT citus_schema_distribute('tenant')");
	remembers_ok('tenant.t', 'a distributed schema');
	sql("SELECT citus_schema_undistribute('tenant')");
	remembers_ok('tenant.t', 'an undistributed schema');
	return;
}

sub other_tables
{
	is( sql(
			<<'SQL' . send_sql('parted', [ 1, 'i', '{"id": 1, "part": 1, "extra": "x"}' ], [ 2, 'i', '{"id": 1, "part": 2}' ]) . 'COMMIT'),
BEGIN;
CREATE TABLE parted (id int, part int, n bigint GENERATED ALWAYS AS IDENTITY,
  twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY (id, part)) PARTITION BY LIST (part);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
SELECT create_distributed_table('parted', 'id');
SELECT cdc.register('parted', unknown_columns => 'add');
SQL
		'1|0|0|1',
		'a partitioned table, made and filled in one transaction');
	sql('CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2)');
	send_events('parted', [ 3, 'u', '{"id": 1, "part": 1, "n": 50}' ]);
	is( rows_of('(SELECT part, n = 50, twice, extra FROM parted)'),
		'(1,t,2,x) (2,f,2,)',
		'with identity, generated and added columns');

	for my $type ("'timestamp, bigint'", 'NULL')
	{
		is( sql(
				<<"SQL"), '("2024-01-01 00:00:00",2)', "a history with a row type of version, declared $type");
CREATE TABLE paired (id int PRIMARY KEY);
SELECT cdc.register('paired', history => 'paired_history', version_type => $type);
SELECT create_distributed_table('paired', 'id');
SELECT cdc.stage('paired', 'a', ROW('2024-01-01'::timestamp, 2), 'i', '{"id": 1}') \\gset
SELECT FROM cdc.apply('paired');
SELECT valid_from FROM paired_history;
DROP TABLE paired, paired_history;
SQL
	}
	return;
}

sub roles
{
	sql(<<'SQL');
CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE cat LOGIN;
GRANT USAGE ON SCHEMA cdc TO ann, bob, cat;
GRANT CREATE ON SCHEMA public TO ann, cat;
SET ROLE ann;
CREATE TABLE anns (id int PRIMARY KEY, v text);
SELECT create_distributed_table('anns', 'id');
SELECT cdc.register('anns');
GRANT SELECT, INSERT, UPDATE, DELETE ON anns TO bob;
SQL
	is(sql('SET ROLE bob; ' . send_sql('anns', @FIRST)),
		'2|0|0|0', "one role writes to another's target");
	like(
		error_of('SET ROLE bob; TABLE anns_cdc_state'),
		qr/permission denied/,
		'but cannot read its state');
	is(sql(<<'SQL'), "t\n1|newer\n\n0", 'a superuser repairs and resets it');
CREATE TEMP VIEW truth AS SELECT 1 AS id, 'newer' AS v;
SELECT repaired FROM cdc.reconcile('anns', 'truth', repair => true);
TABLE anns;
SELECT cdc.reset('anns');
SELECT count(*) FROM anns;
SQL
	send_events('anns', @FIRST);
	sql('ALTER TABLE anns OWNER TO cat; DROP OWNED BY ann');
	remembers_ok('anns', 'a new owner');
	sql(q{SET ROLE cat; SELECT cdc.stage('anns', 'late', 20, 'i', '{"id": 3}'); DROP TABLE anns});
	is(sql('SET ROLE cat; SELECT event_id, reason FROM cdc.held'),
		'late|target_dropped', 'who sees what was pending when it is dropped');
	return;
}

sub dump_and_restore
{
	my $dump = "$PostgreSQL::Test::Utils::tmp_check/dump.sql";

	sql(    'CREATE TABLE dumped (id int PRIMARY KEY, v text); '
		  . "SELECT create_distributed_table('dumped', 'id')");
	send_events('dumped', @FIRST);
	system_or_bail('pg_dump', '--extension=cdc_apply', '-f', $dump, $node->connstr('postgres'));
	sql('CREATE DATABASE plain');
	$database = 'plain';
	sql(slurp_file($dump));
	remembers_ok('dumped', 'restored without Citus');
	is(sql("SELECT to_regclass('dumped_cdc_state')") . local_state('dumped'),
		1, 'where its state is back in cdc.state');

	$workers[0]->safe_psql('postgres', 'CREATE DATABASE plain');
	$_->safe_psql('plain', 'CREATE EXTENSION citus') for $node, $workers[0];
	sql(sprintf "SELECT citus_set_coordinator_host('%s', %d); SELECT citus_add_node('%s', %d)",
		map { ($_->host, $_->port) } $node,
		$workers[0]);
	sql("SELECT cdc.register('dumped'); SELECT create_distributed_table('dumped', 'id')");
	remembers_ok('dumped', 'Citus installed later');
	$database = 'postgres';
	return;
}

sub refusals
{
	my %refused = (
		'an array or a domain' =>
		  "ALTER TABLE no ALTER id TYPE positive; SELECT create_distributed_table('no', 'id')",
		'replicated, range or append' =>
		  "SET citus.shard_replication_factor = 2; SELECT create_distributed_table('no', 'id')",
		'checked at commit' =>
		  "SELECT create_reference_table('no'); ALTER TABLE no ADD UNIQUE (id) INITIALLY DEFERRED",
		'hidden from its owner' =>
		  "SELECT create_distributed_table('no', 'id'); ALTER TABLE no OWNER TO cat; "
		  . 'ALTER TABLE no ENABLE ROW LEVEL SECURITY; ALTER TABLE no FORCE ROW LEVEL SECURITY',
		'at this isolation level' =>
		  "SELECT create_distributed_table('no', 'id'); BEGIN ISOLATION LEVEL REPEATABLE READ");

	for my $why (sort keys %refused)
	{
		like(
			error_of(
				"CREATE TABLE no (id int PRIMARY KEY); $refused{$why}; SELECT cdc.register('no')"),
			qr/$why/,
			"refused: $why");
		sql('DROP TABLE no');
	}
	like(
		error_of(send_sql('moved', @FIRST), $workers[0]),
		qr/Send events to the coordinator/,
		'a worker takes no events');
	return;
}

my ($example) = slurp_file('docs/citus.md') =~ /^```sql\n(.*?)^```/ms;
is(sql("BEGIN; $example ROLLBACK"), "2\n7|1|paid", "the manual's example");

where_things_are_kept();
types_of_column();
bad_events();
conversions();
other_tables();
roles();
dump_and_restore();
refusals();

sql('DROP EXTENSION cdc_apply');
is(error_of('TRUNCATE moved'), '', 'the guard goes with the extension');

done_testing();
