# Every SQL object of the extension has a COMMENT.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node);
use Test::More;

my $node = start_node();

# Array types and the row types of tables come with their owners.
my $uncommented = <<'SQL';
SELECT pg_describe_object(classid, objid, 0)
FROM pg_depend member
WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
  AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'cdc_apply')
  AND NOT EXISTS (SELECT FROM pg_depend
                  WHERE (classid, objid, objsubid, deptype) = (member.classid, member.objid, 0, 'i'))
  AND obj_description(objid, classid::regclass::name) IS NULL
ORDER BY 1
SQL

is($node->safe_psql('postgres', $uncommented), '', 'no object lacks a comment');

$node->safe_psql('postgres', <<'SQL');
COMMENT ON FUNCTION cdc.merge IS NULL;
COMMENT ON TYPE cdc.counts IS NULL;
COMMENT ON VIEW cdc.held IS NULL;
SQL
like(
	$node->safe_psql('postgres', $uncommented),
	qr/\Afunction cdc\.merge\(.*\)\ntype cdc\.counts\nview cdc\.held\z/,
	'one that did would be named');

done_testing();
