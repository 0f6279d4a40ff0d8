# Short histories as each connector tells them, delivered in many orders and repeated.
use strict;
use warnings FATAL => 'all';

use Cdc::Ingest qw(numbered in_bulk singly);
use Cdc::Test qw(start_node rounds);
use List::Util qw(shuffle);
use Test::More;

my $node = start_node();
my $TOAST = '__debezium_unavailable_value';
my $apply = "SELECT FROM cdc.apply();\n";

# "1 a" is a row with id 1 and v "a".
sub row
{
	my ($id, $v) = split / /, shift // return 'null';
	return qq|{"id":$id| . (defined $v ? qq{,"v":"$v"} : '') . '}';
}

sub debezium
{
	my ($op, $row, $source) = @_;
	my $image = $op eq 'd' ? 'before' : 'after';
	return qq{{"op":"$op","$image":${\row($row)},"source":{$source},"ts_ms":0}};
}

sub pg
{
	my ($op, $row, $commit, $lsn, $more) = @_;
	$commit = defined $commit ? qq{\\"$commit\\"} : 'null';
	return debezium($op, $row,
		qq{"connector":"postgresql","lsn":$lsn,"sequence":"[$commit,\\"$lsn\\"]"} . ($more // ''));
}

sub mysql
{
	my ($op, $row, $file, $pos, $n) = @_;
	return debezium($op, $row, qq{"connector":"mysql","file":"bin.$file","pos":$pos,"row":$n});
}

sub sqlserver
{
	my ($op, $row, $commit, $change, $n) = @_;
	return debezium($op, $row,
		qq{"commit_lsn":"$commit","change_lsn":"$change","event_serial_no":$n});
}

sub oracle
{
	my ($op, $row, $commit, $scn, $more) = @_;
	return debezium($op, $row, qq{"commit_scn":"$commit","scn":"$scn"} . ($more // ''));
}

sub columns
{
	my ($id, $v) = split ' ', shift // return 'null';
	return qq|[{"name":"id","value":$id}| . (defined $v ? qq|,{"name":"v","value":"$v"}]| : ']');
}

# A transaction of wal2json's version 2, from rows of action, LSN, new row and old row.
sub transaction
{
	my ($xid, $commit, $more, @rows) = @_;
	return qq{{"action":"B","xid":$xid,"lsn":"$commit"}}, (
		map {
				qq|{"action":"$_->[0]","xid":$xid,"lsn":"$_->[1]","columns":${\columns($_->[2])},|
			  . qq|"identity":${\columns($_->[3])}$more}|
		} @rows),
	  qq{{"action":"C","xid":$xid,"lsn":"$commit"}};
}

sub maxwell
{
	my ($type, $row, $more) = @_;
	return qq{{"type":"$type","data":${\row($row)}$more}};
}

sub dms
{
	my ($op, $row, $position, $more) = @_;
	return
	  qq|{"data":${\row($row)},"metadata":{"operation":"$op","stream-position":"$position"|
	  . ($more // '') . '}}';
}

# The flags say what the history needs: "seq", its own "order", or "one apply".
sub history_ok
{
	my ($name, $format, $flags, $expected, @texts) = @_;
	my @messages = $flags =~ /seq/ ? numbered(@texts) : map { { text => $_ } } @texts;
	my @again = map { +{ %$_, text => $_->{text} =~ s/"ts_ms":0\}\z/"ts_ms":1}/r } } @messages;
	my @orders = ([ @messages, @again ]);
	my @scripts;

	push @orders, [ reverse @messages ], map { [ shuffle @messages, @again ] } 1 .. rounds(3)
	  unless $flags =~ /order/;
	for my $order (@orders)
	{
		push @scripts, in_bulk($format, 't', @$order),
		  join($flags =~ /one apply/ ? '' : $apply, singly($format, 't', 0, @$order));
	}
	my @results = $node->safe_psql('postgres', join '', map { <<"SQL" } @scripts) =~ /^=(.*)$/gm;
BEGIN;
CREATE TABLE t (id int PRIMARY KEY, v text);
$_ $apply
SELECT '=' || concat_ws('; ', (SELECT string_agg(concat_ws(' ', id, v), ', ' ORDER BY id) FROM t),
                        (SELECT string_agg(reason, ', ') FROM cdc.held),
                        (SELECT 'ties' FROM cdc.status WHERE ties > 0));
ROLLBACK;
SQL
	return is_deeply(\@results, [ ($expected) x @scripts ], $name);
}

#<<< perltidy would give each message a line
history_ok('an insert with a lower LSN than the delete that it follows', 'debezium', '', '1 b',
	pg('c', '1 a', 90, 100), pg('d', '1', 200, 300), pg('c', '1 b', 1000, 250));
history_ok('rows that share an LSN', 'debezium', '', '1 a, 2 a, 3 a',
	map { pg('c', "$_ a", 90, 100) } 1 .. 3);
history_ok('a replay that names another commit', 'debezium', 'order', '1 b',
	pg('c', '1 a', 90, 100), pg('u', '1 b', 200, 300), pg('c', '1 a', 400, 100));
history_ok('a truncate', 'debezium', '', '2 b',
	pg('c', '1 a', 90, 100), pg('t', undef, 200, 300), pg('c', '2 b', 200, 400));
history_ok('a first transaction at and below the snapshot', 'debezium', 'order', '1 b, 2 b, 3 a',
	(map { pg('r', "$_ a", undef, 5000) } 1 .. 3), pg('u', '1 b', undef, 900), pg('u', '2 b', undef, 5000));
history_ok('the same, close to it', 'debezium', '', '1 b, 2 b, 3 c',
	(map { pg('r', "$_ a", undef, 5000) } 1 .. 3), pg('u', '1 b', undef, 4990), pg('u', '2 b', undef, 5000),
	pg('u', '3 b', undef, 5010), pg('u', '3 c', 5020, 4980));
history_ok('the same, known by its commit time', 'debezium', '', '1 b',
	pg('r', '1 a', undef, 5000, ',"ts_ms":10'), pg('u', '1 b', undef, 900, ',"ts_ms":11'));
history_ok('the same, committed just before the snapshot took its time', 'debezium', '', '1 b',
	pg('r', '1 a', undef, 500, ',"ts_ms":900000'), pg('u', '1 b', undef, 490, ',"ts_ms":899000'));
history_ok('a first transaction long before a snapshot', 'debezium', '', '1 b',
	pg('u', '1 a', undef, 200, ',"ts_ms":1'), pg('r', '1 b', undef, 500, ',"ts_ms":900000'));
history_ok('a second snapshot', 'debezium', 'order', '1 d, 2 e',
	pg('r', '1 a', undef, 4000), pg('u', '1 b', undef, 4900), pg('u', '2 c', 4910, 4920),
	pg('r', '1 d', undef, 5000), pg('r', '2 d', undef, 5000), pg('u', '2 e', undef, 4990));
history_ok('a second snapshot, in any order', 'debezium', '', '1 c, 2 d',
	pg('u', '1 b', 1000, 1010), pg('r', '1 c', undef, 5000), pg('r', '2 c', undef, 5000),
	pg('u', '2 d', 5100, 5110));
history_ok('a snapshot that names the commit that its neighbours do', 'debezium', 'order', '1 c, 2 d',
	pg('u', '1 b', 1000, 1010), pg('r', '1 c', 1000, 5000), pg('r', '2 c', 1000, 5000),
	pg('u', '2 d', 1000, 4990));
history_ok('an incremental snapshot', 'debezium', '', '1 b, 2 c',
	pg('u', '1 a', 100, 110),
	(map { debezium('r', "$_ b", '"lsn":null,"snapshot":"incremental","sequence":"[\"200\",\"210\"]"') } 1, 2),
	pg('u', '2 c', 220, 205));
history_ok('a key change with a large value', 'debezium', 'one apply', '1 new, 3 large',
	pg('c', '1 large', 90, 100), pg('d', '1', 200, 300), 'null', pg('c', "2 $TOAST", 200, 300),
	pg('d', '2', 200, 310), pg('c', "3 $TOAST", 200, 310), pg('c', '1 new', 400, 500));
history_ok('the same, applied between its halves', 'debezium', 'order', '2 large',
	pg('c', '1 large', 90, 100), pg('c', "2 $TOAST", 200, 300), pg('d', '1', 200, 300));
history_ok('the same without its delete', 'debezium', '', '1 large; missing_delete',
	pg('c', '1 large', 90, 100), pg('c', "2 $TOAST", 200, 300));
history_ok('a change of a key that is not the target\'s', 'debezium', '', '1 b',
	pg('c', '1 a', 90, 100), pg('d', '1', 200, 300), pg('c', '1 b', 200, 300));
history_ok('a swap as deletes and inserts', 'debezium', 'order', '1 b, 2 a; key_swap',
	pg('c', '1 a', 90, 100), pg('c', '2 b', 90, 110),
	map { pg(@$_, ',"txId":7') } [ 'd', '1 a', 200, 300 ], [ 'c', '2 a', 200, 300 ],
	[ 'd', '2 b', 200, 310 ], [ 'c', '1 b', 200, 310 ]);
history_ok('no swap, but a change in between that comes late', 'debezium', 'order', '3 c',
	map { pg(@$_, ',"txId":7') =~ s/\A\{(?="op":"u")/{"before":{"id":2,"v":"a"},/r }
	  [ 'd', '1 a', 200, 300 ], [ 'c', '2 a', 200, 300 ], [ 'd', '2 c', 200, 320 ], [ 'c', '3 c', 200, 320 ],
	[ 'u', '2 c', 200, 310 ]);
history_ok('two changes at one position', 'debezium', 'order', '1 a; id_conflict',
	pg('u', '1 a', 90, 100), pg('u', '1 b', 90, 100));
history_ok('flattened', 'debezium-flat', '', '2 b',
	'{"id":1,"v":"a","__op":"r","__lsn":9}', '{"id":1,"v":null,"__deleted":"true","__lsn":10}',
	'{"id":2,"v":"a","__op":"r","__lsn":9}', '{"id":2,"v":"b","__op":"u","__lsn":9}');

history_ok('MySQL', 'debezium', '', '1 d, 2 b',
	mysql('r', '1 a', '999999', 90, 0), mysql('r', '2 a', '999999', 90, 0), mysql('u', '2 b', '999999', 90, 0),
	mysql('u', '1 b', '999999', 100, 9), mysql('u', '1 c', '999999', 100, 10), mysql('u', '1 d', '1000000', 4, 0));
history_ok('a snapshot outside the log', 'debezium', '', '1 b',
	mysql('r', '1 a', '', 0, 0) =~ s/bin\.//r, mysql('u', '1 b', '000001', '4.0', 0));
history_ok('SQL Server', 'debezium', '', '2 c',
	sqlserver('r', '1 a', '00000027:00000758:0005', 'NULL', 'null'),
	sqlserver('d', '1', '00000027:00000ac0:0007', '00000027:00000ac0:0002', 1),
	sqlserver('c', '2 a', '00000027:00000ac0:0007', '00000027:00000ac0:0002', 2),
	sqlserver('u', '2 b', '00000027:00000ac0:0007', '00000027:00000ac0:000a', 2),
	sqlserver('u', '2 c', 'f0000000:00000001:0001', '00000027:00000001:0001', 2));
history_ok('Oracle', 'debezium', '', '1 d',
	oracle('r', '1 a', 'null', 999), oracle('u', '1 b', 1000, 990, ',"rs_id":"0x000001.0000000f.0010"'),
	oracle('u', '1 c', 1000, 990, ',"rs_id":"0x000001.00000010.0010"'),
	oracle('u', '1 d', '18446744073709551615', 980));
history_ok('a key change with a large value from Oracle', 'debezium', 'one apply', '2 large',
	oracle('c', '1 large', 11, 10), oracle('d', "1 $TOAST", 21, 20), oracle('c', "2 $TOAST", 21, 20));
history_ok('and from SQL Server', 'debezium', 'one apply', '2 large',
	sqlserver('c', '1 large', '0:2', '0:1', 1), sqlserver('d', '1', '0:4', '0:3', 1),
	sqlserver('c', "2 $TOAST", '0:4', '0:3', 2));
history_ok('Oracle by txSeq', 'debezium', '', '1 b',
	oracle('u', '1 a', 10, 9, ',"txSeq":9'), oracle('u', '1 b', 10, 9, ',"txSeq":10'));
history_ok('Oracle through XStream', 'debezium', '', '1 b',
	oracle('u', '1 a', 10, 9, ',"lcr_position":"000f"'), oracle('u', '1 b', 10, 9, ',"lcr_position":"0010"'));
history_ok('Oracle and SQL Server without positions', 'debezium', 'seq', '1 c',
	sqlserver('r', '1 a', 'NULL', 'NULL', 'null'), oracle('u', '1 b', 'null', 'null'),
	sqlserver('u', '1 c', 'NULL', 'NULL', 'null'));
history_ok('TiCDC as Debezium', 'debezium', '', '1 b',
	map { debezium(@$_[ 0, 1 ], qq{"connector":"TiCDC","file":"","pos":0,"commit_ts":$_->[2]}) }
	  [ 'c', '1 a', 9 ], [ 'd', '1', 10 ], [ 'c', '1 b', 10 ]);
history_ok('Oracle with one SCN', 'debezium', 'seq', '1 c', map { oracle('u', "1 $_", 10, 9) } qw(a b c));

history_ok('wal2json', 'wal2json', '', '1 b, 2 a, 3 a',
	transaction(1, '0/F0', '', map { [ 'I', '0/10', "$_ a" ] } 1 .. 3),
	transaction(3, '0/FFFFFFF0', '', [ 'D', '0/200', undef, '1' ]),
	transaction(2, '1/10', '', [ 'I', '0/100', '1 b' ]));
history_ok('a transaction id used twice', 'wal2json', 'order', '1 b, 2 c',
	transaction(1, '0/20', '', [ 'I', '0/10', '1 a' ], [ 'I', '0/18', '2 a' ]),
	transaction(2, '0/40', '', [ 'U', '0/30', '1 b' ], [ 'U', '0/38', '2 b' ]),
	transaction(1, '0/60', '', [ 'U', '0/50', '2 c' ]));
history_ok('no transaction ids', 'wal2json', 'order', '1 b',
	map { s/"xid":\d,//r } transaction(1, '0/30', '', [ 'D', '0/20', undef, '1' ]),
	transaction(2, '0/40', '', [ 'I', '0/10', '1 b' ]));
history_ok('no transaction', 'wal2json', '', 'missing_commit',
	(transaction(1, '0/20', '', [ 'I', '0/10', '1 a' ]))[1]);

# The source has rows 1 a and 2 b, and a deferrable key.
sub swap_ok
{
	my ($name, $expected, $second, @rows) = @_;
	my $lsn = 100;
	return history_ok($name, 'wal2json', 'order', $expected,
		transaction(1, '0/20', ',"pk":[]', [ 'I', '0/10', '1 a' ], [ 'I', '0/18', "2 $second" ]),
		transaction(2, '0/200', ',"pk":[]', map { [ $_->[0], '0/' . $lsn++, @$_[ 1, 2 ] ] } @rows));
}

swap_ok('a swap', '1 b, 2 a', 'b', [ 'U', '2 a', '1 a' ], [ 'U', '1 b', '2 b' ]);
swap_ok('a shift of large values', '2 a, 3 b', 'b', [ 'U', '2', '1 a' ], [ 'U', '3', '2 b' ]);
swap_ok('a move onto a row that is then deleted', '2 a', 'b', [ 'U', '2 a', '1 a' ], [ 'D', undef, '2 b' ]);
swap_ok('an insert beside a row that is then deleted', '1 c, 2 b', 'b', [ 'I', '1 c' ], [ 'D', undef, '1 a' ]);
swap_ok('a moved row that changes before the other leaves', '1 b, 2 c', 'b',
	[ 'U', '2 a', '1 a' ], [ 'U', '2 c', '2 a' ], [ 'U', '1 b', '2 b' ]);
swap_ok('a swap of rows that look alike', '2 a; key_swap', 'a', [ 'U', '2 a', '1 a' ], [ 'U', '1 a', '2 a' ]);

swap_ok('a swap with a row of nulls', '1, 2 a', '', [ 'U', '2 a', '1 a' ], [ 'U', '1', '2' ]);
swap_ok('no swap, where old rows are keys alone', '1 b, 2 a', 'b',
	[ 'U', '9 a', '1' ], [ 'U', '1 b', '2' ], [ 'U', '2 a', '9' ], [ 'I', '3 c' ], [ 'D', undef, '3' ]);

history_ok('a swap whose second half comes first', 'wal2json', 'order', '1 b; key_swap',
	transaction(2, '0/200', ',"pk":[]', [ 'U', '0/110', '1 b', '2 b' ], [ 'U', '0/100', '2 a', '1 a' ]));

history_ok('Maxwell without xoffset', 'maxwell', 'seq', '1 c',
	map { maxwell('update', "1 $_", ',"position":"b.1:90"') } qw(a b c));
history_ok('Maxwell', 'maxwell', '', '2 d',
	maxwell('bootstrap-insert', '1 a', ''), maxwell('update', '1 b', ',"position":"b.09:90","xoffset":9'),
	maxwell('update', '1 c', ',"position":"b.09:90","xoffset":10'),
	maxwell('update', '2 d', ',"position":"b.09:90","commit":true,"old":{"id":1}'));
history_ok('Maxwell by seq', 'maxwell', 'seq', '1 a', map { maxwell('update', "1 $_", '') } qw(a b a));
history_ok('Canal', 'canal', 'seq', '1 b, 3 a',
	'{"type":"INSERT","data":[{"id":"1","v":"a"},{"id":"2","v":"b"}]}',
	'{"type":"UPDATE","data":[{"id":"3","v":"a"},{"id":"1","v":"b"}],"old":[{"id":"1"},{"id":"2"}]}');
history_ok('Canal with a load, a truncate, a marker and an old kind of delete', 'canal', 'seq', '3 b',
	'{"type":"INIT","data":[{"id":"1","v":"a"}]}', '{"type":"TRUNCATE","isDdl":true}', '{"type":"QUERY"}',
	'{"type":"INSERT","data":[{"id":"2","v":"b"},{"id":"3","v":"b"}]}', '{"type":"DELETE","old":[{"id":"2"}]}');
history_ok('TiCDC', 'canal', '', '1 b',
	map { qq|{"type":"UPDATE","data":[{"id":"1","v":"$_->[0]"}],"_tidb":{"commitTs":$_->[1]}}| }
	  [ 'a', '429918007904436226' ], [ 'b', '429918007904436227' ]);
history_ok('GoldenGate', 'ogg', '', '1 c', '{"$schema":"draft-04","title":"T"}',
	'{"op_type":"I","pos":"-0000000000000000001","after":{"id":1,"v":"a"}}',
	'{"op_type":"U","pos":"00000000000000000000009","after":{"id":1,"v":"b"}}',
	'{"op_type":"U","pos":"10000000000000000000000","before":{"id":1},"after":{"v":"c"}}');
history_ok('DMS', 'dms', '', '1 c, 2',
	dms('load', '1 a', ''), dms('load', '2 a', ''),
	dms('update', '1 b', 'mysql-bin.000002:99:0:1:2:x', ',"transaction-record-id":1'),
	dms('update', '1 c', 'mysql-bin.000002:100:0:1:2:x', ',"transaction-record-id":1'),
	dms('update', '2', 'mysql-bin.000002:100:0:1:2:x', ',"transaction-record-id":2'));
history_ok('DMS from Oracle', 'dms', '', '1 b',
	dms('update', '1 a', '0000000f.ffff.0001'), dms('update', '1 b', '00000010.0000.0001'));
history_ok('DMS from SQL Server, with a truncate', 'dms', '', '2 b',
	dms('insert', '1 a', '00000027:0000000f:0009'), dms('truncate-table', undef, '00000027:00000010:0001'),
	dms('insert', '2 b', '00000028:00000001:0001'));
#>>>

done_testing();
