# A standby shows everything and does nothing, until it is promoted.
use strict;
use warnings FATAL => 'all';

use Cdc::Estate qw(build_estate inventory carries_on_ok);
use Cdc::Worker qw(worker_settings processes);
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = PostgreSQL::Test::Cluster->new('primary');
$primary->init(allows_streaming => 1);
$primary->append_conf('postgresql.conf', join "\n", worker_settings());
$primary->start;
$primary->backup('base');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

# All of it reaches the standby by WAL.
$primary->safe_psql('postgres', 'CREATE EXTENSION cdc_apply');
build_estate($primary);
$primary->wait_for_catchup($standby);

my $inventory = inventory($primary);
is(inventory($standby), $inventory, 'the standby shows what the primary does');
is( $standby->safe_psql(
		'postgres',
		'SELECT worker, xmin_age >= 0 FROM cdc.database_status; SELECT count(*) '
		  . processes('worker')),
	"not running: this server is a standby|t\n0",
	'no worker runs on it');
for my $call ('apply()', 'pause()', q{stage('"Shop".resting', 'e', 1, 'insert', '{"id": 2}')})
{
	like(
		($standby->psql('postgres', "SELECT cdc.$call"))[2],
		qr/read-only transaction/,
		"cdc.$call is refused");
}

$primary->stop('immediate');
$standby->promote;
is(inventory($standby), $inventory, 'promotion loses nothing');
carries_on_ok($standby, 'postgres', 'promoted');

done_testing();
