# Other projects' sample messages, which lie beside the checkout in ../shared/corpus.
use strict;
use warnings FATAL => 'all';

use Cdc::Ingest qw(numbered in_bulk singly rows_sql expected_lines);
use Cdc::Test qw(start_node literal);
use Encode qw(encode_utf8);
use FindBin;
use JSON::PP;
use List::Util qw(shuffle);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $corpus = "$FindBin::RealBin/../../../shared/corpus";
plan skip_all => 'there is no ../shared/corpus' unless -e "$corpus/manifest.json";

local $ENV{PGCLIENTENCODING} = 'UTF8';
my $node = start_node();
my @files = @{ decode_json(slurp_file("$corpus/manifest.json"))->{files} };
my $apply = "SELECT FROM cdc.apply();\n";

$node->safe_psql('postgres',
	"CREATE DATABASE corpus TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'");
$node->safe_psql('corpus', 'CREATE EXTENSION cdc_apply');

sub messages_of
{
	my ($name, $framing) = @_;
	my $text = slurp_file("$corpus/$name");

	return $text if $framing eq 'document';
	return
	  map { $node->safe_psql('corpus', 'SELECT ' . literal($text) . "::json -> 'expected_$_'") }
	  qw(snapshot binlog)
	  if $framing eq 'named-messages';
	$text =~ s{\A/\*.*?\*/}{}s;
	$text =~ s/^[^{\n]*\^//gm if $framing eq 'key^value lines';
	return grep { /\S/ } split /\n/, $text;
}

sub shuffle_transactions
{
	my @messages = @_;
	my (@transactions, $open);

	for my $message (@messages)
	{
		push @transactions, [] unless $open;
		push @{ $transactions[-1] }, $message;
		$open = $message->{text} =~ /"action":"B"/ || ($open && $message->{text} !~ /"action":"C"/);
	}
	return map { @$_ } shuffle @transactions;
}

# Ways to deliver a file, by name.  Where positions decide, seq is wrong or missing.
sub deliveries
{
	my ($file, $table) = @_;
	my @messages =
	  numbered(map { messages_of($_, $file->{framing}) }
		  @{ $file->{apply_files_in_order} // [ $file->{file} ] });
	my @to = ($file->{format}, $table);
	my @shuffled = shuffle @messages, @messages;

	if ($file->{shuffle} =~ /position|transactions/)
	{
		@shuffled = shuffle_transactions(@messages, @messages) if $file->{file} =~ /keyswap.v2/;
		@shuffled = map { { text => $_->{text} } } @shuffled;
	}
	return (
		'twice' => join('', (in_bulk(@to, @messages), $apply) x 2),
		'singly' => join('', map { $_ . $apply } singly(@to, 0, @messages, @messages)),
		'as jsonb and as text' => join('', singly(@to, 1, @messages), in_bulk(@to, @messages)),
		'shuffled' => in_bulk(@to, @shuffled),
		'shuffled singly' => join('', singly(@to, 0, @shuffled)));
}

for my $file (@files)
{
	my ($table) = $file->{create_table} =~ /TABLE (\w+)/;
	my $rows = $file->{rows_reachable_from_stream} // $file->{expected_rows};
	my %deliveries = deliveries($file, $table);
	my @held = ('missing_key') x @{ $file->{unappliable_messages} // [] };

	for my $way (sort keys %deliveries)
	{
		my $output = $node->safe_psql('corpus', <<"SQL" . rows_sql($table, $rows));
BEGIN;
SET timezone = 'Pacific/Chatham'; SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard;
$file->{create_table};
$deliveries{$way} $apply
SELECT CASE reason WHEN 'missing_key' THEN reason ELSE detail END FROM cdc.held;
SELECT 'ties' FROM cdc.status WHERE ties > 0;
SQL
		is_deeply(
			[ sort grep { /\S/ } split /\n/, $output ],
			[ sort @held, map { encode_utf8($_) } expected_lines($rows) ],
			"$file->{file}, $way");
	}
}

done_testing();
