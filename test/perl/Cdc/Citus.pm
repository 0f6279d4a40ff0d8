# A Citus cluster for tests: a coordinator and two workers.
package Cdc::Citus;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

our @EXPORT_OK = qw(start_cluster);

sub _start
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init;
	$node->append_conf(
		'postgresql.conf',
		join "\n",
		"shared_preload_libraries = 'citus'",
		'citus.enable_statistics_collection = off',
		"citus.node_conninfo = 'sslmode=disable'",
		"citus.local_hostname = '" . $node->host . "'",
		'citus.shard_count = 4',
		'max_prepared_transactions = 100',
		'max_connections = 100',
		'wal_level = logical',
		'max_wal_senders = 10',
		'ssl = off',
		'log_statement = none',
		'log_min_messages = error',
		'client_min_messages = error',
		"timezone = 'UTC'",
		"datestyle = 'ISO'",
		@settings);
	$node->start;
	$node->safe_psql('postgres', <<'SQL');
CREATE EXTENSION citus;
SELECT $$ALTER SYSTEM SET output_plugin_libraries = pgoutput, citus$$
FROM pg_settings WHERE name = 'output_plugin_libraries' \gexec
SELECT pg_reload_conf();
SQL
	return $node;
}

# Returns the coordinator and the workers, or skips the script.  The arguments
# are configuration lines for all of them.
sub start_cluster
{
	my @settings = @_;
	my ($shared) = run_command([ 'pg_config', '--sharedir' ]);

	plan skip_all => 'Citus is not installed' unless -e "$shared/extension/citus.control";

	my ($coordinator, @workers) = map { _start($_, @settings) } qw(coordinator worker1 worker2);
	my $sql = sprintf "SELECT citus_set_coordinator_host('%s', %d);\n", $coordinator->host,
	  $coordinator->port;

	$sql .= sprintf "SELECT citus_add_node('%s', %d);\n", $_->host, $_->port for @workers;
	$coordinator->safe_psql('postgres', "${sql}CREATE EXTENSION cdc_apply");
	note $coordinator->safe_psql('postgres', 'SELECT version(), citus_version()');
	return $coordinator, @workers;
}

1;
