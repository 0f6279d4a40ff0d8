# Sending connector messages, and comparing what they make with expected rows.
package Cdc::Ingest;

use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(literal);
use Exporter qw(import);
use JSON::PP;

our @EXPORT_OK = qw(numbered in_bulk singly rows_sql expected_lines);

# Each message with its seq.
sub numbered
{
	my @texts = @_;
	return map { { text => $texts[$_], seq => $_ + 1 } } 0 .. $#texts;
}

sub _arguments
{
	my ($format, $target, $message, $cast) = @_;
	return join ', ', literal($format), literal($message->{text}) . ($cast // ''),
	  $message->{seq} // 'NULL', "'test'", literal($target);
}

# One statement.  An undefined target leaves the messages to be routed.
sub in_bulk
{
	my ($format, $target, @messages) = @_;
	return '' unless @messages;
	return
	  "INSERT INTO cdc.messages VALUES\n"
	  . join(",\n", map { '(' . _arguments($format, $target, $_) . ')' } @messages) . ";\n";
}

# A statement for each, as jsonb where that can hold it and $as_jsonb is set.
sub singly
{
	my ($format, $target, $as_jsonb, @messages) = @_;
	return map {
		my $cast = $as_jsonb && $_->{text} !~ /\\u0000/ ? '::jsonb' : '::text';
		'SELECT FROM cdc.ingest(' . _arguments($format, $target, $_, $cast) . ");\n"
	} @messages;
}

sub _columns
{
	my ($rows) = @_;
	my @columns = sort keys %{ $rows->[0] };
	return @columns;
}

# Prints the table as expected_lines does, in some order.
sub rows_sql
{
	my ($table, $rows) = @_;
	my $columns = join ', ', map { qq{"$_"::text} } _columns($rows);
	return "RESET timezone; RESET datestyle; RESET intervalstyle;\n"
	  . "SELECT array_to_json(ARRAY[$columns]) FROM $table;\n";
}

sub expected_lines
{
	my ($rows) = @_;
	my $json = JSON::PP->new;
	my @lines = sort map { $json->encode([ @$_{ _columns($rows) } ]) } @$rows;
	return @lines;
}

1;
