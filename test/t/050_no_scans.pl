# A batch of 1,000 events scans neither the target nor any big table of the
# extension, with or without planner statistics.
use strict;
use warnings FATAL => 'all';

use Cdc::Test qw(start_node writers);
use Test::More;

my $rows = 60_000;
my $batch = 1000;

# Parallel workers would keep their reads out of the caller's counters.
my $node = start_node('autovacuum = off', 'max_parallel_workers_per_gather = 0');
my %options = (plain => '', tracked => ", history => 'tracked_history'");

# Ids are scattered, so that reading a range of them is a scan too.
$node->safe_psql('postgres', <<"SQL");
CREATE VIEW initial AS
  SELECT md5(id::text) AS event_id, 10 AS version, id, 'loaded' AS v
  FROM generate_series(1, $rows) id;
SQL
$node->safe_psql('postgres', <<"SQL") for sort keys %options;
CREATE TABLE $_ (id int PRIMARY KEY, v text);
SELECT cdc.register('$_'$options{$_});
SELECT cdc.merge('$_', 'initial', event_id => 'event_id');
SQL

# Updates, deletes, late events, new keys and repeats, all over the key range.
sub batch_sql
{
	my ($round) = @_;
	return <<"SQL";
CREATE TEMP TABLE batch AS
  WITH keys AS (
    SELECT n % 10 AS kind, n * ($rows / $batch) - $round AS id
    FROM generate_series(1, $batch) n)
  SELECT md5(id || ' again') AS event_id,
    CASE kind WHEN 1 THEN 5 ELSE 20 END AS version,
    CASE kind WHEN 2 THEN 'delete' ELSE 'update' END AS op,
    CASE kind WHEN 3 THEN -id ELSE id END AS id, 'changed' AS v
  FROM keys WHERE kind > 0
  UNION ALL
  SELECT md5(id::text), 10, 'upsert', id, 'loaded' FROM keys WHERE kind = 0;
SQL
}

my %calls = (
	merge => q{
		SELECT received, held
		FROM cdc.merge(:'target', 'batch', event_id => 'event_id', op => 'op');},
	apply => q{
		INSERT INTO cdc.inbox (target, event_id, version, op, data)
		SELECT :'target', event_id, version, op, jsonb_build_object('id', id, 'v', v)
		FROM batch;
		SELECT received, held FROM cdc.apply(:'target');});

# For a table the counter is of rows read by sequential scans, and a whole scan
# reads at least one per page.  For an index it is of entries read.
my $scanned = <<"SQL";
SELECT oid::regclass, returned
FROM pg_class, pg_relation_size(oid) bytes,
  pg_stat_get_xact_tuples_returned(oid) returned
WHERE relnamespace <> 'pg_catalog'::regnamespace AND bytes > 1024 * 1024
  AND returned >= CASE relkind WHEN 'i' THEN 10 * $batch ELSE bytes / 8192 END;
SQL

like($node->safe_psql('postgres', "BEGIN; SELECT max(v) FROM plain; $scanned"),
	qr/^plain\|$rows$/m, 'a scan would be noticed');

my $round = 0;

sub check_batches
{
	my ($statistics, $writer) = @_;

	for my $target (sort keys %options)
	{
		for my $call (sort keys %calls)
		{
			my $source = batch_sql($round++);
			is( $node->safe_psql('postgres', <<"SQL"),
\\set target $target
SET cdc_apply.writer = $writer;
$source
BEGIN;
$calls{$call}
$scanned
COMMIT;
SQL
				"$batch|0",
				"$call into $target, $statistics, writer $writer");
		}
	}
	return;
}

check_batches('no statistics', $_) for writers();
$node->safe_psql('postgres', 'ANALYZE');
check_batches('analyzed', $_) for writers();

done_testing();
