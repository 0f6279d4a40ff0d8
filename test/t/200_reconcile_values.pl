# Checksums over postgres_fdw miss no difference, and make none up.
use strict;
use warnings FATAL => 'all';

use Cdc::Source qw(start_source import_tables reconcile);
use Cdc::Test qw(start_node literal);
use Test::More;

my $node = start_node("timezone = 'America/St_Johns'", "datestyle = 'German'");
my $source = start_source($node, "timezone = 'Asia/Tokyo'", 'extra_float_digits = -5');

$source->safe_psql('postgres',
	"CREATE TYPE padding AS ENUM ('a'); CREATE TYPE mood AS ENUM ('low', 'high')");
$node->safe_psql('postgres', "CREATE TYPE mood AS ENUM ('high', 'low')");

my @integers = qw(0 1 -1 2 4294967296 4294967297 -4294967296 9223372036854775807);
my @times = (
	'2024-03-04 12:00:00Z',
	'2024-03-04 12:00:00.000001Z',
	'2000-01-01 00:00:00.000001Z',
	'2000-01-01 01:11:34.967296Z',
	'2000-01-01 00:00:00Z',
	'1999-12-31 23:59:59.999999Z',
	'infinity',
	'-infinity');
my @documents = ('5', '-5', '[]', '{}', '[[]]', 'null', '"5"', '[1, 2]', '[2, 1]', '{"a": 1}');
my @texts = ('', ' ', 'a', 'A', 'a ', 'NULL', '\\N');

# The strategy, the source's type, the target's, and values that all differ.
# A pair is one value as each side spells it.
my @kinds = (
	[ 'checksums', 'bigint', 'bigint', @integers ],
	[ 'checksums', 'int', 'bigint', qw(0 1 -1 2147483647) ],
	[ 'checksums', 'bigint', 'numeric', @integers, [ '3', '3.00' ] ],
	[
		'checksums', 'numeric', 'numeric',
		qw(0 12.5 -12.5 125000 0.00125 NaN Infinity -Infinity),
		[ '1.0', '1.00' ]
	],
	[ 'checksums', 'float8', 'float8', qw(0.1 -0.1 0.10000000000000002 NaN), [ '0', '-0' ] ],
	[ 'checksums', 'smallint', 'int', qw(0 1 -1) ],
	[ 'checksums', 'numeric(9, 2)', 'numeric(9, 3)', qw(0 12.5 -12.5 125000 NaN) ],
	[ 'checksums', 'boolean', 'boolean', qw(true false) ],
	[ 'checksums', 'text', 'varchar(9) COLLATE "POSIX"', @texts ],
	[ 'checksums', 'char(3)', 'char(5)', '', 'a', ' a' ],
	[ 'checksums', 'bytea', 'bytea', '', '\\x00', '\\x0000' ],
	[ 'checksums', 'timestamptz', 'timestamptz', @times ],
	[ 'checksums', 'timestamp', 'timestamptz', @times ],
	[ 'checksums', 'date', 'date', qw(2000-01-01 2000-01-02 1999-12-31 infinity -infinity) ],
	[ 'checksums', 'time', 'time', qw(00:00:00.000001 01:11:34.967296) ],
	[ 'checksums', 'interval', 'interval', '0', '1 us', '4294.967296 s', '1 day', '24 hours' ],
	[ 'checksums', 'uuid', 'uuid', '0' x 32, '0' x 31 . '1', '1' . '0' x 31 ],
	[ 'checksums', 'jsonb', 'jsonb', @documents, [ '1.0', '1.00' ] ],
	[ 'any', 'json', 'json', @documents, [ '{"a":1,"b":2}', '{"b": 2, "a": 1}' ] ],
	[ 'checksums', 'point', 'point', '(1,2)', '(2,1)', '(1,2.0000000001)' ],
	[
		'checksums', 'int[]', 'int[]', '{}', '{NULL}', '{0}',
		'{1,2}', '{2,1}', '{{1,2}}', '{{1},{2}}', '[0:1]={1,2}'
	],
	[ 'checksums', 'text[]', 'text[]', '{}', '{""}', '{NULL}', '{a,bc}', '{ab,c}' ],
	[ 'streaming', 'numeric[]', 'numeric[]', '{5}', '{-5}', [ '{1.0}', '{1.00}' ] ],
	[ 'streaming', 'mood', 'mood', qw(low high) ],
	[ 'streaming', 'json', 'jsonb', @documents ],
	[ 'streaming', 'float4', 'float8', qw(0.1 0.5 -0.5) ]);

sub spelling
{
	my ($value, $side) = @_;
	return literal(ref $value ? $value->[$side] : $value);
}

