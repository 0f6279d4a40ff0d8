# MariaDB as the source, through mysql_fdw.
use strict;
use warnings FATAL => 'all';

use Cdc::Source qw(reconcile);
use Cdc::Worker qw(start_worker_node becomes);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

my $MARIADBD = '/usr/sbin/mariadbd';

my $node = start_worker_node('cdc_apply.reconcile_slice_rows = 500');
plan skip_all => 'this PostgreSQL has no mysql_fdw'
  unless $node->safe_psql('postgres',
	"SELECT 1 FROM pg_available_extensions WHERE name = 'mysql_fdw'");
plan skip_all => 'MariaDB is not installed' unless -x $MARIADBD;
plan skip_all => 'AddressSanitizer refuses the way mysql_fdw loads its client library'
  if $ENV{ASAN_OPTIONS};

my $dir = PostgreSQL::Test::Utils::tempdir_short();
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $password = sprintf '%x%x', $$, $port;
my @options = ('--no-defaults', "--datadir=$dir/data", '--innodb-log-file-size=4M');
my ($findings, $messages, $server);

# Returns whether the statements succeeded.
sub mariadb
{
	my ($sql) = @_;
	return IPC::Run::run(
		[
			qw(mariadb --no-defaults --user=root --default-character-set=utf8mb4),
			"--socket=$dir/socket"
		],
		'<',
		\$sql);
}

sub kill_mariadb
{
	return unless $server;
	$server->signal('KILL');
	$server->finish;
	undef $server;
	return;
}

END { local $? = $?; kill_mariadb(); }

system_or_bail('mariadb-install-db', @options,
	qw(--auth-root-authentication-method=normal --skip-test-db));
$server = IPC::Run::start(
	[
		$MARIADBD, @options,
		"--socket=$dir/socket", '--bind-address=127.0.0.1',
		"--port=$port", '--skip-name-resolve'
	]);
for (my $deadline = time + $PostgreSQL::Test::Utils::timeout_default; !mariadb('DO 1'); sleep 0.05)
{
	die 'MariaDB did not start' if time > $deadline;
}

mariadb(<<"SQL") or die 'could not fill MariaDB';
DROP USER IF EXISTS root\@'127.0.0.1', root\@'::1';
CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
CREATE USER reader\@'127.0.0.1' IDENTIFIED BY '$password';
GRANT SELECT ON shop.* TO reader\@'127.0.0.1';
USE shop;
CREATE TABLE items (sku varchar(20) PRIMARY KEY, name varchar(50), price decimal(10, 3),
                    sold tinyint(1), at datetime(6), doc json);
INSERT INTO items
SELECT concat(elt(seq % 4 + 1, 'a', 'B', 'c', 'D'), seq), concat('item ', seq), seq / 4, seq % 2,
       '2024-03-04 12:00:00.000001', '{"b": 1,  "a": 2}'
FROM seq_1_to_3000;
SQL
$node->safe_psql('postgres', <<"SQL");
CREATE EXTENSION mysql_fdw;
CREATE SERVER mariadb FOREIGN DATA WRAPPER mysql_fdw OPTIONS (host '127.0.0.1', port '$port');
CREATE USER MAPPING FOR PUBLIC SERVER mariadb OPTIONS (username 'reader', password '$password');
CREATE FOREIGN TABLE source (sku varchar(20), name text, price numeric, sold smallint, at timestamp, doc text)
SERVER mariadb OPTIONS (dbname 'shop', table_name 'items');
CREATE TABLE items (sku text PRIMARY KEY, name text, price numeric(10, 2), sold boolean,
                    at timestamptz, doc jsonb);
INSERT INTO items
SELECT ('{a,B,c,D}'::text[])[n % 4 + 1] || n, 'item ' || n, n / 4.0, n % 2 = 1,
       '2024-03-04 12:00:00.000001Z', '{"a": 2, "b": 1}'
FROM generate_series(1, 3000) n;
SQL

($findings, $messages) = reconcile($node, 'items', 'source');
is($findings, '', 'other types and another collation make no difference');
like($messages, qr/by streaming\n.*not a postgres_fdw table/, 'the rows are streamed');

# MariaDB itself takes the first three for no change.
mariadb(<<'SQL') or die 'could not change MariaDB';
USE shop;
UPDATE items SET name = 'ITEM 1' WHERE sku = 'B1';
UPDATE items SET name = 'item 2 ' WHERE sku = 'c2';
UPDATE items SET sku = 'd3' WHERE sku = 'D3';
UPDATE items SET at = '2024-03-04 12:00:00.000002', price = -price WHERE sku = 'a4';
UPDATE items SET name = NULL WHERE sku = 'B5';
SQL
my $expected = <<'FINDINGS' =~ s/\n\z//r;
{"sku": "B1"} different {name}
{"sku": "B5"} different {name}
{"sku": "D3"} extra
{"sku": "a4"} different {price,at}
{"sku": "c2"} different {name}
{"sku": "d3"} missing
FINDINGS
is((reconcile($node, 'items', 'source'))[0], $expected, 'letter case, a space, a microsecond');
is((reconcile($node, 'items', 'source', filter => 'price > 0'))[0], $expected, '... with a filter');

$node->safe_psql('postgres', "SELECT cdc.schedule_reconcile('items', 'source', '1 hour')");
becomes(
	$node,
	"SELECT concat_ws(' ', key, kind, changed_columns) FROM cdc.drift ORDER BY key->>'sku' COLLATE \"C\"",
	$expected,
	'... and in slices, whose bounds MariaDB orders otherwise');

($findings) = reconcile($node, 'items', 'source', repair => 'true');
is($findings, $expected =~ s/$/ repaired/gmr, 'repair');
is((reconcile($node, 'items', 'source'))[0], '', '... converges');

kill_mariadb();
(undef, $messages) = reconcile($node, 'items', 'source', repair => 'true');
like($messages, qr/ERROR:  failed to connect to MySQL/, 'a source that cannot be reached');
is($node->safe_psql('postgres', 'SELECT count(*) FROM items'), 3000, '... changes nothing');

done_testing();
