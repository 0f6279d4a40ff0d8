# The materialization, installed from a git URL, through first, later and refreshing runs.
use strict;
use warnings FATAL => 'all';

use Cdc::Dbt;
use Cdc::Test qw(seed);
use Test::More;

my $dbt = Cdc::Dbt->new;
my $seed = seed();

$dbt->install_from_git;
$dbt->node->safe_psql('postgres', 'CREATE ROLE reader; CREATE ROLE auditor');

# 600 events, each delivered twice, on any of three days.
$dbt->sql(<<"SQL");
SELECT setseed(1.0 / (1 + $seed));
CREATE TABLE truth AS
SELECT 'e' || lsn AS change_id, lsn, (random() * 50)::int AS id,
       CASE WHEN random() < 0.2 THEN 'delete' ELSE 'update' END AS op, (random() * 99)::int AS amount
FROM generate_series(1, 600) lsn;
CREATE TABLE deliveries AS
SELECT t.*, timestamptz '2025-01-01' + floor(random() * 3) * interval '1 day' AS loaded_at
FROM truth t, generate_series(1, 2);
CREATE TABLE landing (LIKE deliveries);
CREATE VIEW latest AS SELECT DISTINCT ON (id) * FROM landing ORDER BY id, lsn DESC;
CREATE TABLE hook_log (n serial, what text);
SQL

sub deliver
{
	my ($day) = @_;
	return $dbt->sql(<<"SQL");
WITH new AS (INSERT INTO landing SELECT * FROM deliveries WHERE extract(day FROM loaded_at) = $day
             RETURNING 1)
SELECT count(*) FROM new
SQL
}

my $live = "SELECT id, amount FROM latest WHERE op <> 'delete'";
my %expected = (
	'SELECT id, amount FROM orders' => $live,
	'SELECT id, amount FROM orders_history WHERE valid_to IS NULL' => $live,
	'SELECT id, amount FROM plain' => $live,
	'SELECT "Order ""Id""", "it\'s" FROM "Odd Name"' => $live,
	'SELECT id, amount FROM flagged WHERE NOT gone' => $live,
	'SELECT id FROM flagged' => "SELECT DISTINCT id FROM landing WHERE op <> 'delete'",
	'SELECT id, amount FROM totals' =>
	  'SELECT id, sum(amount) FROM truth WHERE lsn IN (SELECT lsn FROM landing) GROUP BY id');

sub tables_ok
{
	my ($results, $when) = @_;

	is($results->{exit}, 'success', "$when succeeds") or diag $results->{log};
	is($dbt->sql("$_ ORDER BY 1"), $dbt->sql("$expected{$_} ORDER BY 1"), "$when: $_")
	  for sort keys %expected;
	return;
}

sub write_orders
{
	my ($grantee) = @_;
	return $dbt->model('orders', <<"CONFIG", <<'SQL');
unique_key='id', version='lsn', event_id='change_id', op='op', cursor='loaded_at', history=true,
grants={'select': ['$grantee']}, indexes=[{'columns': ['amount']}], persist_docs={'relation': true},
pre_hook=[before_begin("insert into hook_log (what) values ('outside')"),
          "insert into hook_log (what) values ('before')"],
post_hook=["insert into hook_log (what) select 'after ' || (count(*) > 0) from {{ this }}"]
CONFIG
select * from landing
{% if cdc_apply.is_incremental() %} where loaded_at > {{ cdc_apply.cursor() }} {% endif %}
-- a last line that is a comment
SQL
}

sub readers
{
	return $dbt->sql(<<'SQL');
SELECT string_agg(grantee || ' ' || table_name, ', ' ORDER BY table_name)
FROM information_schema.role_table_grants WHERE grantor = 'analyst' AND grantee <> 'analyst'
SQL
}

write_orders('reader');
$dbt->put('models/schema.yml', "models:\n  - {name: orders, description: The orders.}\n");

# The override that the manual suggests, which must leave other models as they were.
$dbt->put('macros/is_incremental.sql',
	'{% macro is_incremental() %}{{ return(cdc_apply.is_incremental()) }}{% endmacro %}');
