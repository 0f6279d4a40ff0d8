# DROP EXTENSION leaves users' tables as ordinary ones, and nothing of its own.
use strict;
use warnings FATAL => 'all';

use Cdc::Estate qw(build_estate);
use Cdc::Worker qw(start_worker_node becomes stage processes);
use IPC::Run;
use Test::More;

my $node = start_worker_node();
my @tables = map { qq{"Shop".$_} } qw("Orders" orders_history lines balances);

build_estate($node);

# The dependencies that make it work must also come through a dump.
$node->safe_psql('postgres', 'CREATE DATABASE restored');
IPC::Run::run(
	[ 'pg_dump', $node->connstr('postgres') ],
	'|', [ 'psql', '-Xq', $node->connstr('restored') ],
	'>', \my $ignored) or die 'could not copy the database';

for my $database (qw(postgres restored))
{
	my $sql = sub { return $node->safe_psql($database, shift) };
	my $contents = join '', map { "SELECT t::text FROM $_ t ORDER BY 1;" } @tables;
	my $before = $sql->($contents);

	is($node->psql($database, 'DROP EXTENSION cdc_apply'), 0, "$database: it needs no CASCADE");
	is($sql->($contents), $before, "$database: targets and history keep their rows");
	is($node->psql($database, <<"SQL"), 0, "$database: and can be written");
INSERT INTO "Shop"."Orders" (id) VALUES (9);
UPDATE "Shop".orders_history SET status = 'edited';
ALTER TABLE "Shop"."Orders" RENAME status TO state;
TRUNCATE @{[ join ', ', @tables ]};
SQL
	is($sql->(<<'SQL'), '', "$database: nothing is left in the schema, or on the tables");
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'cdc'::regnamespace;
SELECT tgname FROM pg_trigger WHERE NOT tgisinternal;
SELECT evtname FROM pg_event_trigger;
SELECT fdwname FROM pg_foreign_data_wrapper;
SQL
}
becomes($node, 'SELECT count(*) ' . processes('worker'), 0, 'the workers leave');

$node->safe_psql('postgres', 'CREATE EXTENSION cdc_apply;' . stage('"Shop".resting', 1, 2));
becomes($node, 'SELECT count(*) FROM "Shop".resting', 2, 'and come back to a new installation');
unlike(
	PostgreSQL::Test::Utils::slurp_file($node->logfile),
	qr/ERROR|FATAL|could not/,
	'all without an error');

done_testing();
