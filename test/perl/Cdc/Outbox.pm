# What the outbox's tests share.
package Cdc::Outbox;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(need_kind has_kind wait_until error_of);

# What psql prints on stderr.
sub error_of
{
	my ($node, $sql) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $sql);
	return $error;
}

# The destination is no good for either kind, so nothing is ever set.
sub has_kind
{
	my ($node, $kind) = @_;
	return error_of($node, "SELECT cdc.set_handler('h', '$kind', '?')") !~ /this build/;
}

# Without the kind's library, checks the refusal and skips the rest of the script.
sub need_kind
{
	my ($node, $kind, $library) = @_;

	return if has_kind($node, $kind);
	like(
		error_of($node, "SELECT cdc.set_handler('h', '$kind', '?')"),
		qr/no handlers of kind $kind\nHINT: .*$library/,
		"$kind is refused with a hint");
	Test::More->builder->skip("built without $library");
	done_testing();
	exit 0;
}

# Waits until the function is true.
sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until ($condition->())
	{
		die "timed out waiting for $what" if time > $deadline;
		sleep 0.02;
	}
	return;
}

1;
