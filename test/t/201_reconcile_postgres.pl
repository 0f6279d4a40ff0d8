# A second PostgreSQL server as the source: strategies, repair, and failures.
use strict;
use warnings FATAL => 'all';

use Cdc::Source qw(start_source import_tables reconcile);
use Cdc::Test qw(start_node mismatches);
use Cdc::Worker qw(await);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = start_node('wal_level = replica', 'max_wal_senders = 4');
my $source = start_source($node, 'log_statement = all');
my $table = <<'SQL';
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE t (id int PRIMARY KEY, note text, mood mood);
SQL
my ($findings, $messages);

$_->safe_psql('postgres', $table) for $node, $source;
$source->safe_psql('postgres',
	"INSERT INTO t SELECT n, 'note ' || n, 'low' FROM generate_series(1, 20000) n");
import_tables($node, 't');

sub compare
{
	my %arguments = @_;
	return reconcile($node, 't', delete $arguments{source} // 'remote.t', %arguments);
}

sub contents
{
	return $node->safe_psql('postgres',
		'SELECT md5(string_agg(t::text, \'\' ORDER BY id)), (SELECT count(*) FROM cdc.events) FROM t'
	);
}

($findings, $messages) = compare(repair => 'true', max_repairs => undef);
is(scalar(() = $findings =~ /missing repaired/g), 20000, 'repairing an empty table backfills it');
is(mismatches($node, 'TABLE t', 'TABLE remote.t'), '', '... with the rows of the source');

$source->safe_psql('postgres', <<'SQL');
UPDATE t SET note = 'changed' WHERE id = 5;
UPDATE t SET mood = 'high' WHERE id = 6;
DELETE FROM t WHERE id = 7;
INSERT INTO t VALUES (0, 'new', 'low');
SQL
my $by_note = qq{{"id": 0} missing\n{"id": 5} different {note}\n{"id": 7} extra};
my $log_size = -s $source->logfile;

# postgres_fdw fetches a hundred rows at a time.
($findings, $messages) = compare(columns => 'note');
is($findings, $by_note, 'checksums find each kind of difference');
like($messages, qr/by checksums\nDETAIL:  Of \d+ buckets, 3 had to be fetched/, '... and say so');
cmp_ok(scalar(() = slurp_file($source->logfile, $log_size) =~ /FETCH 100 /g),
	'<', 25, '... having fetched a small part of the table');

($findings, $messages) = compare();
like($findings, qr/"id": 6\} different \{mood\}/, 'a column without a checksum is compared too');
like($messages, qr/by streaming\nDETAIL: .* column "mood", of type mood,/, '... and is named');

$node->safe_psql('postgres', <<'SQL');
CREATE VIEW renamed AS SELECT note AS "Note", id FROM remote.t;
CREATE VIEW computed AS SELECT DISTINCT id, note FROM remote.t OFFSET 0;
CREATE FOREIGN TABLE mislabelled (id int, note text, mood text) SERVER source
    OPTIONS (schema_name 'public', table_name 't');
SQL
for my $case (
	[ qr/by checksums/, source => 'renamed' ],
	[ qr/by streaming\n.*cannot send whole/, source => 'computed' ],
	[ qr/by checksums/, filter => 'id < 100' ],
	[ qr/by streaming\n.*filter cannot be sent/, filter => 'random() < 2' ])
{
	my ($expected, %arguments) = @$case;

	($findings, $messages) = compare(columns => 'note', %arguments);
	is($findings, $by_note, "@{[ %arguments ]}");
	like($messages, $expected, '... and its strategy');
}

($findings, $messages) = compare(columns => 'note', filter => 'false');
like($findings . $messages, qr/\A\S+ NOTICE: .* by checksums/, 'a filter that nothing can meet');

$node->safe_psql('postgres',
	'CREATE TABLE texts (id int PRIMARY KEY, note text, mood text); INSERT INTO texts TABLE t');
