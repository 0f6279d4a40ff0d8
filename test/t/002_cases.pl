# Faults reported against other tools, and worked examples, in several orders.
use strict;
use warnings FATAL => 'all';

use Cdc::Case qw(event_cases exact_events);
use Cdc::Runner qw(scenarios_ok);
use Cdc::Test qw(start_node writers);
use Test::More;

my $node = start_node();
my $events_of = exact_events($node);

for my $case (event_cases())
{
	my @events = @{ $events_of->{ $case->{name} } };
	my @rest = @events;
	my @as_given =
	  map { [ splice @rest, 0, $_ ] } @{ $case->{batches} // [ scalar @events ] };
	my @singly = map { [$_] } @events;
	my @scenarios = map { Cdc::Case->new($case, @$_) } \@as_given, \@singly,
	  [ reverse @singly ], [ [ reverse @events ] ];

	scenarios_ok($node, $_, $case->{name}, @scenarios) for writers();
}

done_testing();
