# The model that judges the property tests agrees with the published cases.
use strict;
use warnings FATAL => 'all';

use Cdc::Case qw(event_cases expected_columns);
use Cdc::Model qw(fold);
use Cdc::Runner qw(row_lines);
use Test::More;

sub table_of
{
	my ($case) = @_;
	my $options = $case->{register} // {};
	my @key =
	  $options->{key}
	  ? split(/, /, $options->{key})
	  : $case->{ddl} =~ /\((\w+) [^,]*PRIMARY KEY/;
	my %defaults =
	  map { $_ => undef } @{ expected_columns($case->{expected_rows}) };

	delete @defaults{@key};
	return { key => \@key, defaults => \%defaults, options => $options };
}

# The model knows nothing of identifiers, so names are truncated for it.
sub event_of
{
	my ($event) = @_;
	my $data = $event->{data};
	return {
		%$event,
		id => $event->{event_id},
		data => { map { substr($_, 0, 63) => $data->{$_} } keys %$data }
	};
}

sub rows_are
{
	my ($got, $expected, $name) = @_;
	my $columns = expected_columns($expected);
	return is_deeply([ sort(row_lines($columns, @$got)) ],
		[ sort(row_lines($columns, @$expected)) ], $name);
}

for my $case (event_cases())
{
	my @events = map { event_of($_) } @{ $case->{events} };
	my ($rows, $history) = fold(table_of($case), reverse(@events), @events);

	rows_are($rows, $case->{expected_rows}, "$case->{name}: rows");
	rows_are($history, $case->{expected_history}, "$case->{name}: history")
	  if $case->{expected_history};
}

done_testing();
