# Random histories of a PostgreSQL table, as Debezium and wal2json tell them, shuffled and repeated.
use strict;
use warnings FATAL => 'all';

use Cdc::Ingest qw(in_bulk);
use Cdc::Test qw(start_node pick chance between rounds json_object);
use List::Util qw(shuffle);
use Test::More;

my $node = start_node();
my $KEYS = 6;

# Changes the table, and returns the old row and the new one.  An unchanged body is not sent.
sub random_change
{
	my ($table, $serial) = @_;
	my $id = between(1, $KEYS);
	my $old = delete $table->{$id};

	return ($old, undef) if $old && chance(0.2);
	my %sent = (id => $id, n => $serial, !$old || chance(0.3) ? (body => "body $serial") : ());
	$sent{id} = pick(grep { !$table->{$_} } 1 .. $KEYS) if $old && chance(0.3);
	$table->{ $sent{id} } = { %{ $old // {} }, %sent };
	return ($old, \%sent);
}

# A transaction's rows may have LSNs below those of the transactions before it.
sub random_history
{
	my ($table) = @_;
	my ($commit, $serial, @transactions) = (100_000, 0);

	for my $xid (1 .. between(3, 12))
	{
		my $lsn = $commit + $xid - 100 * between(0, 30);
		push @transactions,
		  {
			xid => $xid,
			previous => $commit,
			commit => $commit += 1000,
			changes =>
			  [ map { [ $lsn += 100, random_change($table, ++$serial) ] } 1 .. between(1, 5) ]
		  };
	}
	return @transactions;
}

sub debezium
{
	my ($transaction) = @_;
	my @messages;

	for my $change (@{ $transaction->{changes} })
	{
		my ($lsn, $old, $new) = @$change;
		my $source = sprintf '"source":{"txId":%d,"lsn":%d,"sequence":"[\\"%d\\",\\"%2$d\\"]"}',
		  $transaction->{xid}, $lsn, $transaction->{previous};
		my $stays = $old && $new && $old->{id} == $new->{id};

		push @messages, qq{{"op":"d","before":{"id":$old->{id},"n":0,"body":null},$source}}, 'null'
		  if $old && !$stays;
		push @messages, sprintf '{"op":"%s","after":%s,%s}', $stays ? 'u' : 'c',
		  json_object({ body => '__debezium_unavailable_value', %$new }), $source
		  if $new;
	}
	return @messages;
}

sub columns
{
	my ($row) = @_;
	return
	  '['
	  . join(',', map { json_object({ name => $_, value => $row->{$_} }) } sort keys %$row) . ']';
}

sub wal2json
{
	my ($transaction) = @_;
	my $head = '{"action":"%s","xid":' . $transaction->{xid} . ',"lsn":"0/%X"';
	my @messages = map { sprintf "$head}", $_, $transaction->{commit} } qw(B C);

	for my $change (@{ $transaction->{changes} })
	{
		my ($lsn, $old, $new) = @$change;
		push @messages,
			sprintf($head, !$old ? 'I' : $new ? 'U' : 'D', $lsn)
		  . ($new ? ',"columns":' . columns($new) : '')
		  . ($old ? ',"identity":' . columns({ id => $old->{id} }) : '') . '}';
	}
	return @messages;
}

my %tellers = (debezium => \&debezium, wal2json => \&wal2json);

for my $format (sort keys %tellers)
{
	my ($script, @expected) = ('');

	for (1 .. rounds(40))
	{
		my %table;
		my @texts = map { $tellers{$format}->($_) } random_history(\%table);
		my @messages = map { { text => $_ } } shuffle @texts, grep { chance(0.3) } @texts;

		push @expected, join ', ', map { "@{ $table{$_} }{qw(id n body)}" } sort keys %table;
		$script .= "BEGIN; CREATE TABLE t (id int PRIMARY KEY, n int, body text);\n";
		$script .= in_bulk($format, 't', splice @messages, 0, between(1, 20)) while @messages;
		$script .= <<'SQL';
SELECT FROM cdc.apply();
SELECT concat('=', string_agg(concat_ws(' ', id, n, body), ', ' ORDER BY id),
              (SELECT string_agg(' ' || reason, '') FROM cdc.held)) FROM t;
ROLLBACK;
SQL
	}
	is_deeply([ $node->safe_psql('postgres', $script) =~ /^=(.*)$/gm ], \@expected, $format);
}

done_testing();
