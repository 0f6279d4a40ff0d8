# A CSV file as the source, through file_fdw.
use strict;
use warnings FATAL => 'all';

use Cdc::Source qw(reconcile);
use Cdc::Test qw(start_node literal);
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my $node = start_node();
my $file = $node->basedir . '/export.csv';
my ($findings, $messages);

append_to_file($file, <<'CSV' =~ s/\n/\r\n/gr);
id,note,amount,at
1,"same, quoted",1.5,2024-03-04T13:00:00+01:00
2,"",2,
03,,-3.00,
5,missing,5,
CSV
$node->safe_psql('postgres', <<"SQL");
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE typed (id bigint, note text, amount numeric, at timestamptz)
SERVER files OPTIONS (filename @{[ literal($file) ]}, format 'csv', header 'true');
CREATE FOREIGN TABLE untyped (id text, note text, amount text, at text)
SERVER files OPTIONS (filename @{[ literal($file) ]}, format 'csv', header 'true');
CREATE TABLE t (id int PRIMARY KEY, note text, amount numeric(10, 2), at timestamptz);
INSERT INTO t VALUES (1, 'same, quoted', 1.5, '2024-03-04 12:00Z'), (2, NULL, 2, NULL),
                     (3, NULL, 3, NULL), (4, 'extra', 4, NULL);
SQL
my $expected = <<'FINDINGS' =~ s/\n\z//r;
{"id": 2} different {note}
{"id": 3} different {amount}
{"id": 4} extra
{"id": 5} missing
FINDINGS

for my $source (qw(typed untyped))
{
	($findings, $messages) = reconcile($node, 't', $source);
	is($findings, $expected, "$source columns");
	like($messages, qr/by streaming\n.*not a postgres_fdw table/, '... are streamed');
}
($findings) = reconcile($node, 't', 'untyped', filter => 'amount::numeric > 0');
is($findings, $expected, 'a row that left the filter is not extra');

($findings) = reconcile($node, 't', 'untyped', repair => 'true');
is($findings, $expected =~ s/$/ repaired/gmr, 'repair');
is((reconcile($node, 't', 'typed'))[0], '', '... converges');

$node->safe_psql('postgres', 'DELETE FROM t');
append_to_file($file, '6,"cut sho');
(undef, $messages) = reconcile($node, 't', 'typed', repair => 'true');
like($messages, qr/ERROR:  unterminated CSV quoted field/, 'a file that is cut short');
unlink $file;
(undef, $messages) = reconcile($node, 't', 'typed', repair => 'true');
like($messages, qr/ERROR:  could not open file/, '... or gone');
is($node->safe_psql('postgres', 'SELECT count(*) FROM t'), 0, '... changes nothing');

done_testing();
