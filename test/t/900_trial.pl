# Everything at once, while processes and servers are killed: a PostgreSQL subscription with DDL
# and verification, Kafka, merges, snapshots, a reader of changes, pruning and the outbox.
# The expected tables are kept in Perl.
#
# A round ends with one kill.  CDC_TEST_MINUTES spreads the rounds over that time, and reports
# memory and storage along the way.
use strict;
use warnings FATAL => 'all';

use Cdc::Kafka qw(start_kafka kafka subscribe_sql avro_record);
use Cdc::Subscription qw(start_publisher add_server sync same_rows table_states
  keep_running stop_running);
use Cdc::Test qw(rounds pick chance between mismatches);
use Cdc::Worker qw(start_worker_node await);
use Digest::MD5 qw(md5_hex);
use IPC::Run;
use List::Util qw(max shuffle sum0);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use Time::HiRes qw(sleep time);

my $RETENTION = "retention => '2 minutes'";
my $rounds = rounds(8);
my $round_seconds = ($ENV{CDC_TEST_MINUTES} // 0) * 60 / $rounds;

# The server never stays up for the minute that autovacuum waits by default.
my $node = start_worker_node(
	"cdc_apply.max_backoff = '200ms'",
	"cdc_apply.note_retention = '2min'",
	'restart_after_crash = on',
	'max_worker_processes = 16',
	'autovacuum_naptime = 2s',
	'client_min_messages = error',
	'log_statement = none');
my $broker = start_kafka($node);
my $source = start_publisher();
my $directory = PostgreSQL::Test::Utils::tempdir();
my $transfers = "$directory/transfers.sql";

sub there { my ($sql) = @_; return $source->safe_psql('postgres', $sql); }
sub here { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sub lines
{
	my ($rows) = @_;
	return join "\n", map { "$_|$rows->{$_}" } sort { $a <=> $b } keys %$rows;
}

there(<<'SQL');
CREATE TABLE debit (id int PRIMARY KEY, amount int NOT NULL);
CREATE TABLE credit (LIKE debit INCLUDING ALL);
INSERT INTO debit SELECT n, 0 FROM generate_series(1, 2000) n;
INSERT INTO credit TABLE debit;
SQL
append_to_file($transfers, <<'SQL');
\set a random(1, 2000)
\set b random(1, 2000)
\set amount random(1, 9)
BEGIN;
UPDATE debit SET amount = amount - :amount WHERE id = :a;
UPDATE credit SET amount = amount + :amount WHERE id = :b;
COMMIT;
SQL

kafka(topic => $_, 4) for qw(items bus);
kafka(
	schema => 1,
	avro_record(
		'Envelope',
		op => 'string',
		source => avro_record('Source', table => 'string', lsn => 'long'),
		before => [ 'null', avro_record('Value', id => 'int', v => 'int') ],
		after => [qw(null Value)]));
add_server($node, 'src', $source);
here(
	<<"SQL" . subscribe_sql('k', $broker, 'items bus', 'debezium', schema_registry => kafka('registry_url')));
CREATE TABLE items (id int PRIMARY KEY, v int);
CREATE TABLE mirror (LIKE items INCLUDING ALL);
CREATE TABLE prices (LIKE items INCLUDING ALL);
CREATE TABLE merged (id int PRIMARY KEY, v bigint NOT NULL DEFAULT 0);
CREATE TABLE sent (LIKE merged INCLUDING ALL);
SELECT cdc.register('items', $RETENTION);
SELECT cdc.register('prices', history => 'prices_history', $RETENTION);
SELECT cdc.register(t, sum_columns => 'v', $RETENTION) FROM unnest('{merged,sent}'::regclass[]) t;
SELECT cdc.set_handler('bus', 'kafka', '$broker/bus', lease => '3s');
SELECT cdc.subscribe('s', 'src', history => true);
CALL cdc.sync('s');
SELECT cdc.register(target, $RETENTION) FROM cdc.subscription_tables;
CREATE TABLE landing (n bigint, id int, v int);
CREATE TABLE dump (id int, v int);
SQL

my (%items, %sums, %prices, %snapshots, @unsent, $late_snapshot, @added);
my $serial = 0;

# A copy keeps the columns that its source drops, so without a limit the data itself would grow.
my $columns_to_add = 12;

sub ddl
{
	my $table = pick(qw(debit credit));
	my $column = 'c' . ++$serial;

	return "ALTER TABLE $table ALTER amount TYPE " . pick(qw(int bigint numeric)) if chance(0.2);
	return sprintf 'ALTER TABLE %s DROP %s', @{ shift @added } if @added > 2;
	if (@added && (chance(0.6) || !$columns_to_add))
	{
		my $old = $added[0][1];

		$added[0][1] = $column;
		return "ALTER TABLE $added[0][0] RENAME $old TO $column";
	}
	$columns_to_add--;
	push @added, [ $table, $column ];
	return "ALTER TABLE $table ADD $column int DEFAULT " . pick($serial, 'NULL', 'random() * 9');
}

# Out of order, in any partition, some twice, and some a round late.
sub produce_items
{
	my ($count) = @_;

	for (1 .. $count)
	{
		my $row = { id => between(1, 3000), v => ++$serial };
		my $deletes = chance(0.1);
		my $envelope = {
			op => $deletes ? 'd' : 'u',
			source => { table => 'items', lsn => $serial },
			($deletes ? 'before' : 'after') => $row
		};

		$items{ $row->{id} } = $serial;
		delete $items{ $row->{id} } if $deletes;
		push @unsent, map { [ undef, [ 1, $envelope ], between(0, 3) ] } 1 .. pick(1, 1, 2);
	}
	@unsent = shuffle @unsent;
	kafka(produce => 'items', [ splice @unsent, $count / 5 ]);
	return;
}

# Each movement is merged, and in the same transaction sent through the outbox to Kafka.
sub movements_sql
{
	my @movements = map { [ ++$serial, between(1, 500), between(-50, 99) ] } 1 .. between(1, 200);

	$sums{ $_->[1] } += $_->[2] for @movements;
	return <<"SQL";
BEGIN;
INSERT INTO landing VALUES @{[ join ', ', map { '(' . join(', ', @$_) . ')' } @movements ]};
SELECT count(cdc.send('bus', jsonb_build_object('op', 'u', 'after', jsonb_build_object('id', id, 'v', v),
    'source', jsonb_build_object('table', 'sent', 'lsn', n)), key => id::text)) FROM landing;
SELECT cdc.merge('merged', 'landing', version => 'n', event_id => 'n', consume => true);
COMMIT;
SQL
}

# Some come after the next one.
sub snapshot_sql
{
	my $version = ++$serial;
	my $earlier = $late_snapshot // '';

	$prices{ between(1, 1000) } = $version for 1 .. 30;
	delete $prices{ between(1, 1000) } for 1 .. 30;
	$prices{0} = $version;
	$snapshots{$version} = md5_hex(lines(\%prices));

	my $sql = <<"SQL";
BEGIN;
TRUNCATE dump;
INSERT INTO dump VALUES @{[ join ', ', map { "($_, $prices{$_})" } keys %prices ]};
SELECT cdc.merge_snapshot('prices', 'dump', $version);
COMMIT;
SQL
	$late_snapshot = chance(0.3) ? $sql : undef;
	return ($late_snapshot ? '' : $sql) . $earlier;
}

my $follow_sql = <<'SQL';
BEGIN;
CREATE TEMP TABLE changed ON COMMIT DROP AS SELECT (key ->> 'id')::int AS id FROM cdc.changes('items', 'mirror');
DELETE FROM mirror WHERE id IN (TABLE changed);
INSERT INTO mirror SELECT * FROM items WHERE id IN (TABLE changed);
COMMIT;
SELECT cdc.prune();
SQL

sub our_processes
{
	return split /\n/, here("SELECT pid FROM pg_stat_activity WHERE backend_type ~ '^cdc_apply'");
}

# The postmaster takes this for a crash, and recovers.
sub kill_hard
{
	my $start = "SELECT backend_start FROM pg_stat_activity WHERE backend_type = 'checkpointer'";
	my $before = here($start);

	kill 'KILL', here("SELECT pid FROM pg_stat_activity WHERE backend_type = 'cdc_apply launcher'")
	  or return;
	sleep 0.1 while (eval { here($start) } || $before) eq $before;
	return;
}

my @kills = (
	sub {
		my @pids;

		sleep 0.05 until @pids = our_processes();
		here('SELECT pg_terminate_backend(' . pick(@pids) . ')');
	},
	sub {
		here(
			"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type ~ '^cdc_apply' OR application_name = 'job'"
		);
	},
	\&kill_hard,
	sub { $node->stop('immediate'); $node->start },
	sub { $source->stop('immediate'); $source->start },
	sub { kafka(broker => $_) for qw(down up) });

sub private_megabytes
{
	my $status = eval { slurp_file("/proc/$_[0]/status") } // '';
	return $status =~ /^RssAnon:\s*(\d+)/m ? $1 / 1000 : 0;
}

sub live_megabytes
{
	return sum0(split /\n/, here(<<'SQL'));
SELECT format('SELECT coalesce(sum(pg_column_size(t.*)), 0) / 1e6 FROM %s t', oid::regclass)
FROM pg_class WHERE relnamespace = 'cdc'::regnamespace AND relkind = 'r' \gexec
SQL
}

my ($began, $verified, $alarms, $memory) = (time, 0, '', 0);
for my $round (1 .. $rounds)
{
	keep_running($source, $transfers, 150);
	there(ddl()) if chance(0.7);
	while (1)
	{
		here(movements_sql() . $follow_sql);
		produce_items(300);
		last if time >= $began + $round * $round_seconds;
		sleep 0.7;
	}

	# A crash also erases the lists of free index pages, unless a checkpoint has saved them.
	here('CHECKPOINT');
	my ($failed, $findings) = $node->psql('postgres', "SELECT * FROM cdc.verify('s')");
	$verified += !$failed;
	$alarms .= $findings;
	$memory = max($memory, sum0(map { private_megabytes($_) } our_processes()));

	# A job that may have been interrupted is simply run again.
	my $sql = movements_sql() . snapshot_sql() . $follow_sql;
	append_to_file("$directory/$round.sql", $sql);
	my $job = IPC::Run::start(
		[
			qw(psql -Xq -v ON_ERROR_STOP=1 -f),
			"$directory/$round.sql",
			$node->connstr('postgres') . ' application_name=job'
		],
		'>&',
		\my $ignored);
	produce_items(50);
	sleep rand 0.05;
	pick(@kills)->();
	$job->finish;
	here($sql);

	# Each crash erases the counts of dead rows that autovacuum goes by.
	here('VACUUM cdc.log');

	next if !$round_seconds || $round % max(1, int($rounds / 10));
	note sprintf
	  'figures: after %d kills, %d minutes and %d events: workers up to %d MB, live rows %.1f MB, internal tables %s',
	  $round, (time - $began) / 60, $serial, $memory, live_megabytes(), here(<<'SQL');
SELECT format('%s MB (%s)', sum(mb), array_to_string((array_agg(relname || ' ' || mb ORDER BY mb DESC))[:5], ', '))
FROM pg_class, round(pg_total_relation_size(oid) / 1e6) mb WHERE relnamespace = 'cdc'::regnamespace AND relkind = 'r'
SQL
	$memory = 0;
}
stop_running();
kafka(produce => 'items', \@unsent);
here($late_snapshot) if $late_snapshot;
await($node, 'SELECT NOT EXISTS (TABLE cdc.commands)');
is(sync($node, 's') . sync($node, 'k') . table_states($node, 's'),
	'', 'both subscriptions catch up');
here($follow_sql);

for my $table (qw(debit credit))
{
	my $columns = join ', ', 'id', 'amount', map { $_->[1] } grep { $_->[0] eq $table } @added;

	same_rows($source, $table, $node, "s.$table", "$table is exact", $columns);
	same_rows(
		$source, $table, $node,
		"s.${table}_history WHERE valid_to IS NULL",
		'as is its history', $columns);
}
is($alarms, '', 'no verification found a difference');
cmp_ok($verified, '>', $rounds / 2, 'and most of them ran');
is(here('TABLE items ORDER BY 1'), lines(\%items), 'the table from Kafka is exact');
is(mismatches($node, 'TABLE mirror', 'TABLE items'), '', 'as is its copy by cdc.changes');
is(here("TABLE $_ ORDER BY 1"), lines(\%sums), "the sums that were $_ are exact")
  for qw(merged sent);
is(here('TABLE prices ORDER BY 1'), lines(\%prices), 'the last snapshot is the table');
is(here(<<"SQL"), lines(\%snapshots), 'and the history has each one');
SELECT version, md5(string_agg(id || '|' || v, E'\\n' ORDER BY id))
FROM unnest('{@{[ join ',', keys %snapshots ]}}'::int[]) version
JOIN prices_history ON valid_from <= version AND (version < valid_to OR valid_to IS NULL) GROUP BY 1 ORDER BY 1
SQL
is(here('SELECT reason, detail FROM cdc.held LIMIT 3'), '', 'nothing is held');
unlike(
	slurp_file($node->logfile),
	qr/terminated by signal (?!9)|TRAP|already held/,
	'no crash but those that were meant');

done_testing();
