# Turns the output of test_decoding into events for Cdc::Delivery.
package Cdc::Capture;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(captured_events);

sub _tuple
{
	my ($text) = @_;
	my %row = $text =~ /(\w+)\[[^\]]+\]:('[^']*(?:''[^']*)*'|\S+)/g;

	for my $value (values %row)
	{
		if ($value eq 'null') { undef $value; }
		elsif ($value =~ s/\A'(.*)'\z/$1/s) { $value =~ s/''/'/g; }
	}
	return \%row;
}

# One truncate can name several tables.
sub _events
{
	my ($change) = @_;
	my ($tables, $op, $tuples) = $change =~ /\Atable (.+?): (\w+): (.*)\z/
	  or die "cannot read change: $change";
	my ($old, $new) = $tuples =~ /\A(?:old-key: (.*) new-tuple: )?(.*)\z/;

	return
	  map { +{ target => $_, op => $op, data => _tuple($new), old_key => $old && _tuple($old) } }
	  $tables =~ /\.(\w+)/g;
}

# Everything in the slot, in commit order; targets are unqualified names.  The
# version is the commit's position and then the row's number within it, since
# the rows of one COPY share a position.
sub captured_events
{
	my ($node, $slot) = @_;
	my $changes = $node->safe_psql('postgres',
		"SELECT lsn, data FROM pg_logical_slot_get_changes('$slot', NULL, NULL)");
	my (@events, @open);

	for my $line (split /\n/, $changes)
	{
		my ($lsn, $change) = split /\|/, $line, 2;

		push @open, _events($change) if $change =~ /\Atable /;
		next unless $change =~ /\ACOMMIT/;
		for my $n (0 .. $#open)
		{
			$open[$n]{id} = "$lsn:$n";
			$open[$n]{spelling} = { text => "($lsn,$n)" };
		}
		push @events, splice @open;
	}
	return @events;
}

1;