$dbt->put('models/runs.sql',
	"{{ config(materialized='incremental') }} select {{ is_incremental() }} as incremental");
$dbt->model('plain', "meta={'key': 'ID', 'op': 'op', 'cursor': 'loaded_at'}", <<'SQL');
select id, lsn as version, op, amount, loaded_at from landing
{% if is_incremental() %} where loaded_at > {{ cdc_apply.cursor() }} {% endif %}
SQL
$dbt->model('odd', <<'CONFIG', <<'SQL');
alias='Odd Name', unique_key=['Order "Id"', 'tenant'], version='"Hundreds, of", units', op='order',
ignore_columns=['units'], history=true, sql_header='set local work_mem = 1234;'
CONFIG
select id as "Order ""Id""", 1 as tenant, lsn / 100 as "Hundreds, of", lsn % 100 as units,
       op as "order", amount as "it's", current_setting('work_mem') as header
from landing
SQL
$dbt->model(
	'flagged',
	"unique_key='id', version='lsn', deleted='gone', soft_delete='gone'",
	"select id, lsn, amount, case when op = 'delete' then date '2025-01-01' end as gone from landing"
);
$dbt->model(
	'totals',
	"unique_key='id', version='lsn', event_id='lsn', sum_columns=['amount']",
	'select id, lsn, amount from landing');

my $delivered = deliver(1);
my $distinct = $dbt->sql('SELECT count(DISTINCT lsn) FROM landing');
my $duplicates = $delivered - $distinct;
my $results = $dbt->run('run');
tables_ok($results, 'the first run');
like(
	$results->{log},
	qr/orders \.+ \[received $delivered, applied $distinct, stale 0, duplicates $duplicates, held 0 in/,
	'the counts are logged');
is($dbt->sql('SELECT * FROM orders LIMIT 0 \gdesc') =~ s/\|.*//gr,
	"change_id\nlsn\nid\namount", 'the op and the cursor stay out of the table');
is($dbt->sql('SELECT what FROM hook_log ORDER BY n'), "outside\nbefore\nafter true", 'hooks run');
is(readers(), 'reader orders, reader orders_history', 'grants cover the history');
is($dbt->sql("SELECT obj_description('orders'::regclass)"), 'The orders.', 'docs are persisted');
is($dbt->sql('SELECT DISTINCT header FROM "Odd Name"'), '1234kB', 'sql_header runs');

$dbt->sql('CREATE VIEW on_orders AS SELECT * FROM orders');
$dbt->sql('CREATE VIEW on_history AS SELECT * FROM orders_history');
$expected{'SELECT id, amount FROM on_orders'} = $live;
$expected{'SELECT id, amount FROM on_history WHERE valid_to IS NULL'} = $live;
write_orders('auditor');
$delivered = deliver(2);
$results = $dbt->run(qw(run --threads 3));
tables_ok($results, 'a later run');
like($results->{$_}, qr/received $delivered,.* stale [1-9]/, "$_ reads only what is new")
  for qw(orders plain);
is($dbt->sql('SELECT * FROM runs ORDER BY 1'), "f\nt", 'incremental models work as before');
is(readers(), 'auditor orders, auditor orders_history', 'grants are revoked too');

$delivered = deliver(3);
$dbt->sql("SELECT cdc.reset('plain')");
$results = $dbt->run('run');
tables_ok($results, 'a run after a reset by hand');
like($results->{orders}, qr/received $delivered,/, 'the cursor has advanced');

# Rewritten and vanished events show whether the old ones were forgotten.
$dbt->sql(<<'SQL');
UPDATE truth SET amount = amount + 1;
UPDATE landing SET amount = amount + 1;
DELETE FROM landing WHERE lsn > 400 OR id = 7;
SQL
$results = $dbt->run(qw(run --full-refresh));
tables_ok($results, 'a full refresh');
is($dbt->sql("SELECT count(*) FROM pg_indexes WHERE tablename = 'orders'"),
	2, 'indexes do not pile up');
is(readers(), 'auditor orders, auditor orders_history', 'grants stay');

done_testing();
