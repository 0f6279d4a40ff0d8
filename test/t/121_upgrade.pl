# pg_upgrade keeps everything, and the worker carries on.
#
# OLD_PG_CONFIG=/path/to/pg_config names the installation to upgrade from.  Without it
# the upgrade is to the same version, which takes all the same steps.
use strict;
use warnings FATAL => 'all';

use Cdc::Estate qw(build_estate inventory carries_on_ok);
use Cdc::Worker qw(worker_settings);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(run_log slurp_file);
use Test::More;

sub create
{
	my ($name, @arguments) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, @arguments);

	# The default for checksums differs between versions.
	$node->init(extra => [qw(--data-checksums --encoding=UTF8 --no-locale)]);
	$node->append_conf('postgresql.conf', join "\n", worker_settings(), "timezone = 'UTC'");
	return $node;
}

my $old = create('old', install_path => $ENV{CDC_TEST_OLD_INSTALL});
my $new = create('new');
my $versions = $old->pg_version . ' to ' . $new->pg_version;

$old->start;
$old->safe_psql('postgres', 'CREATE EXTENSION cdc_apply');
build_estate($old);
$old->safe_psql('template1', 'CREATE DATABASE copy TEMPLATE postgres');
my $inventory = inventory($old);
$old->stop;

# pg_upgrade leaves its scripts in the current directory.
chdir $new->basedir or die "cannot enter the server's directory: $!";
my @from = ('-b', $old->config_data('--bindir'), '-d', $old->data_dir, '-p', $old->port);
my @to = ('-B', $new->config_data('--bindir'), '-D', $new->data_dir, '-P', $new->port);
ok(run_log([ 'pg_upgrade', '--no-sync', '-s', $new->host, @from, @to ]),
	"pg_upgrade from $versions")
  or diag map { slurp_file($_) =~ /^.*error:.*\n.*\n.*\n.*\n/gm }
  glob $new->data_dir . '/pg_upgrade_output.d/*/log/*';
chdir '/';
diag "upgraded from $versions" if $ENV{CDC_TEST_OLD_INSTALL};

$new->start;
is(inventory($new), $inventory, 'everything is as it was');
is($new->safe_psql('copy', 'SELECT paused FROM cdc.database_status'), 't',
	'a copy is still paused');
carries_on_ok($new, 'postgres', 'upgraded');

# These depend on catalog entries that pg_upgrade has to make anew.
$new->safe_psql('postgres', 'DROP TABLE "Shop".resting');
is($new->safe_psql('postgres', q{SELECT count(*) FROM cdc.registry WHERE target::text ~ '^\d'}),
	0, 'a dropped target is still unregistered');
is($new->psql('postgres', 'DROP EXTENSION cdc_apply; TRUNCATE "Shop".balances'),
	0, 'the extension can still be dropped');

done_testing();
