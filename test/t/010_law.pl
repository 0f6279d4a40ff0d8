# Random deliveries to a plain target obey the law, for every kind of version.
use strict;
use warnings FATAL => 'all';

use Cdc::Law::Scenario;
use Cdc::Runner qw(scenarios_ok);
use Cdc::Test qw(start_node writers rounds);
use Cdc::Versions;
use Test::More;

my $node = start_node();

# A misspelt setting would be accepted, and one writer would go untested.
is( $node->safe_psql(
		'postgres', q{
			LOAD 'cdc_apply';
			SELECT unnest(enumvals) FROM pg_settings
			WHERE name = 'cdc_apply.writer' ORDER BY 1}),
	join("\n", writers()),
	'the tests know every writer');

for my $writer (writers())
{
	scenarios_ok(
		$node, $writer,
		'every kind of version',
		map { Cdc::Law::Scenario->new(version_type => $_) } (Cdc::Versions::types()) x rounds(15));

	scenarios_ok(
		$node, $writer,
		'key changes that omit columns, in one call',
		map {
			Cdc::Law::Scenario->new(
				one_call => 1,
				keys => 4,
				mix => { move => 0.6, partial => 0.9 })
		} 1 .. 3 * rounds(15));

	scenarios_ok(
		$node, $writer,
		'one call that exceeds work_mem',
		Cdc::Law::Scenario->new(
			one_call => 1,
			work_mem => 64,
			keys => 500,
			count => 3000,
			mix => {
				truncate => 0,
				delete => 0.15,
				move => 0.1,
				partial => 0.5,
				anonymous => 0
			}));
}

done_testing();
