# Transfers on one server reach cdc.stage on another, through the outbox and HTTP.
# Both servers crash at random, and requests and acknowledgements are lost.
use strict;
use warnings FATAL => 'all';

use Cdc::Outbox qw(need_kind wait_until);
use Cdc::Receiver;
use Cdc::Test qw(seed rounds pick chance between);
use Cdc::Worker qw(start_worker_node await);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

# Commits that a crash can undo must not have been sent.
my $bank = start_worker_node('synchronous_commit = off');
need_kind($bank, 'http', 'libcurl');

my $ledger = PostgreSQL::Test::Cluster->new('ledger');
$ledger->init;
$ledger->append_conf('postgresql.conf',
	"shared_preload_libraries = 'cdc_apply'\nlog_statement = none");
$ledger->start;
$ledger->safe_psql('postgres', <<'SQL');
CREATE EXTENSION cdc_apply;
CREATE TABLE accounts (id int PRIMARY KEY, balance numeric NOT NULL DEFAULT 0, movements int);
SELECT cdc.register('accounts', sum_columns => 'balance');
SQL

my $server = Cdc::Receiver->start(
	sub {
		my ($request) = @_;
		my $sql =
		  q{SELECT cdc.stage('accounts', :'id', (:'data'::jsonb->'movements')::int, 'update', :'data')};

		return { hang_up => 1 } if chance(0.05);
		return { status => 503 }
		  unless IPC::Run::run(
			[
				qw(psql -XAtq -v ON_ERROR_STOP=1),
				-v => "id=$request->{headers}{'idempotency-key'}",
				-v => "data=$request->{body}",
				$ledger->connstr('postgres')
			],
			'<',
			\$sql,
			'>&',
			\my $output);
		return chance(0.2) ? pick({ hang_up => 1 }, { status => 500 }) : {};
	});
my $url = $server->url;

$bank->safe_psql('postgres', <<"SQL");
CREATE TABLE accounts (id int PRIMARY KEY, balance numeric NOT NULL, movements int NOT NULL);
INSERT INTO accounts SELECT id, 0, 0 FROM generate_series(1, 10) id;
SELECT cdc.set_handler('ledger', 'http', '$url', topics => '{movements}', lease => '2s',
  backoff => '1ms', max_attempts => 1000, options => '{"max_in_flight": 4}');
CREATE FUNCTION move(account int, amount numeric) RETURNS int LANGUAGE sql AS \$\$
  UPDATE accounts SET balance = balance + amount, movements = movements + 1 WHERE id = account
  RETURNING cdc.publish('movements',
    jsonb_build_object('id', id, 'balance', amount, 'movements', movements), key => id::text) \$\$;
SQL

my $script = $bank->basedir . '/transfer.sql';
append_to_file($script, <<'PGBENCH');
\set from random(1, 9)
\set to random(:from + 1, 10)
\set cents random(-99999, 99999)
BEGIN;
SELECT move(:from, :cents / -100.0);
SELECT move(:to, :cents / 100.0);
\if :cents % 7 = 0
ROLLBACK;
\else
COMMIT;
\endif
PGBENCH

# Each server has its turn first, and then chance decides.
my @victims = ($bank, $ledger);
for my $round (1 .. rounds(6))
{
	my $victim = shift @victims // pick($bank, $ledger);
	my $requests = $server->count + between(5, 25);
	my $load = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=2 --rate=30 --transactions=15),
			'--random-seed=' . (seed() * 1000 + $round),
			"--file=$script",
			$bank->connstr('postgres')
		],
		'>&',
		\my $output);

	wait_until('requests', sub { $server->count >= $requests });
	$victim->stop('immediate');
	$victim->start;
	$load->finish;
}

await($bank, 'SELECT NOT EXISTS (TABLE cdc.commands)');
await($ledger, 'SELECT pending = 0 FROM cdc.status');

my $accounts = 'SELECT * FROM accounts WHERE movements > 0 ORDER BY id';
my $movements = $bank->safe_psql('postgres', 'SELECT sum(movements) FROM accounts');
cmp_ok($movements, '>', 20, 'money moved');
is( $ledger->safe_psql('postgres', $accounts),
	$bank->safe_psql('postgres', $accounts),
	'balances are exact');
is( $ledger->safe_psql('postgres', 'SELECT applied + stale, held, duplicates > 0 FROM cdc.status'),
	"$movements|0|t",
	'each movement counted once, though many arrived more often');

done_testing();