# Each pair of values is compared alone, since another difference in its bucket
# would have it fetched whatever its own checksum.
for my $number (0 .. $#kinds)
{
	my ($strategy, $source_type, $target_type, @values) = @{ $kinds[$number] };
	my (@rows, @expected);

	push @values, undef;
	for my $i (0 .. $#values)
	{
		for my $j (0 .. $#values)
		{
			my $id = 100 * $i + $j;

			push @{ $rows[0] }, "($id, " . spelling($values[$i], 0) . ')';
			push @{ $rows[1] }, "($id, " . spelling($values[$j], 1) . ')';
			push @expected, $id if $i != $j;
		}
	}
	$source->safe_psql('postgres',
		"CREATE TABLE t$number (id int, v $source_type); INSERT INTO t$number VALUES "
		  . join(', ', @{ $rows[0] }));
	my (undef, $found, $messages) = $node->psql('postgres', <<"SQL");
CREATE FOREIGN TABLE remote.t$number (v $source_type, id int) SERVER source OPTIONS (schema_name 'public');
CREATE TABLE t$number (id bigint PRIMARY KEY, v $target_type);
INSERT INTO t$number VALUES @{[ join ', ', @{ $rows[1] } ]};
SET client_min_messages = notice;
SELECT string_agg(id::text, ' ' ORDER BY id)
FROM t$number, cdc.reconcile('t$number', 'remote.t$number', filter => 'id = ' || id);
SQL
	my %used = map { $_ => 1 } $messages =~ /^.*NOTICE: .* by (\w+)$/mg;

	is($found, "@expected", "$source_type against $target_type") or diag($messages);
	is(join(' ', keys %used), $strategy, "... by $strategy") if $strategy ne 'any';
}

# Changes whose hashes could cancel out, in one row or in one bucket's sum.
my $rows = <<'SQL';
CREATE TABLE mixed (id int PRIMARY KEY, a text, b text, m int, n int, x numeric, y numeric,
                    s timestamptz, t timestamptz);
INSERT INTO mixed SELECT n, 'a|b', 'c', n, n + 1, n, n * 10000, '2024-01-01Z', '2024-01-02Z'
FROM generate_series(1, 2000) n;
SQL
$_->safe_psql('postgres', $rows) for $node, $source;
import_tables($node, 'mixed');

# Counts the findings of a change, which must have been found by checksums.
sub findings_after
{
	my ($change, $filter) = @_;
	my (undef, $count, $messages) = $node->psql('postgres', <<"SQL");
BEGIN;
SET client_min_messages = notice;
UPDATE mixed SET $change WHERE $filter;
SELECT count(*) FROM cdc.reconcile('mixed', 'remote.mixed');
SQL
	return $messages =~ /by checksums/ ? $count : $messages;
}

for my $change (
	"a = 'a', b = 'b|c'",
	'a = b, b = a',
	'm = n, n = m',
	'x = y, y = x',
	's = t, t = s',
	'x = -x, y = -y',
	'x = x * 10000, y = y * 10000',
	'm = m + 1, n = n - 1',
	'a = NULL, b = NULL')
{
	is(findings_after($change, 'id = 7'), 1, $change);
}

# Of so many pairs, some share one of the 256 buckets.
is($node->safe_psql('postgres', <<'SQL'), '1000', 'values swapped between two rows');
UPDATE mixed SET m = id + CASE id % 2 WHEN 1 THEN 1 ELSE -1 END;
SELECT count(*) FROM generate_series(1, 2000, 2) id
WHERE 2 = (SELECT count(*) FROM cdc.reconcile('mixed', 'remote.mixed', columns => 'm',
                                              filter => format('id IN (%s, %s)', id, id + 1)));
UPDATE mixed SET m = id;
SQL
is(findings_after('m = m + 1', 'id % 5 = 0'), 400, 'many rows changed alike');
is(findings_after("a = 'z'", 'id % 5 = 0'), 400, '... or given one value');
is(findings_after('x = x::numeric(20, 3)', 'true'), 0, 'another scale everywhere');

# Keys, which the two sides order in different ways where ICU is at hand.
my $collation =
  $node->safe_psql('postgres', "SELECT collname FROM pg_collation WHERE collname = 'en-x-icu'")
  || 'POSIX';
for my $key (
	[ 'text', qq{text COLLATE "$collation"}, q{chr(65 + n % 58) || n} ],
	[ 'uuid', 'uuid', 'md5(n::text)::uuid' ],
	[ 'numeric', 'bigint', 'n' ],
	[ 'timestamptz', 'timestamptz', q{to_timestamp(n / 7.0)} ])
{
	my ($source_type, $target_type, $value) = @$key;
	my $table = "by_$source_type";
	my $fill = "INSERT INTO $table SELECT $value, part, n FROM generate_series(1, 500) n,
		unnest('{a,B}'::text[]) part";

	$source->safe_psql('postgres',
		"CREATE TABLE $table (k $source_type, part text, v int); $fill WHERE n <> 1 OR part = 'a'");
	$node->safe_psql('postgres', <<"SQL");
CREATE TABLE $table (k $target_type, part text, v int, PRIMARY KEY (part, k));
$fill WHERE n <> 2 OR part = 'a';
UPDATE $table SET v = -v WHERE v = 3 AND part = 'a';
SQL
	import_tables($node, $table);
	for my $filter (undef, 'v > 0')
	{
		my ($findings, $messages) = reconcile($node, $table, "remote.$table", filter => $filter);

		is( join(' ', sort($findings =~ /\} (\w+)/g), $messages =~ /by (\w+)$/m),
			'different extra missing checksums',
			"a key with $source_type, " . ($filter ? 'filtered' : 'whole'));
	}
}

done_testing();