($findings, $messages) = reconcile($node, 'texts', 'mislabelled');
is(scalar(split /\n/, $findings), 4,
	'a column that is not of the type that the foreign table says');
like($messages, qr/by streaming\n.*could not compute checksums/, '... and its strategy');

$node->safe_psql('postgres', "UPDATE texts SET note = 'other'");
($findings, $messages) = reconcile($node, 'texts', 'remote.t', columns => 'note');
is(scalar(split /\n/, $findings), 20001, 'everything differs');
like($messages, qr/by streaming\n.*sample/, '... which a sample shows');

# Sources that cannot be trusted.
$source->safe_psql('postgres', <<'SQL');
CREATE VIEW repeating AS TABLE t UNION ALL SELECT * FROM t WHERE id = 9000;
CREATE VIEW empty AS SELECT * FROM t WHERE false;
CREATE VIEW failing AS SELECT * FROM t WHERE 1 / (id - 15000) < 2;
CREATE VIEW stalling AS SELECT * FROM t WHERE id <> 15000 OR pg_sleep(3600) IS NULL;
SQL
import_tables($node, qw(repeating empty failing stalling));
my $before = contents();

for my $columns (undef, 'note')
{
	for my $case (
		[ repeating => qr/more than one row with key \{"id": 9000\}/ ],
		[ empty => qr/needs 20000 repairs, and max_repairs is 10000/ ],
		[ failing => qr/division by zero/ ])
	{
		(undef, $messages) =
		  compare(source => "remote.$case->[0]", columns => $columns, repair => 'true');
		like($messages, qr/ERROR: .*$case->[1]/, "a source that is $case->[0]");
	}

	my $call = IPC::Run::start(
		[
			'psql', '-X', '-d', $node->connstr('postgres'),
			'-c',
			"SELECT FROM cdc.reconcile('t', 'remote.stalling', true, '@{[ $columns // '' ]}')"
		],
		'2>',
		\$messages);
	await($source, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
	$source->stop('immediate');
	$call->finish;
	like($messages, qr/ERROR: .*(connection|server)/, 'a source that dies midway');
	(undef, $messages) = compare(columns => $columns, repair => 'true');
	like($messages, qr/ERROR:  could not connect to server "source"/, '... or cannot be reached');
	$source->start;
}
is(contents(), $before, 'none of them changed anything');

# postgres_fdw keeps one snapshot for our whole transaction.
my $count = "SELECT count(*), count(*) FILTER (WHERE repaired) FROM cdc.reconcile('t', 'remote.t'";
(undef, undef, $messages) =
  $node->psql('postgres', "BEGIN; SELECT count(*) FROM remote.t; $count, true)");
like($messages, qr/this transaction has already used it/, 'a source read earlier is refused');

is( $node->safe_psql('postgres',
		<<"SQL"), "20000\n4|0\n\n1\n4|3\n1|0\nnewer", 'but not one only compared');
SELECT count(*) FROM remote.t;
BEGIN;
$count);
SELECT cdc.stage('t', 'e1', 1, 'update', '{"id": 5, "note": "newer"}');
SELECT applied FROM cdc.apply();
$count, true);
$count, true);
COMMIT;
SELECT note FROM t WHERE id = 5;
SQL

# An owner who is no superuser.
$node->safe_psql('postgres', <<'SQL');
CREATE ROLE owner;
ALTER TABLE t OWNER TO owner;
GRANT USAGE ON SCHEMA cdc, remote TO owner;
GRANT SELECT ON remote.t TO owner;
SQL
is($node->safe_psql('postgres', "SET ROLE owner; $count, true); $count)"),
	"1|1\n0|0", 'an owner needs only SELECT on the source');

$node->safe_psql('postgres', <<'SQL');
DELETE FROM t WHERE id = 1;
SELECT cdc.stage('t', 'e2', 2, 'insert', '{"id": 1}');
SQL
$node->backup('copy');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'copy', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', "SELECT key, pending FROM cdc.reconcile('t', 'remote.t')"),
	'{"id": 1}|t', 'a standby can compare');

done_testing();
