# How each connector's encodings are read, in a session whose settings are all unusual.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node literal);
use Test::More;

local $ENV{PGCLIENTENCODING} = 'UTF8';
my $node = start_node();

$node->safe_psql('postgres', "CREATE DATABASE utf8 TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");
$node->safe_psql('utf8', <<'SQL');
CREATE EXTENSION cdc_apply;
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE DOMAIN price AS numeric(8,2);
CREATE TYPE pair AS (a int, b text);
SQL

# "date" is a plain type, "time.Date" a logical one, and "data.Bits length=5" has a parameter.
sub connect_schema
{
	my ($declared) = @_;
	my ($name, $parameter, $value) = $declared =~ /\A(\S+)(?: (\w+)=(\S+))?/;

	return '"type":"array","items":{' . connect_schema($1) . '}' if $declared =~ /\A(.*)\[\]\z/;
	return qq{"type":"$name"} unless $name =~ /[A-Z]/;
	$name = $name =~ /\./ ? "io.debezium.$name" : "org.apache.kafka.connect.data.$name";
	return qq{"name":"$name"} . ($parameter ? qq{,"parameters":{"$parameter":"$value"}} : '');
}

sub debezium
{
	my ($connector, $value, $declared) = @_;
	my $source = $connector ? qq{"source":{"connector":"$connector"},} : '';
	my $payload = qq{{$source"op":"u","after":{"id":1,"v":$value}}};

	return $payload unless $declared;
	return
		'{"schema":{"fields":[{"field":"after","fields":[{"field":"v",'
	  . connect_schema($declared)
	  . qq|}]}]},"payload":$payload}|;
}

# Each gives a format and a message that sets column v.
my %senders = (
	pg => sub { return debezium => debezium('postgresql', @_) },
	mysql => sub { return debezium => debezium('mysql', @_) },
	nameless => sub { return debezium => debezium('', @_) },
	flat => sub { return 'debezium-flat' => qq{{"id":1,"v":$_[0],"__deleted":"false"}} },
	maxwell => sub { return maxwell => qq{{"type":"update","data":{"id":1,"v":$_[0]}}} },
	ogg => sub { return ogg => qq{{"op_type":"U","after":{"id":1,"v":$_[0]}}} },
	dms => sub { return dms => qq{{"metadata":{"operation":"update"},"data":{"id":1,"v":$_[0]}}} },
	canal => sub {
		return canal =>
		  qq{{"type":"UPDATE","mysqlType":{"v":"$_[1]"},"data":[{"id":"1","v":$_[0]}]}};
	},
	wal2json => sub {
		return wal2json => '{"action":"U","columns":[{"name":"id","value":1},'
		  . qq|{"name":"v","type":"$_[1]","value":$_[0]}]}|;
	});

