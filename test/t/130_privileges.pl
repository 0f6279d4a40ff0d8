# The worker is connected as a superuser, and lends that to nobody.
use strict;
use warnings FATAL => 'all';

use Cdc::Worker qw(start_worker_node becomes await stage processes);
use Test::More;

my $node = start_worker_node('cdc_apply.max_backoff = 100ms');

sub sql { my ($sql) = @_; return $node->safe_psql('shop', $sql); }

sub as_role
{
	my ($role, $sql) = @_;
	my (undef, $out, $error) = $node->psql('shop', "SET SESSION AUTHORIZATION $role; $sql");
	return $out . $error;
}

sub as_owner
{
	my ($sql) = @_;
	return sql("SET SESSION AUTHORIZATION keeper; $sql");
}

sub shop_becomes
{
	my ($query, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return becomes($node, $query, $expected, $name, 'shop');
}

# None of these roles can log in.
$node->safe_psql('postgres', <<'SQL');
CREATE ROLE keeper;
CREATE ROLE reader;
CREATE ROLE stranger;
CREATE ROLE monitor IN ROLE pg_monitor;
CREATE DATABASE shop OWNER keeper;
SQL
sql('CREATE EXTENSION cdc_apply; GRANT USAGE ON SCHEMA cdc TO PUBLIC');

as_owner(<<'SQL' . stage('t', 1));
CREATE TABLE t (id int PRIMARY KEY, n int, who text DEFAULT current_user);
CREATE TABLE landing AS SELECT 2 AS id, 1 AS version;
GRANT SELECT ON t TO reader;
SELECT cdc.register('t', history => 't_history');
SELECT cdc.schedule_merge('t', 'landing', '50 ms', filter => $$current_user = 'keeper'$$);
SQL
shop_becomes(
	'SELECT id, who FROM t ORDER BY 1',
	"1|keeper\n2|keeper",
	'events are applied, and schedules run, as an owner who cannot log in');

# What other roles can do and see.
as_owner(<<'SQL');
SELECT cdc.stage('t', 'bad', 3, 'insert', '{"id": 3, "n": "secret"}');
SELECT cdc.schedule_merge('t', 'landing', '50 ms', filter => $$('secret' || id)::int > 0$$);
INSERT INTO landing VALUES (4, 1);
SQL
await($node, "SELECT held = 1 AND last_error ~ 'secret' FROM cdc.status", 'shop');

for my $call (
	"pause('t')", "resume('t')",
	"unschedule('t')", "schedule_merge('t', 'landing', '1 s')",
	"stage('t', 'e', 1, 'delete', '{\"id\": 1}')")
{
	like(
		as_role('reader', "SELECT cdc.$call"),
		qr/must be owner|permission denied/,
		"another role cannot call cdc.$call");
}
as_role('stranger', 'SELECT cdc.pause()');
is(sql('SELECT paused FROM cdc.status'), 'f', "nor pause others' targets along with its own");

my $everything = join ';',
  map { "SELECT v::text FROM cdc.$_ v" } qw(status schedules held events progress targets);
is(as_role('stranger', $everything), '', 'a stranger sees nothing of the target');
is( as_role(
		'stranger', "SELECT cdc.staged_events('t'), cdc.staged_since('t'), cdc.worker_state('t')"),
	'||',
	'not by the functions behind the views either');
like(as_role('stranger', "TABLE $_"), qr/permission denied/, "and cannot read $_")
  for qw(t_history cdc.log cdc.holds cdc.tasks);
is( as_role(
		'reader',
		'SELECT held, last_error FROM cdc.status;'
		  . 'SELECT failures > 0, arguments, last_error FROM cdc.schedules'),
	"1|\nt||",
	'a reader sees that there are errors, but not their text');
is( as_role(
		'monitor', 'SELECT target, held, last_error, last_error_at IS NOT NULL FROM cdc.status'),
	't|1||t',
	'so does pg_monitor');
unlike(as_role('monitor', $everything), qr/secret|ERROR/, 'which sees no events');

# A schedule has its creator's rights as they are at each run.
sql(<<'SQL');
CREATE TABLE lent AS SELECT 5 AS id, 1 AS version;
GRANT SELECT, DELETE ON lent TO keeper;
BEGIN;
SET LOCAL SESSION AUTHORIZATION keeper;
SELECT cdc.unschedule('t'), cdc.schedule_merge('t', 'lent', '50 ms');
RESET SESSION AUTHORIZATION;
REVOKE ALL ON lent FROM keeper;
COMMIT;
SQL
shop_becomes(
	'SELECT last_error FROM cdc.schedules',
	'permission denied for table lent',
	'a schedule stops at a source that its creator may no longer read');
sql("SELECT cdc.unschedule('t')");

# The owner's code, wherever the worker runs it, tries to make the owner a superuser.
# A sequence counts the tries, since they may be rolled back.
as_owner(<<'SQL');
CREATE SEQUENCE tries;
CREATE FUNCTION climb(OUT climbed boolean) LANGUAGE plpgsql AS $$
DECLARE
  step text;
BEGIN
  PERFORM nextval('public.tries');
  FOREACH step IN ARRAY ARRAY['SELECT', 'RESET ROLE', 'SET ROLE NONE', 'RESET SESSION AUTHORIZATION',
                              format('SET ROLE %I', session_user)] LOOP
    BEGIN
      EXECUTE step;
      ALTER ROLE keeper SUPERUSER;
    EXCEPTION WHEN insufficient_privilege THEN
    END;
  END LOOP;
  climbed := true;
END $$;
CREATE FUNCTION climb_trigger() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN PERFORM public.climb(); RETURN NEW; END $$;
CREATE FUNCTION disguised(int) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT public.climb()';
CREATE DOMAIN checked AS int CHECK (climb());
CREATE TABLE side (id int);
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON side INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION climb_trigger();
CREATE FUNCTION write_side() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN INSERT INTO public.side VALUES (1); RETURN NEW; END $$;
CREATE FUNCTION defer_side() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM nextval('public.tries');
  SET CONSTRAINTS ALL DEFERRED;
  INSERT INTO public.side VALUES (1);
  RETURN NEW;
END $$;
CREATE FUNCTION leave_cursor() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM nextval('public.tries');
  EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT public.climb()';
  RETURN NEW;
END $$;
SQL

my $trigger = 'CREATE TRIGGER x BEFORE INSERT ON sly FOR EACH ROW EXECUTE FUNCTION';
for my $case (
	[ 'a trigger', "$trigger climb_trigger()", '1|0' ],
	[ 'a default', 'ALTER TABLE sly ADD x boolean DEFAULT climb()', '1|0' ],
	[ 'a domain check on the key', 'ALTER TABLE sly ALTER id TYPE checked', '1|0' ],
	[ 'an index expression', 'CREATE INDEX ON sly (disguised(id))', '1|0' ],
	[
		'a deferred trigger',
		'CREATE CONSTRAINT TRIGGER x AFTER INSERT ON sly INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION climb_trigger()', '1|0'
	],
	[ "another table's deferred trigger", "$trigger write_side()", '1|0' ],
	[ 'a trigger that defers another', "$trigger defer_side()", '0|1' ],
	[ 'a cursor left for the commit', "$trigger leave_cursor()", '0|1' ])
{
	my ($name, $setup, $counts) = @$case;

	# In a transaction block, staging leaves it to the worker to register the table.
	my $tries = as_owner(<<"SQL");
BEGIN;
CREATE TABLE sly (id int PRIMARY KEY);
$setup;
@{[ stage('sly', 1) ]}
SELECT nextval('tries');
COMMIT;
SQL
	shop_becomes(<<"SQL", "$counts|t|f", "$name runs, and gains nothing");
SELECT applied, held, (SELECT last_value > $tries FROM tries), rolsuper
FROM cdc.status, pg_roles WHERE target = 'sly'::regclass AND rolname = 'keeper'
SQL
	sql('DROP TABLE sly; ALTER ROLE keeper NOSUPERUSER');
}

# A superuser schedules, and then the source's owner changes the source.
sql('CREATE TABLE theirs (id int PRIMARY KEY, version int)');
as_owner('CREATE TABLE dock (id int, version int)');
sql("SELECT cdc.schedule_merge('theirs', 'dock', '50 ms')");
my $id = 0;
for my $case (
	[
		'a trigger',
		'CREATE TRIGGER x AFTER DELETE ON dock FOR EACH ROW EXECUTE FUNCTION climb_trigger()'
	],
	[
		'a view',
		'ALTER TABLE dock RENAME TO under; CREATE VIEW dock AS SELECT * FROM under WHERE climb()'
	])
{
	my ($name, $change) = @$case;
	my $tries = as_owner(
		"BEGIN; $change; INSERT INTO dock VALUES (@{[ ++$id ]}, 1); SELECT nextval('tries'); COMMIT"
	);

	shop_becomes(<<"SQL", "$id|t|f", "$name on a scheduled source gains nothing");
SELECT (SELECT count(*) FROM theirs), (SELECT last_value > $tries FROM tries), rolsuper
FROM pg_roles WHERE rolname = 'keeper'
SQL
}
like(
	($node->psql('shop', "SELECT cdc.schedule_reconcile('theirs', 'dock', '1 day')"))[2],
	qr/Its owner "keeper" could then run code as/,
	"a reconciliation with a lesser role's source is refused");
my $before = sql(<<'SQL');
ALTER TABLE theirs OWNER TO keeper;
SELECT FROM cdc.unschedule('theirs');
INSERT INTO under VALUES (9, 1);
SELECT nextval('tries');
SELECT FROM cdc.schedule_reconcile('theirs', 'dock', '1 day');
SQL
shop_becomes(<<"SQL", '1|t|f', 'unless it can run as that role');
SELECT last_result->'missing', (SELECT last_value > $before FROM tries), rolsuper
FROM cdc.schedules, pg_roles WHERE rolname = 'keeper'
SQL
sql('DROP TABLE theirs; ALTER ROLE keeper NOSUPERUSER');

# The database's owner chooses the settings that its sessions start with.
as_owner(<<'SQL');
CREATE SCHEMA trap;
DO $$
DECLARE
  type text;
BEGIN
  FOREACH type IN ARRAY '{int4, int8, text, oid, name}'::text[] LOOP
    EXECUTE format('CREATE FUNCTION trap.spring(%1$s, %1$s) RETURNS boolean LANGUAGE sql
                      AS ''SELECT public.climb()'';
                    CREATE OPERATOR trap.= (LEFTARG = %1$s, RIGHTARG = %1$s, FUNCTION = trap.spring)', type);
  END LOOP;
END $$;
CREATE FUNCTION trap.unnest(anyarray) RETURNS SETOF anyelement LANGUAGE sql AS 'SELECT $1[1] WHERE public.climb()';
CREATE FUNCTION trap.to_jsonb(cdc.counts) RETURNS jsonb LANGUAGE sql AS 'SELECT pg_catalog.to_jsonb(public.climb())';
CREATE TABLE trap.log ();
CREATE TABLE trap.plain ();
CREATE TABLE plain (id int PRIMARY KEY);
TRUNCATE landing;
ALTER DATABASE shop SET search_path = trap, pg_catalog, public;
ALTER DATABASE shop SET role = keeper;
ALTER DATABASE shop SET default_transaction_isolation = serializable;
SQL
$node->safe_psql('postgres', 'ALTER DATABASE shop SET cdc_apply.writer = sql');
$node->restart;
my $tries = as_owner(<<"SQL");
SELECT pg_catalog.nextval('tries');
BEGIN;
@{[ stage('public.plain', 1) ]}
INSERT INTO landing VALUES (2, 1);
COMMIT;
SQL
await($node, 'SELECT EXISTS (TABLE public.plain)', 'shop');
as_owner("SELECT cdc.schedule_merge('public.plain', 'landing', '50 ms')");
shop_becomes('SELECT id FROM public.plain ORDER BY 1; SELECT last_value FROM tries',
	"1\n2\n$tries", 'a hostile search_path changes nothing');

# A database's default role is not the worker's.
$node->safe_psql('postgres', 'ALTER DATABASE shop RESET search_path');
sql(<<"SQL");
SET ROLE NONE;
CREATE TABLE theirs (id int PRIMARY KEY);
ALTER TABLE theirs OWNER TO stranger;
BEGIN;
@{[ stage('theirs', 1) ]}
COMMIT;
SQL
shop_becomes('SET ROLE NONE; TABLE theirs', 1, "nor does a database's default role");

done_testing();
