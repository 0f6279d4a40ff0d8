# Mutated messages never fail a call and never vanish.  test/fuzz/run adds sanitizers.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node literal pick chance between rounds);
use Encode qw(decode_utf8 encode_utf8);
use FindBin;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $MESSAGES_A_ROUND = 300;

local $ENV{PGCLIENTENCODING} = 'UTF8';
my $node = start_node();

$node->safe_psql('postgres', "CREATE DATABASE fuzz TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");
$node->safe_psql('fuzz', <<'SQL');
CREATE EXTENSION cdc_apply;
CREATE EXTENSION hstore;
CREATE TABLE t (id int PRIMARY KEY, t text, n numeric(9,2), p numeric, f float8, ok boolean, d date,
    ts timestamp, tz timestamptz, tm time, iv interval, b bytea, bits varbit, j jsonb, a int[],
    ta text[], h hstore, pt point);
CREATE TABLE grows (id text PRIMARY KEY);
SELECT cdc.register('t', unversioned => 'arrival'), cdc.register('grows', unknown_columns => 'add');

CREATE FUNCTION is_json(message text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN message::json IS NOT NULL;
EXCEPTION WHEN data_exception THEN
    RETURN false;
END $$;

-- Sends one message, says what is wrong with the outcome, and undoes it.
CREATE FUNCTION problem(format text, message text, options jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    staged  bigint;
    refusal text;
BEGIN
    staged := cdc.ingest(format, message, 1, options => options);
    refusal := (SELECT min(detail) FROM cdc.held);
    RAISE SQLSTATE 'UNDO0' USING MESSAGE = CASE
        WHEN staged = 0 AND refusal IS NULL AND NOT EXISTS (TABLE cdc.skipped) THEN 'it vanished'
        WHEN refusal ~ 'not valid JSON' AND refusal !~ '^column' AND is_json(message) THEN 'it is JSON'
        WHEN refusal IS NULL AND message ~ '\S' AND NOT is_json(message) THEN 'it is not JSON'
        WHEN convert_from(convert_to(refusal, 'UTF8'), 'UTF8') <> refusal THEN 'bad encoding'
        ELSE '' END;
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN nullif(SQLERRM, '');
END $$;
SQL

my @seeds = map { [ split / /, $_, 2 ] } split /\n/,
  decode_utf8(slurp_file("$FindBin::RealBin/../data/messages.txt"));
my $SCALAR = qr/"(?:[^"\\]|\\.)*"|-?\d[\d.e]*|true|false|null/;
my @edges = split ' ', <<'VALUES';
null true [] {} [[]] [null] {"":0} "" 0 -0 -1 1e400 1e-99999 1e999999 0.5 2147483648
9223372036854775807 -9223372036854775808 18446744073709551616 "\u0000" "\ud800" "\udc00x" "=" "-"
"0/" "/" ":" "." "0x" "\\x" "{" "[" "+99999999-01-01" "set('" "enum(''" "1.1.1.1.1"
VALUES
push @edges, '"' . "\x{e9}" x 150 . '"', '"' . '9' x 200 . '"', '[' x 130 . ']' x 130;
my @values = ((@edges) x 6, map { $_->[1] =~ /($SCALAR)/g } @seeds);
my @names = map { $_->[1] =~ /("[^"]*"):/g } @seeds;
my @options = (
	('{}') x 4,
	'{"order": "seq", "nul": "replace", "zero_dates": "null", "time_zone": "Asia/Tokyo"}',
	'{"scale": 3, "bit_length": 9, "time_unit": "ms", "binary": "hex", "omitted": "null"}',
	'{"binary": "latin1", "decimal": "base64", "bigint": "unsigned", "time_unit": "ns", "nul": "strip"}'
);

sub replace_one
{
	my ($text, $pattern, $new) = @_;
	my @spans;

	push @spans, [ $-[0], $+[0] - $-[0] ] while $text =~ /$pattern/g;
	my $span = pick(@spans) // return $text;
	substr $text, $span->[0], $span->[1], $new;
	return $text;
}

# Most changes keep it JSON, so that they get past the parser.
sub mutate
{
	my ($text) = @_;

	return replace_one($text, qr/(?<=[:,\[])(?:$SCALAR)(?=[,}\]])/, pick(@values)) if chance(0.5);
	return replace_one($text, qr/"[^"]*"(?=:)/, pick(@names)) if chance(0.5);
	return replace_one($text, qr/\{[^{}]*\}|\[[^\[\]]*\]/, pick(@values)) if chance(0.3);
	return substr $text, 0, rand length $text if chance(0.15);
	substr $text, rand length $text, between(0, 2),
	  pick('', "\t", "\x01", "\x{1F600}", split //, q({}[]",:\\ 0-.eu'));
	return $text;
}

sub random_row
{
	my ($seq) = @_;
	my ($format, $text) = @{ pick(@seeds) };

	$text = mutate($text) for 1 .. between(1, 4);
	$format = pick(@seeds)->[0] if chance(0.03);
	return '(' . join(', ', (map { literal($_) } $format, $text, pick(@options)), $seq) . ')';
}

for my $round (1 .. rounds(8))
{
	my $rows = encode_utf8(join ",\n", map { random_row($_) } 1 .. $MESSAGES_A_ROUND);
	my (undef, $problems, $errors) = $node->psql('fuzz', <<"SQL");
BEGIN;
CREATE TEMP TABLE sent (format text, message text, options jsonb, seq int);
INSERT INTO sent VALUES $rows;
SELECT why, format, message FROM sent, problem(format, message, options) why WHERE why IS NOT NULL;
INSERT INTO cdc.messages (format, message, options, seq, target)
SELECT format, message, options, nullif(seq % 5, 0) * seq, target
FROM sent, unnest('{NULL,grows}'::regclass[]) target;
SELECT FROM cdc.apply();
SELECT FROM cdc.retry(options => '{"nul": "strip"}');
SELECT FROM cdc.apply();
SELECT data FROM cdc.events WHERE data::text::jsonb <> data;
SELECT 'nothing was applied' FROM cdc.status WHERE applied + stale = 0;
SQL
	is($problems . $errors, '', "round $round") or last;
}

done_testing();
