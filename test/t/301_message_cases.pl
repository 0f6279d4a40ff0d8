# The cases of test/data/cases.json that are given as messages, in several orders.
use strict;
use warnings FATAL => 'all';

use Cdc::Ingest qw(in_bulk singly rows_sql expected_lines);
use Cdc::Test qw(start_node writers);
use FindBin;
use JSON::PP;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = start_node();
my $json = JSON::PP->new->allow_bignum->canonical;
my $cases = $json->decode(slurp_file("$FindBin::RealBin/../data/cases.json"))->{cases};
my $apply = "SELECT FROM cdc.apply();\n";

for my $case (grep { $_->{messages} } @$cases)
{
	my @messages = map { { text => $json->encode($_) } } @{ $case->{messages} };
	my @to = ($case->{format}, undef);
	my @rest = @messages;
	my %deliveries = (
		'as given' => join('',
			map { in_bulk(@to, splice @rest, 0, $_) . $apply }
			  @{ $case->{batches} // [ scalar @messages ] }),
		'singly, twice' => join('', map { $_ . $apply } singly(@to, 1, @messages, @messages)),
		'backwards' => join('', map { $_ . $apply } singly(@to, 0, reverse @messages)));

	for my $writer (writers())
	{
		for my $way (sort keys %deliveries)
		{
			my $output =
			  $node->safe_psql('postgres', <<"SQL" . rows_sql('t', $case->{expected_rows}));
BEGIN;
SET cdc_apply.writer = $writer;
$case->{ddl};
SELECT cdc.register('t');
$deliveries{$way}
SELECT 'held' FROM cdc.held;
SQL
			is_deeply(
				[ sort grep { /\S/ } split /\n/, $output ],
				[
					expected_lines($case->{expected_rows}), ('held') x ($case->{expected_held} // 0)
				],
				"$case->{name}, $way, $writer");
		}
	}
}

done_testing();
