# pg_dump and restore, whole and in part, into a server whose worker is running.
use strict;
use warnings FATAL => 'all';

use Cdc::Estate qw(build_estate inventory carries_on_ok);
use Cdc::Worker qw(start_worker_node becomes stage);
use IPC::Run;
use Test::More;

my $node = start_worker_node('cdc_apply.poll_interval = 10ms');
my $COPY = 'restored or copied database: call cdc.resume()';

# Returns what the program said on stderr.
sub client
{
	my ($program, $database, @options) = @_;
	IPC::Run::run(
		[ $program, '-d', $node->connstr($database), @options ],
		'>', \my $ignored,
		'2>', \my $errors);
	return $errors;
}

sub dump_to
{
	my ($name, @options) = @_;
	my $file = $node->backup_dir . "/$name";
	my $errors = client('pg_dump', 'postgres', '--no-sync', '-f', $file, @options);

	die $errors if $errors ne '';
	return $file;
}

sub restore
{
	my ($database, $program, @options) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	return client($program, $database, @options);
}

build_estate($node);
my $inventory = inventory($node);
my $archive = dump_to('custom', '-Fc', '--role=pg_read_all_data');

for my $case (
	[ 'plain', 'psql', '-Xqf', dump_to('plain') ],
	[ 'inserts', 'psql', '-Xq1f', dump_to('inserts', '--column-inserts') ],
	[ 'custom', 'pg_restore', $archive ],
	[ 'parallel', 'pg_restore', '-j4', dump_to('directory', '-Fd', '-j2') ])
{
	my ($name) = @$case;

	is(restore(@$case), '', "$name: restored without a complaint");
	ok($node->wait_for_log(qr/cdc_apply is paused in database "$name"/),
		"$name: the log says that it is paused");
	is($node->safe_psql($name, 'SELECT paused, pause_reason FROM cdc.database_status'),
		"t|$COPY", "$name: as does the status");
	is(inventory($node, $name), $inventory, "$name: everything is as it was");
	$node->safe_psql($name, 'SELECT cdc.resume()');
	carries_on_ok($node, $name, $name);
}

# pg_restore cannot drop the constraints of partitions by itself.
$node->safe_psql('custom', 'DROP TABLE "Shop".lines, "Shop".newcomer');
unlike(client('pg_restore', 'custom', '--clean', '--if-exists', $archive),
	qr/error/i, 'a dump replaces a database that is in use');
is(inventory($node, 'custom'), $inventory, 'with all that it had');

# With -j, a table and its partition get their constraints at the same time.
my $job = $node->background_psql('plain');
$job->query_safe('BEGIN; ALTER TABLE ONLY "Shop".lines ADD UNIQUE (id, "order")');
is( $node->psql(
		'plain',
		'SET lock_timeout = 1000; ALTER TABLE ONLY "Shop".lines_all ADD UNIQUE (id, "order")'),
	0,
	'parallel jobs do not meet in the event trigger');
$job->quit;

# Tables may load in any order.  Here the events come alone, long before the target's rows.
$node->safe_psql('postgres', <<"SQL");
CREATE TABLE early (id int PRIMARY KEY);
SELECT cdc.pause('early');
@{[ stage('early', 1) ]}
SQL
$archive = dump_to('early', '-Fc');
restore('halfway', 'pg_restore', '--section=pre-data', $archive);
client('pg_restore', 'halfway', qw(--data-only --schema=cdc --table=log), $archive);
is( $node->safe_psql(
		'halfway', "SELECT pending, pause_reason FROM cdc.status WHERE target = 'early'::regclass"),
	"1|$COPY",
	'a restore is paused from its first event on');
$node->safe_psql('postgres', "SELECT cdc.reset('early'); DROP TABLE early");

# What the manual says of partial dumps.
my $errors = restore('one_table', 'psql', '-Xq', '-c', 'CREATE SCHEMA "Shop"',
	'-f', dump_to('one_table', '-t', '"Shop".balances'));
like($errors, qr/schema "cdc" does not exist/, 'one table: its guard needs the extension');
is($node->safe_psql('one_table', 'TABLE "Shop".balances; TRUNCATE "Shop".balances'),
	'1|100', 'but it comes with its rows, as an ordinary table');

is(restore('schema_only', 'psql', '-Xqf', dump_to('schema_only', '-s')),
	'', 'schema only: restored');
is($node->safe_psql('schema_only', 'TRUNCATE "Shop".balances; SELECT count(*) FROM cdc.status'),
	0, 'and it has no targets');

like(
	restore('excluded', 'psql', '-Xqf', dump_to('excluded', '-T', '"Shop".resting')),
	qr/relation "Shop.resting" does not exist.*COPY registry/s,
	'a target left out fails the restore of all registrations');

is( restore('no_rows', 'psql', '-Xqf', dump_to('no_rows', '--exclude-table-data="Shop".balances')),
	'',
	"a target's rows can be left out");
$node->safe_psql('no_rows', <<'SQL');
SELECT cdc.reset('"Shop".balances'), cdc.resume();
INSERT INTO "Shop".landing VALUES (1, 100, 1);
SQL
becomes($node, 'TABLE "Shop".balances', '1|100', 'and loaded again after cdc.reset', 'no_rows');

# In another encoding, a key's bytes would not find its version.
my $accented =
  q{SELECT cdc.stage('names', 'e' || :v, :v, 'update', jsonb_build_object('id', U&'\00E9', 'v', :v))};
my $latin = $node->backup_dir . '/latin';
$node->safe_psql('postgres', "CREATE DATABASE $_ ENCODING '$_' LOCALE 'C' TEMPLATE template0")
  for qw(latin1 utf8);
$node->safe_psql('latin1', <<"SQL");
CREATE EXTENSION cdc_apply;
CREATE TABLE names (id text PRIMARY KEY, v int);
\\set v 5
$accented;
SELECT cdc.apply('names');
SQL
client('pg_dump', 'latin1', '--no-sync', '-f', $latin);
is(client('psql', 'utf8', '-Xqf', $latin), '', 'another encoding: restored');
like(
	($node->psql('utf8', "\\set v 3\n$accented; SELECT cdc.apply('names')"))[2],
	qr/the events of table "names" were recorded in encoding LATIN1/,
	'but an older event cannot replace a newer one');
$node->safe_psql('utf8',
	"\\set v 4\nSELECT cdc.reset('names'); $accented; SELECT cdc.apply('names')");
is($node->safe_psql('utf8', 'SELECT v FROM names'), 4, 'and cdc.reset starts afresh');

# Where the roles are missing.
my $ownerless = dump_to('ownerless', '--no-owner', '--no-privileges');
$node->safe_psql('postgres', 'ALTER ROLE "Shop Keeper" RENAME TO successor');
is(restore('ownerless', 'psql', '-Xqf', $ownerless), '', 'a missing role fails no restore');
$node->safe_psql('ownerless', 'SELECT cdc.resume()');
becomes(
	$node,
	'SELECT last_error FROM cdc.schedules',
	'the role that asked for this work does not exist. Set it up again as another role.',
	'and its schedule does not run as anyone else',
	'ownerless');

done_testing();
