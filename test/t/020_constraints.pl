# What was valid step by step at the source applies, with nothing left held.
use strict;
use warnings FATAL => 'all';

use Cdc::Constraints;
use Cdc::Runner qw(scenarios_ok);
use Cdc::Test qw(start_node writers rounds);
use Test::More;

my $node = start_node();

for my $writer (writers())
{
	for my $action ('NO ACTION', 'CASCADE')
	{
		scenarios_ok(
			$node, $writer,
			"whole stretches of history, $action",
			map { Cdc::Constraints->new(on_delete => $action) } 1 .. rounds(40));

		scenarios_ok(
			$node, $writer,
			"stretches that exceed work_mem, $action",
			Cdc::Constraints->new(
				on_delete => $action,
				work_mem => 64,
				keys => 30,
				count => 1000));
	}

	# Not with CASCADE, where a delete that comes early takes rows with it.
	scenarios_ok(
		$node, $writer,
		'history scattered over many calls',
		map { Cdc::Constraints->new(on_delete => 'NO ACTION', scattered => 1) } 1 .. rounds(40));
}

done_testing();