my @cases = map { [ split /\s*\|\s*/, s/\n//r, -1 ] } grep { /\|/ && !/\A#/ } <DATA>;
my $script = '';

for my $case (@cases)
{
	my ($sender, $type, $declared, $value, $options, $expected) = @$case;
	my ($format, $message) = $senders{$sender}->($value, $declared);
	my $before = $expected =~ /\Akeeps (.*)/ ? literal($1) : 'NULL';

	$script .= sprintf <<'SQL', $type, $before, map { literal($_) } $format, $message, "{$options}";
BEGIN;
CREATE TABLE t (id int PRIMARY KEY, v %s);
INSERT INTO t VALUES (1, %s);
SET timezone = 'Pacific/Chatham'; SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard;
SELECT FROM cdc.ingest(%s, %s, 1, target => 't', options => %s);
SELECT FROM cdc.apply();
RESET timezone; RESET datestyle; RESET intervalstyle;
SELECT '=' || coalesce((SELECT reason || coalesce(' ' || substring(detail, 'option "(\w+)"'), '')
                        FROM cdc.held), v::text, 'NULL')
FROM t;
ROLLBACK;
SQL
}

my @results = $node->safe_psql('utf8', $script) =~ /^=(.*)$/gm;
is(shift @results, $_->[5] =~ s/\Akeeps //r, join ' ', @$_[ 0 .. 4 ]) for @cases;

done_testing();

__DATA__
# sender | column type | declared as | value | options | result, or the reason and the option named

# Decimals
pg | numeric | Decimal scale=2 | "MDk=" | | 123.45
pg | numeric | Decimal scale=2 | "z8c=" | | -123.45
pg | numeric | Decimal scale=-2 | "AQ==" | | 100
pg | numeric | Decimal scale=0 | "1234" | | -2658824
pg | numeric | Decimal scale=3 | 12345678901234567890.123 | | 12345678901234567890.123
pg | numeric | Decimal scale=0 | "AQAAAAAAAAAAAAAAAAAAAAA=" | | 340282366920938463463374607431768211456
pg | text | Decimal scale=2 | "MDk=" | | 123.45
pg | numeric | | {"scale":3,"value":"MDk="} | | 12.345
pg | numeric(8,2) | | "MDk=" | | 123.45
pg | price | | "MDk=" | | 123.45
pg | numeric(8,2)[] | | ["MDk=",null] | | {123.45,NULL}
pg | numeric | | "MDk=" | | ambiguous_value scale
pg | numeric | | "MDk=" | "scale":1 | 1234.5
pg | numeric(8,2) | | "MDk=" | "columns":{"v":{"scale":0}} | 12345.00
pg | numeric(8,2) | | "MDk=" | "columns":{"V":{"scale":0}} | 12345.00
pg | numeric | | {"scale":2,"value":""} | | bad_value
pg | numeric | | {"scale":1000000,"value":"MDk="} | | bad_value
pg | numeric(8,2) | | "1234" | | ambiguous_value decimal
pg | numeric(8,2) | | "1234" | "decimal":"string" | 1234.00
pg | numeric(8,2) | | "1234" | "decimal":"base64" | -26588.24
pg | numeric(8,2) | | "12.5" | | 12.50
pg | numeric(8,2) | | "-123" | | -123.00
pg | numeric(8,2) | string | "1234" | | 1234.00
pg | numeric | | "NAN" | | NaN
pg | numeric | | "POSITIVE_INFINITY" | | Infinity
pg | float8 | | "NaN" | | NaN
pg | float8 | | "-Infinity" | | -Infinity
pg | float8 | | "Infinity" | | Infinity
pg | float8 | | -0.0 | | -0
pg | float8 | | 1.0E-300 | | 1e-300
pg | bigint | | 9007199254740993 | | 9007199254740993
pg | integer | | "oops" | | ambiguous_value scale
pg | integer | | "1234" | | 1234
pg | bigint | | "MDk=" | "decimal":"base64" | 12345
pg | integer | | 1.5 | | bad_value
pg | money | | "MDk=" | | $123.45
mysql | numeric(20,0) | | -1 | | ambiguous_value bigint
mysql | numeric(20,0) | | -1 | "bigint":"unsigned" | 18446744073709551615
mysql | numeric(20,0) | | -1 | "bigint":"signed" | -1
mysql | numeric(20,0) | | "AP//////////" | | 18446744073709551615
mysql | bigint | | -1 | | -1
mysql | boolean | int16 | 1 | | true

# Dates and times
pg | date | time.Date | 19782 | | 2024-02-29
pg | date | | -1 | | 1969-12-31
pg | date | | -719163 | | 0001-12-31 BC
pg | date | | -2147472692 | | infinity
pg | date | | -2147472691 | | -infinity
pg | date[] | time.Date[] | [0,null] | | {1970-01-01,NULL}
pg | date | time.Date | 2147483000 | | bad_value
pg | date | | 1700000000123 | | ambiguous_value time_unit
pg | timestamp | time.Timestamp | -900000000000000 | | bad_value
pg | timestamptz | | {"specialValue":"NEGATIVE_INFINITY"} | | -infinity
pg | timestamp | time.Date | 1 | | 1970-01-02 00:00:00
flat | date | | 19782 | | 2024-02-29
pg | timestamp | time.Timestamp | 1700000000123 | | 2023-11-14 22:13:20.123
pg | timestamp | Timestamp | 1700000000123 | | 2023-11-14 22:13:20.123
pg | timestamp | time.MicroTimestamp | -1 | | 1969-12-31 23:59:59.999999
pg | timestamp | time.NanoTimestamp | 1700000000123456789 | | 2023-11-14 22:13:20.123457
pg | timestamp | | 1700000000123456 | | 2023-11-14 22:13:20.123456
pg | timestamp(3) | | 1700000000123 | | 2023-11-14 22:13:20.123
pg | timestamp | | 1700000000123 | "time_unit":"ms" | 2023-11-14 22:13:20.123
pg | timestamp | | 1700000000123456789 | | ambiguous_value time_unit
pg | timestamp(3) | | 1700000000123456 | | ambiguous_value time_unit
mysql | timestamp | | 1700000000123 | | 2023-11-14 22:13:20.123
mysql | timestamp(6) | | 1700000000123456 | | 2023-11-14 22:13:20.123456
mysql | timestamp | | 1700000000123456 | | ambiguous_value time_unit
nameless | timestamp | | 1700000000123 | | ambiguous_value time_unit
nameless | timestamp | | 1700000000123456 | | 2023-11-14 22:13:20.123456
pg | timestamp | | 9223372036825200000 | | infinity
pg | timestamp | | -9223372036832400000 | | -infinity
pg | timestamp | time.NanoTimestamp | 9223372036854775807 | | infinity
pg | timestamp | time.NanoTimestamp | -9223372036854775808 | | -infinity
mysql | timestamptz | time.Timestamp | 0 | | 1970-01-01 00:00:00+00
mysql | timestamptz | time.Timestamp | 0 | "time_zone":"+08:00" | 1969-12-31 16:00:00+00
pg | timestamptz | time.ZonedTimestamp | "2024-01-02T03:04:05.678+02:00" | | 2024-01-02 01:04:05.678+00
pg | timestamptz | | "-infinity" | | -infinity
pg | timestamptz | | "+12024-01-02T03:04:05Z" | | 12024-01-02 03:04:05+00
pg | timestamptz | | "-0043-03-15T00:00:00Z" | | 0044-03-15 00:00:00+00 BC
pg | timestamp | time.IsoTimestamp | "2024-01-02T03:04:05Z" | | 2024-01-02 03:04:05
pg | date | time.IsoDate | "2024-01-02Z" | | 2024-01-02
pg | time | time.IsoTime | "03:04:05.5Z" | | 03:04:05.5
pg | timestamp | | {"year":2024,"month":1,"day":2,"hour":3,"minute":4,"second":5,"nanos":6000} | | 2024-01-02 03:04:05.000006
pg | time | time.Time | 3723004 | | 01:02:03.004
pg | time | time.MicroTime | 86400000000 | | 24:00:00
pg | time | time.NanoTime | 3723000004000 | | 01:02:03.000004
pg | time | | 3723000004 | | 01:02:03.000004
pg | time(3) | | 3723004 | | 01:02:03.004
pg | time(3) | | 3723000004 | | ambiguous_value time_unit
mysql | time(0) | | 3723000000 | | 01:02:03
mysql | interval | time.MicroTime | -3020399000000 | | -838:59:59
pg | timetz | time.ZonedTime | "13:51:30.5Z" | | 13:51:30.5+00
pg | interval | time.MicroDuration | 90000000001 | | 25:00:00.000001
pg | interval | | -1500000 | | -00:00:01.5
pg | interval | time.Interval | "P1Y2M3DT4H5M6.78S" | | 1 year 2 mons 3 days 04:05:06.78

# Bytes, bits and the rest
pg | bytea | bytes | "AP8Q" | | \x00ff10
pg | bytea | | "AP8Q" | | \x00ff10
pg | bytea | | "" | | \x
pg | bytea | | "-_8=" | | \xfbff
pg | bytea | | "deadbeef" | | ambiguous_value binary
pg | bytea | | "deadbeef" | "binary":"hex" | \xdeadbeef
pg | bytea | bytes | "deadbeef" | "binary":"hex" | \x75e69d6de79f
pg | bytea | | "!" | | bad_value binary
pg | bytea[] | | ["AP8Q"] | | {"\\x00ff10"}
mysql | uuid | bytes | "ZRrtCDkPSJOy8TaSPnt0AA==" | | 651aed08-390f-4893-b2f1-36923e7b7400
pg | bit(10) | data.Bits length=10 | "AQI=" | | 1000000001
pg | bit(10) | | "Ag==" | | 0000000010
pg | bit(1) | | true | | 1
pg | varbit | data.Bits length=5 | "Ag==" | | 00010
pg | varbit | | "Ag==" | | ambiguous_value bit_length
pg | varbit | | "Ag==" | "bit_length":3 | 010
mysql | bigint | data.Bits length=16 | "AQI=" | | 513
pg | jsonb | data.Json | "{\"a\": [1.10]}" | | {"a": [1.10]}
pg | jsonb | | "null" | | null
pg | jsonb | | null | | NULL
pg | jsonb | | "\"{}\"" | | "{}"
pg | json | | "{\"b\":1,  \"a\":2}" | | {"b":1,  "a":2}
pg | jsonb[] | | ["{\"a\":1}","null",null] | | {"{\"a\": 1}","null",NULL}
pg | uuid | data.Uuid | "b68a35a7-17ad-35b3-af2a-ae46edb4545a" | | b68a35a7-17ad-35b3-af2a-ae46edb4545a
pg | mood | data.Enum | "ok" | | ok
mysql | text | data.EnumSet | "a,b" | | a,b
mysql | text[] | data.EnumSet | "a,b" | | {a,b}
pg | text[] | | ["a,\"b\\","NULL",null] | | {"a,\"b\\","NULL",NULL}
pg | integer[] | | [[1,2],[3,4]] | | {{1,2},{3,4}}
pg | hstore | | "{\"a\":\"1\",\"b\":null}" | | "a"=>"1", "b"=>NULL
pg | hstore | | {"a":"1"} | | "a"=>"1"
pg | point | | {"x":1.5,"y":-2,"wkb":"","srid":null} | | (1.5,-2)
pg | int4range | | "[1,5)" | | [1,5)
pg | text | | "\u00e9\ud83d\ude00\/" | | é😀/
pg | text | | "\ud83d" | | bad_message
pg | text | | "a\u0000b" | | bad_value nul
pg | text | | "a\u0000b" | "nul":"strip" | ab
pg | text | | "a\u0000b" | "nul":"replace" | a�b
pg | jsonb | | "[\"\\u0000\"]" | | bad_value nul
pg | jsonb | | "[\"\\u0000\",\"\\\\u0000\"]" | "nul":"strip" | ["", "\\u0000"]
pg | bytea | | {"wkb":"AQI=","srid":4326} | | \x0102
pg | pair | | {"b":"x","a":1} | | (1,x)
mysql | boolean | data.Bits length=1 | "AQ==" | | true

# Unchanged TOAST
pg | text | | "__debezium_unavailable_value" | | keeps old
flat | text | | "__debezium_unavailable_value" | | keeps old
pg | jsonb | | "__debezium_unavailable_value" | | keeps [1]
pg | bytea | | "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==" | | keeps \x01
pg | text[] | | ["__debezium_unavailable_value"] | | keeps {a}
pg | jsonb[] | | ["__debezium_unavailable_value"] | | keeps {1}
pg | bytea[] | | ["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="] | | keeps {"\\x01"}
pg | bigint[] | | [95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101] | | keeps {1}
pg | date[] | time.Date[] | [95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101] | | keeps {2024-01-01}
pg | uuid[] | | ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"] | | keeps {}
pg | hstore | | {"__debezium_unavailable_value":"__debezium_unavailable_value"} | | keeps "a"=>"1"
pg | hstore | | "{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}" | | keeps "a"=>"1"
pg | text | | "n/a" | "placeholder":"n/a" | keeps old
pg | integer[] | | [110,47,97] | "placeholder":"n/a" | keeps {1}
pg | integer[] | | [110,47,98] | "placeholder":"n/a" | {110,47,98}
pg | text | | "__debezium_unavailable_value" | "placeholder":"n/a" | __debezium_unavailable_value
maxwell | text | | "__debezium_unavailable_value" | | __debezium_unavailable_value

# Other connectors
wal2json | bytea | bytea | "00ff10" | | \x00ff10
wal2json | bytea[] | bytea[] | "{\"\\\\x00\"}" | | {"\\x00"}
wal2json | jsonb | jsonb | "null" | | null
wal2json | numeric | numeric | "NaN" | | NaN
wal2json | numeric | numeric | "1234" | | 1234
wal2json | varbit | bit varying | "0010" | | 0010
wal2json | timestamptz | timestamptz | "2024-01-02 03:04:05+05:45" | | 2024-01-01 21:19:05+00
wal2json | interval | interval | "-1 days +02:00:00" | | -1 days +02:00:00
wal2json | date | date | "01/02/2024" | | bad_value
canal | bytea | blob | "\u0000\u00ffé" | | \x00ffe9
canal | bytea | blob | "\u20ac" | | bad_value
canal | text | enum('a','it''s') | "2" | | it's
canal | mood | enum('sad','ok') | "1" | | sad
canal | text | set('a','b','c') | "5" | | a,c
canal | text[] | set('a','b','c') | "0" | | {}
canal | text | enum('a') | "2" | | bad_value
canal | bit(4) | bit(4) | "5" | | 0101
canal | boolean | tinyint(1) | "1" | | true
canal | numeric | decimal(10,0) | "1234" | | 1234
canal | jsonb | json | "{\"a\": 1}" | | {"a": 1}
canal | timestamptz | timestamp | "2024-07-01 12:00:00" | | 2024-07-01 12:00:00+00
canal | timestamptz | timestamp | "2024-07-01 12:00:00" | "time_zone":"Europe/Paris" | 2024-07-01 10:00:00+00
maxwell | bytea | | "AP8Q" | | \x00ff10
maxwell | text | | ["a","b"] | | a,b
maxwell | text[] | | ["a","b"] | | {a,b}
maxwell | jsonb | | {"a":[1]} | | {"a": [1]}
maxwell | jsonb | | "x" | | "x"
maxwell | bit(4) | | 5 | | 0101
maxwell | date | | "0000-00-00" | | ambiguous_value zero_dates
maxwell | timestamp | | "0000-00-00 00:00:00" | "zero_dates":"null" | NULL
ogg | timestamp | | "2024-01-02:03:04:05.678000000" | | 2024-01-02 03:04:05.678
ogg | numeric | | "1234" | | 1234
dms | timestamptz | | "2024-01-02T03:04:05Z" | | 2024-01-02 03:04:05+00
