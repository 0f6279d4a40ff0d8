# The materialization when models change, events are bad or config is wrong.
use strict;
use warnings FATAL => 'all';

use Cdc::Dbt;
use Test::More;

my $dbt = Cdc::Dbt->new;
my $config = "unique_key='id', version='lsn', event_id='origin, at, lsn'";
my $envelope = "'a \"b\"' as origin, timestamptz '2025-01-01' as at, lsn";
my %limits = (strict => '', lenient => ', max_held=1', unlimited => ', max_held=none');
my @modes = qw(ignore fail append_new_columns sync_all_columns);

sub columns_of
{
	my ($table) = @_;
	return $dbt->sql(<<"SQL");
SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attname)
FROM pg_attribute
WHERE attrelid = '$table'::regclass AND attnum > 0 AND NOT attisdropped
  AND attname NOT IN ('origin', 'at', 'lsn')
SQL
}

sub write_modes
{
	my ($columns) = @_;
	$dbt->model(
		"mode_$_",
		"$config, on_schema_change='$_', history=true",
		"select $envelope, $columns from landing") for @modes;
	return;
}

sub write_contract
{
	my ($least) = @_;
	return $dbt->put('models/schema.yml', <<"YAML");
models:
  - name: contracted
    config: {contract: {enforced: true}}
    constraints: [{type: unique, name: one_price, columns: [price]}]
    columns:
      - {name: id, data_type: integer, constraints: [{type: primary_key}]}
      - name: price
        data_type: numeric(6, 2)
        constraints: [{type: not_null}, {type: check, expression: id > $least}]
YAML
}

sub contract_ok
{
	my ($least, $label) = @_;
	return is(
		$dbt->sql(
			<<'SQL'), "2.50\nt\nCHECK ((id > $least))\nPRIMARY KEY (id)\nUNIQUE (price)", $label);
SELECT price FROM contracted;
SELECT attnotnull FROM pg_attribute WHERE attrelid = 'contracted'::regclass AND attname = 'price';
SELECT pg_get_constraintdef(oid) FROM pg_constraint
WHERE conrelid = 'contracted'::regclass AND contype <> 'n' ORDER BY 1;
SQL
}

$dbt->install_from_git;
$dbt->sql(<<'SQL');
CREATE TABLE landing (lsn int, id int, name text);
INSERT INTO landing VALUES (10, 1, 'one'), (20, 2, 'two');
CREATE TABLE adopted AS SELECT 1 AS id, 15 AS lsn, 'newer' AS name UNION SELECT 9, 1, 'purged';
CREATE TABLE versionless AS SELECT 9 AS id, 'purged' AS name;
CREATE VIEW was_view AS SELECT 1 AS id;
SQL

write_modes('id, name::varchar(3), 1 as old, 1 as size');
$dbt->model($_, $config, "select $envelope, id, name from landing")
  for qw(adopted versionless was_view), keys %limits;
$dbt->model('rekeyed', "$config, history=true", "select $envelope, id, name from landing");
$dbt->model('no_key', "version='lsn'", 'select * from landing');
$dbt->model('no_version', "unique_key='id'", 'select * from landing');
$dbt->model('no_cursor', $config, 'select * from landing where lsn > {{ cdc_apply.cursor() }}');
$dbt->model('long', $config, "select $envelope, lsn as id from generate_series(1, 2000) lsn");
$dbt->model('hooked', $config, "select $envelope, id from landing");
$dbt->model(
	'contracted',
	"unique_key='id', version='id', op='op'",
	"select 1 as id, 'u' as op, 2.5 as price");
write_contract(0);

my $results = $dbt->run('run');
like($results->{was_view}, qr/\Asuccess/, 'a view is replaced');
contract_ok(0, 'a contract gives its types and constraints') or diag $results->{contracted};
like($results->{no_key}, qr/needs the columns that identify a row/, 'a key is required');
like($results->{no_version}, qr/version names the column version, which/, 'and a version');
like($results->{no_cursor}, qr/needs the config "cursor"/, 'cursor() needs its config');
is($dbt->sql('SELECT id, name FROM adopted ORDER BY id'),
	"1|newer\n2|two\n9|purged", 'rows of another materialization stay, at their versions');
like($results->{versionless}, qr/already has rows.*--full-refresh/, 'unless they have none');
$dbt->put("models/$_.sql", '{{ config(enabled=false) }}') for qw(no_key no_version no_cursor);

# The earlier events are selected again, with the new columns.
$dbt->sql("INSERT INTO landing VALUES (30, 3, 'three')");
$dbt->sql('CREATE VIEW on_synced AS SELECT id FROM mode_sync_all_columns');
write_modes('id, name::varchar(9), 2::bigint as size, array[id] as new');
$dbt->model($_, "$config$limits{$_}",
	"select $envelope, id, name from landing union all select 'other', now(), 40, null, 'no key'")
  for keys %limits;
$dbt->model(
	'rekeyed',
	"unique_key='name', version='at', history=true",
	"select timestamptz '2025-01-01' as at, name from landing");
$dbt->model(
	'long',
	"$config, on_schema_change='append_new_columns'",
	"select $envelope, lsn as id, 1 as new from generate_series(2000, 2001) lsn");
$dbt->model(
	'hooked',
	"$config, pre_hook=before_begin('select 1'), post_hook='select 1 / 0'",
	"select $envelope, id from landing");
