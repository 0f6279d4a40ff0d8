# Servers that run the background worker, and waiting for what it does.
package Cdc::Worker;

use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node literal);
use Exporter qw(import);
use PostgreSQL::Test::Utils ();
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(worker_settings start_worker_node becomes await stage processes reload);

# The worker never polls, so whatever happens was woken or planned.
sub worker_settings
{
	return (
		"shared_preload_libraries = 'cdc_apply'",
		"cdc_apply.poll_interval = '1h'",
		'log_min_messages = warning');
}

sub start_worker_node
{
	my @settings = @_;
	return start_node(worker_settings(), @settings);
}

sub _poll
{
	my ($node, $query, $expected, $database) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (1)
	{
		my (undef, $got, $error) = $node->psql($database // 'postgres', $query);
		return $got . $error if $got eq $expected || time > $deadline;
		sleep 0.02;
	}
	return;
}

# A test that passes once the query gives the expected output.
sub becomes
{
	my ($node, $query, $expected, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(_poll($node, $query, $expected, $database), $expected, $name);
}

# Waits until the query is true.
sub await
{
	my ($node, $query, $database) = @_;
	my $got = _poll($node, $query, 't', $database);
	die "never true: $query\n$got" if $got ne 't';
	return;
}

# SQL that stages an insert for each id of a table whose key is "id".
sub stage
{
	my ($table, $from, $to) = @_;
	$to //= $from;
	return <<"SQL";
INSERT INTO cdc.inbox
SELECT @{[ literal($table) ]}, 'e' || n, n, 'insert', jsonb_build_object('id', n)
FROM generate_series($from, $to) n;
SQL
}

# The tail of a query on the processes of one kind.
sub processes
{
	my ($kind) = @_;
	return "FROM pg_stat_activity WHERE backend_type = 'cdc_apply $kind'";
}

# Changes a setting for the whole server.
sub reload
{
	my ($node, $name, $value) = @_;
	$node->safe_psql('postgres', "ALTER SYSTEM SET $name = '$value'; SELECT pg_reload_conf()");
	await($node, "SELECT current_setting('$name') = '$value'");
	return;
}

1;
