# Transfers and DDL at the source, while processes and both servers are killed again and again.
# No reader may see half a transfer, no verification may find anything, and the end is exact.
use strict;
use warnings FATAL => 'all';

use Cdc::Subscription qw(start_publisher add_server sync same_rows table_states
  keep_running stop_running);
use Cdc::Test qw(rounds pick between);
use Cdc::Worker qw(start_worker_node await);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $source = start_publisher();
my $node = start_worker_node("cdc_apply.max_backoff = '200ms'", 'restart_after_crash = on');
my $directory = PostgreSQL::Test::Utils::tempdir();

sub there { my ($sql) = @_; return $source->safe_psql('postgres', $sql); }
sub here { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

there(<<'SQL');
CREATE TABLE debit (id int PRIMARY KEY, amount int NOT NULL);
CREATE TABLE credit (id int PRIMARY KEY, amount int NOT NULL, note text);
CREATE TABLE journal (amount int);
ALTER TABLE journal REPLICA IDENTITY FULL;
CREATE TABLE moving (id int PRIMARY KEY, body text);
INSERT INTO debit SELECT n, 0 FROM generate_series(1, 200) n;
INSERT INTO credit SELECT n, 0 FROM generate_series(1, 200) n;
INSERT INTO moving SELECT n, (SELECT string_agg(md5(n || ' ' || i), '') FROM generate_series(1, 200) i)
FROM generate_series(1, 20) n;
SQL
append_to_file("$directory/transfer.sql", <<'SQL');
\set a random(1, 200)
\set b random(1, 200)
\set amount random(1, 9)
BEGIN;
UPDATE debit SET amount = amount - :amount WHERE id = :a;
UPDATE credit SET amount = amount + :amount WHERE id = :b;
INSERT INTO journal (amount) VALUES (:amount);
UPDATE moving SET id = -id WHERE abs(id) = :a;
COMMIT;
SQL

# A table that is being copied again in the background is behind the others, and the view says so.
append_to_file("$directory/read.sql", <<'SQL');
INSERT INTO reads
SELECT (SELECT sum(amount) FROM s.debit), (SELECT sum(amount) FROM s.credit), (SELECT coalesce(sum(amount), 0) FROM s.journal)
WHERE NOT EXISTS (SELECT FROM cdc.subscription_members WHERE state NOT IN (1, 3) AND source_name !~ 'new');
CREATE TEMP TABLE empties_the_caches () ON COMMIT DROP;
SQL

my ($serial, @added) = (0);

sub some_ddl
{
	my $table = pick(qw(debit credit journal moving));
	my $n = ++$serial;
	my @choices = (
		sub {
			push @added, [ $table, "c$n" ];
			"ALTER TABLE $table ADD c$n int DEFAULT " . pick($n, 'NULL', 'random() * 9');
		},
		sub {
			"ALTER TABLE @{[ pick(qw(debit credit)) ]} ALTER amount TYPE "
			  . pick(qw(int bigint numeric));
		},
		sub {
			"CREATE TABLE new$n AS SELECT id, amount FROM debit; ALTER TABLE new$n ADD PRIMARY KEY (id)";
		},
		sub { "VACUUM FULL $table" });
	my @on_columns = (
		sub { my ($t, $c) = @{ shift @added }; "ALTER TABLE $t DROP $c" },
		sub {
			my ($t, $c) = @{ $added[0] };
			$added[0][1] = "c$n";
			"ALTER TABLE $t RENAME $c TO c$n";
		},
		sub {
			my ($t, $c) = @{ $added[-1] };
			"UPDATE $t SET $c = $n WHERE ctid = (SELECT min(ctid) FROM $t)";
		});

	return pick(@choices, @added ? @on_columns : ())->();
}

my $ours = "FROM pg_stat_activity WHERE backend_type ~ 'cdc_apply (subscriptions|copy)'";
my @blows = (
	sub { here("SELECT pg_terminate_backend(pid) $ours") },
	sub {
		there(
			"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cdc_apply'"
		);
	},
	sub { $node->stop('immediate'); $node->start },
	sub { $source->stop(pick('immediate', 'fast')); $source->start },
	sub { here("SELECT cdc.resync('s', 's.@{[ pick(qw(debit journal moving)) ]}')") });

add_server($node, 'src', $source);
keep_running($source, "$directory/transfer.sql", 300);
here(
	"CREATE TABLE reads (debit numeric, credit numeric, journal numeric); SELECT cdc.subscribe('s', 'src', history => true)"
);
is(sync($node, 's'), '', 'the first copy');

# Between two transactions nothing is aborted, so nothing would release its locks for it.
for (1 .. 3)
{
	await($node, "SELECT count(*) = 1 $ours AND state = 'idle'");
	here("SELECT pg_terminate_backend(pid, 60000) $ours");
}
is(sync($node, 's'), '', 'a process that is ended while idle leaves no lock');

my ($verified, $alarms) = (0, '');
for my $round (1 .. rounds(20))
{
	keep_running($source, "$directory/transfer.sql", 300);
	keep_running($node, "$directory/read.sql", 100);
	there(some_ddl()) for 1 .. between(0, 2);
	sleep rand 0.4;
	my ($failed, $findings) = $node->psql('postgres', "SELECT * FROM cdc.verify('s')");
	$verified += !$failed;
	$alarms .= $findings;
	pick(@blows)->();
	sleep rand 0.2;
}
stop_running();

is(sync($node, 's'), '', 'sync');
is(table_states($node, 's'), '', 'every table streams');
for my $table (split /\n/, there("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))
{
	my $columns = there(
		"SELECT string_agg(attname, ', ') FROM pg_attribute WHERE attrelid = '$table'::regclass AND attnum > 0 AND NOT attisdropped"
	);

	same_rows($source, $table, $node, "s.$table", "$table is exact", $columns);
	same_rows(
		$source, $table, $node,
		"s.${table}_history WHERE valid_to IS NULL",
		'as is its history', $columns) if $table ne 'journal';
}
is($alarms, '', 'no false alarm');
cmp_ok($verified, '>', rounds(20) / 2, 'in many verifications');
is( here(
		'SELECT count(DISTINCT debit) > 10, count(*) FILTER (WHERE debit <> -credit OR credit <> journal) FROM reads'
	),
	't|0',
	'no torn read');
is(here('SELECT count(*) FROM cdc.held'), 0, 'nothing is held');
unlike(
	slurp_file($node->logfile),
	qr/terminated by signal|TRAP|already held/,
	'no crash but those that were meant');

done_testing();
