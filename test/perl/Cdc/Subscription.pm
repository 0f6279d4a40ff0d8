# PostgreSQL servers to subscribe to, and comparing their tables with the targets.
package Cdc::Subscription;

use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(literal);
use Exporter qw(import);
use IPC::Run ();
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils ();
use Test::More;

our @EXPORT_OK = qw(start_publisher server_sql add_server sync same_rows table_states
  keep_running stop_running);

my $count = 0;
my %pgbench;

# It has no extension. CDC_SOURCE_PREFIX names an installation of another version for it.
sub start_publisher
{
	my @settings = @_;
	my $node = PostgreSQL::Test::Cluster->new('source' . $count++,
		$ENV{CDC_SOURCE_PREFIX} ? (install_path => $ENV{CDC_SOURCE_PREFIX}) : ());

	$node->init(allows_streaming => 'logical', extra => [qw(--encoding=UTF8 --no-locale)]);
	$node->append_conf(
		'postgresql.conf',
		join "\n",
		'log_statement = none',
		'log_replication_commands = off',
		'client_min_messages = error',
		'shared_buffers = 32MB',
		'max_connections = 50',
		'max_wal_size = 1GB',
		"timezone = 'UTC'",
		"datestyle = 'ISO'",
		@settings);
	$node->start;
	return $node;
}

sub server_sql
{
	my ($name, $source, $database) = @_;
	my ($host, $port) = (literal($source->host), $source->port);

	$database //= 'postgres';
	return <<"SQL";
CREATE EXTENSION IF NOT EXISTS postgres_fdw;
CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host $host, port '$port', dbname '$database');
CREATE USER MAPPING FOR CURRENT_USER SERVER $name;
SQL
}

sub add_server
{
	my ($node, @arguments) = @_;
	$node->safe_psql('postgres', server_sql(@arguments));
	return;
}

# Returns its error, or nothing.
sub sync
{
	my ($node, $name) = @_;
	return (
		$node->psql(
			'postgres', "CALL cdc.sync('$name', '${PostgreSQL::Test::Utils::timeout_default}s')")
	)[2];
}

# A test that the target has the source's rows. It may have more columns if these are listed.
sub same_rows
{
	my ($source, $table, $node, $target, $name, $columns) = @_;
	my $query = sub {
		my $from = "(SELECT @{[ $columns // '*' ]} FROM $_[0]) whole_row";
		return "SELECT CASE WHEN length(t) > 400 THEN md5(t) ELSE t END "
		  . "FROM (SELECT whole_row::text COLLATE \"C\" FROM $from) r (t) ORDER BY t";
	};

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply([ split /\n/, $node->safe_psql('postgres', $query->($target)) ],
		[ split /\n/, $source->safe_psql('postgres', $query->($table)) ], $name);
}

# Of those that are not streaming.
sub table_states
{
	my ($node, $name) = @_;
	return $node->safe_psql('postgres', <<"SQL");
SELECT string_agg(source_table || ' ' || state, ', ' ORDER BY source_table)
FROM cdc.subscription_tables WHERE subscription = '$name' AND state <> 'streaming'
SQL
}

# Starts pgbench with a script, or starts it again if its server has been down.
sub keep_running
{
	my ($server, $script, $rate) = @_;
	my $old = $pgbench{$script};

	$old->pump_nb if $old;
	return if $old && $old->pumpable;
	$old->finish if $old;
	$pgbench{$script} = IPC::Run::start(
		[ qw(pgbench -n -c2 -T9999), "-R$rate", '-f', $script, $server->connstr('postgres') ],
		'>&', \my $ignored);
	return;
}

sub stop_running
{
	$_->kill_kill for values %pgbench;
	return;
}

1;
