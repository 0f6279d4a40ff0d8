# What a source can change without saying so in its log, and what a repair must leave alone.
use strict;
use warnings FATAL => 'all';

use Cdc::Subscription qw(start_publisher add_server sync same_rows table_states);
use Cdc::Test qw(start_node);
use Test::More;

my $source = start_publisher();
my $node = start_node();

sub there { my ($sql) = @_; return $source->safe_psql('postgres', $sql); }
sub here { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

there(<<'SQL');
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (20) TO (30) PARTITION BY RANGE (id);
CREATE TABLE p21 PARTITION OF p2 DEFAULT;
INSERT INTO p VALUES (11, 'old'), (21, 'old');
CREATE TABLE prices (id int PRIMARY KEY, cents numeric(10, 2), weight numeric(10, 2));
INSERT INTO prices VALUES (1, 12.49, 1.26);
CREATE TABLE contracts (id int PRIMARY KEY, valid_from date);
INSERT INTO contracts VALUES (1, '2024-01-01');
CREATE TABLE people (id int PRIMARY KEY, name text);
INSERT INTO people VALUES (1, 'one'), (2, 'two');
SQL
add_server($node, 'src', $source);
here("SELECT cdc.subscribe('s', 'src', history => true)");
is(sync($node, 's'), '', 'the first copy');

same_rows($source, 'contracts', $node, 's.contracts', 'a column may be named valid_from');
like(
	here("SELECT detail FROM cdc.subscription_tables WHERE source_table = 'public.contracts'"),
	qr/has no history.*"valid_from"/,
	'and the table says why it has no history');

my $thirties = 'FOR VALUES FROM (30) TO (40)';
for my $case (
	[
		'a partition that was detached for a while',
		"ALTER TABLE p DETACH PARTITION p1; UPDATE p1 SET v = 'new'; INSERT INTO p1 VALUES (12); "
		  . 'ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (10) TO (20)'
	],
	[
		'one that has partitions itself',
		"ALTER TABLE p DETACH PARTITION p2; DELETE FROM p2; "
		  . 'ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (20) TO (30)'
	],
	[
		'one that came and went',
		"CREATE TABLE p3 PARTITION OF p $thirties; INSERT INTO p VALUES (31); DROP TABLE p3"
	],
	[
		'or was attached and detached',
		"CREATE TABLE p3 (LIKE p INCLUDING ALL); ALTER TABLE p ATTACH PARTITION p3 $thirties; "
		  . 'INSERT INTO p VALUES (32); ALTER TABLE p DETACH PARTITION p3'
	])
{
	there($case->[1]);
	is(sync($node, 's'), '', 'sync');
	same_rows($source, 'p', $node, 's.p', $case->[0]);
}

here('UPDATE cdc.subscription_members SET rows_copied = -1');
for ("CREATE TABLE p4 PARTITION OF p $thirties", 'INSERT INTO p VALUES (33), (13), (22)')
{
	there($_);
	is(sync($node, 's'), '', 'sync');
}
same_rows($source, 'p', $node, 's.p', 'a partition that was made ahead of time');
is(here('SELECT max(rows_copied) FROM cdc.subscription_tables'), -1, 'needs no copy');

there('UPDATE prices SET cents = 12.99');
is(sync($node, 's'), '', 'sync');
here("SELECT FROM cdc.changes('s.prices', 'reader')");
there(
	'ALTER TABLE prices ALTER cents TYPE bigint USING cents * 100, ALTER weight TYPE numeric(10, 1)'
);
is(sync($node, 's'), '', 'types that round');
is( here(
		'SELECT cents_old, weight_old FROM s.prices_history WHERE valid_to IS NOT NULL ORDER BY valid_from'
	),
	"12.49|1.26\n12.99|1.26",
	'the history keeps the old values');
is( here(
		'SELECT cents, weight FROM s.prices_history WHERE valid_to IS NULL UNION ALL SELECT cents, weight FROM s.prices'
	),
	"1299|1.3\n1299|1.3",
	'its current row is the table');
is(here("SELECT key FROM cdc.changes('s.prices', 'reader')"), '{"id": 1}', 'and readers are told');

here(q{SELECT cdc.forget('s.people', '{"id": 1}'); DELETE FROM s.people});
is( here("SELECT key, repaired FROM cdc.verify('s', repair => true) ORDER BY 1"),
	qq/{"id": 1}|f\n{"id": 2}|t/,
	'a repair reports a forgotten row');
is(here('SELECT id FROM s.people UNION SELECT id FROM s.people_history'),
	2, 'but does not bring it back');
is(table_states($node, 's'), '', 'every table streams');

done_testing();