$dbt->model(
	'contracted',
	"unique_key='id', version='id', on_schema_change='append_new_columns'",
	'select 1 as id, 2.5 as price, 2 as extra');

$results = $dbt->run('run');
is( $results->{"mode_$_"},
	'success: received 3, applied 1, stale 0, duplicates 2, held 0',
	"$_: earlier events are duplicates") for grep { $_ ne 'fail' } @modes;
like($results->{long}, qr/applied 1, stale 0, duplicates 1/, 'also a few among many');
is( columns_of('mode_ignore'),
	'id integer, name character varying(9), old integer, size integer',
	'ignore only widens strings');
like($results->{mode_fail}, qr/differ: added new; dropped old; retyped size\./, 'fail says why');
is( columns_of('mode_append_new_columns'),
	'id integer, name character varying(9), new integer[], old integer, size integer',
	'append_new_columns adds');
is( columns_of('mode_sync_all_columns'),
	'id integer, name character varying(9), new integer[], size bigint',
	'sync_all_columns adds, drops and retypes');
is( $dbt->sql("SELECT id, name, size, new FROM $_ ORDER BY id"),
	"1|one|1|\n2|two|1|\n3|three|2|{3}",
	"$_ has the values") for qw(mode_sync_all_columns mode_sync_all_columns_history);
is($dbt->sql('SELECT count(*) FROM on_synced'), 3, 'and its view');

is($results->{exit}, 'failure', 'the run fails');
like($results->{strict}, qr/\Aerror: .*1 event .* would be held/s, 'a held event fails the model');
is($dbt->sql('SELECT count(*) FROM strict'), 2, 'which changes nothing');
like($results->{$_}, qr/\Asuccess: .*applied 1,.* held 1/, "$_ allows it")
  for qw(lenient unlimited);
like($results->{log}, qr/Events held for \S+lenient": 1/, 'with a warning');
like($results->{hooked}, qr/division by zero/, 'a hook that fails');
is($dbt->sql('SELECT count(*) FROM hooked'), 2, 'undoes the merge');
like($results->{rekeyed}, qr/is \(id\), not \(name\).*--full-refresh/, 'a new key is refused');
like($results->{contracted}, qr/enforced contract that failed/, 'contracts are enforced');

$dbt->sql("INSERT INTO landing VALUES (30, 3, 'other')");
$results = $dbt->run(qw(run --select mode_ignore));
like(
	$results->{mode_ignore},
	qr/1 event .* held.*id_conflict/s,
	'after a change of columns, a conflict between newer events is still found');
$dbt->sql("DELETE FROM landing WHERE name = 'other'");

$dbt->sql(<<'SQL');
CREATE VIEW survivor AS SELECT id FROM mode_fail;
CREATE VIEW reads_old AS SELECT old, size FROM mode_fail;
CREATE VIEW downstream AS SELECT * FROM mode_fail;
SQL
$dbt->put('models/downstream.sql', "select * from {{ ref('mode_fail') }}");
$dbt->model('contracted', "unique_key='id', version='id'", 'select 1 as id, 2.5 as price');
write_contract(-5);
$dbt->model(
	'mode_ignore',
	"unique_key='id', version='at', history=true",
	"select timestamptz '2025-01-01' as at, id from landing");
$results = $dbt->run(
	qw(run --full-refresh --select mode_fail+ mode_ignore rekeyed versionless strict contracted));
contract_ok("'-5'::integer", "a full refresh replaces a contract's constraints");
is($dbt->sql('SELECT count(*) FROM mode_ignore_history WHERE valid_from = at'),
	3, 'a history takes another kind of version')
  or diag $results->{mode_ignore};
is( columns_of('mode_fail'),
	'id integer, name character varying(9), new integer[], size bigint',
	'a full refresh takes the columns of the model');
is( columns_of('mode_fail_history'),
	columns_of('mode_fail') . ', valid_from bigint, valid_to bigint',
	'and so does the history');
is($dbt->sql('SELECT count(*) FROM survivor'), 3, 'a view on unchanged columns stays');
like($results->{log}, qr/Dropping \S+reads_old"/, 'one on changed columns is dropped, and named');
is(columns_of('downstream'), columns_of('mode_fail'), 'dbt rebuilds its own');
is( $dbt->sql(
		"SELECT name, valid_from = at FROM rekeyed JOIN rekeyed_history USING (name, at) ORDER BY 1"
	),
	"one|t\nthree|t\ntwo|t",
	'the key and the kind of version can change') or diag $results->{rekeyed};
is($dbt->sql('SELECT id FROM versionless ORDER BY id'), "1\n2\n3", 'a plain table is taken over');
like($results->{strict}, qr/\Aerror/, 'a full refresh can fail');
is($dbt->sql('SELECT count(*) FROM strict'), 2, 'and then leaves the old rows');

for my $sql ('REVOKE USAGE ON SCHEMA cdc FROM analyst', 'DROP EXTENSION cdc_apply CASCADE')
{
	$dbt->node->safe_psql('postgres', $sql);
	like(
		$dbt->run(qw(run --select was_view))->{was_view},
		qr/CREATE EXTENSION .*; GRANT USAGE ON SCHEMA cdc TO "analyst"/,
		"after $sql, it says what to do");
}

done_testing();
