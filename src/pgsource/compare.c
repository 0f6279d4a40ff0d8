/*
 * compare.c
 *	  Checksums on both sides, and then only the rows of the buckets that differ.
 *
 * A row's bucket and checksum both come from a hash of its text.  Two servers may write or
 * hash equal rows differently.  That only makes us fetch them, since the values decide.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "codec/options.h"
#include "engine/engine.h"
#include "engine/record/discard.h"
#include "input/report.h"
#include "pgsource/compare.h"
#include "reconcile/compare.h"
#include "reconcile/place.h"
#include "reconcile/read.h"
#include "reconcile/submit.h"
#include "state/states.h"
#include "store/forgotten.h"

#define MIN_BUCKETS 64
#define MAX_BUCKETS 65536
#define BYTES_PER_BUCKET 32768

typedef struct Comparison
{
	const CdcDefinition *table;
	CdcPairing *pairing;
	CdcConnection *connection;
	Snapshot snapshot;
	const char *feed_condition; /* for the target, or NULL */
	const char *fields[2];		/* by side, as are the next */
	const char *hashes[2];
	const char *conditions[2];
	int nbuckets;
	char **checksums; /* of the target's buckets */

	/* While the source's rows are read. */
	TupleTableSlot *slot;
	CdcRowCallback callback;
	void *arg;
} Comparison;

/* While findings are divided between two spools. */
typedef struct Sifter
{
	const CdcTarget *target;
	CdcStates *states;
	CdcSpool *erased;
	CdcSpool *others;
} Sifter;

static const char *
feed_column_of(Oid target)
{
	const CdcRegistration *reg = cdc_registration_read(target, NULL);

	return reg ? reg->options.feed_column : NULL;
}

static void
describe_column(TupleDesc desc, List **expressions, const char *name, Oid type, int32 typmod,
				const char *sql)
{
	*expressions = lappend(*expressions, unconstify(char *, sql));
	TupleDescInitEntry(desc, (AttrNumber) list_length(*expressions), name, type, typmod, 0);
}

/*
 * The source seems to have the feed's name too and, in a keyless table, nulls for what it has
 * dropped.
 */
static void
pair_columns(Comparison *comparison, Oid target, const char *feed)
{
	const CdcDefinition *table = comparison->table;
	const char *feed_column = feed_column_of(target);
	List *nulls = NIL;
	List *expressions = NIL;
	StringInfoData fields = cdc_small_buffer();
	TupleDesc desc;
	ListCell *cell;

	foreach(cell, cdc_key_columns(table) == NIL ? table->dropped : NIL)
		nulls = get_attnum(target, lfirst(cell)) != InvalidAttrNumber ?
					lappend(nulls, lfirst(cell)) :
					nulls;
	desc = CreateTemplateTupleDesc(list_length(table->columns) + list_length(nulls) +
								   (feed_column != NULL));
	foreach(cell, table->columns)
	{
		const CdcSourceColumn *column = lfirst(cell);
		int32 typmod;
		Oid type = cdc_wire_type(column, &typmod);

		describe_column(desc, &expressions, column->name, type, typmod,
						quote_identifier(column->name));
	}
	foreach(cell, nulls)
		describe_column(desc, &expressions, lfirst(cell), TEXTOID, -1, "NULL::text");
	if (feed_column != NULL)
	{
		describe_column(desc, &expressions, feed_column, TEXTOID, -1, psprintf("%s::text", quote_literal_cstr(feed)));
		comparison->feed_condition = psprintf("%s = %s", quote_identifier(feed_column), quote_literal_cstr(feed));
	}
	comparison->pairing = cdc_pair_rows(target, desc, table->name);
	for (int i = 0; i < comparison->pairing->ncolumns; i++)
		appendStringInfo(&fields, "%s%s", i > 0 ? ", " : "",
						 (char *) list_nth(expressions,
										   comparison->pairing->source_attnums[i] - 1));
	comparison->fields[CDC_SOURCE] = fields.data;
	comparison->fields[CDC_TARGET] = cdc_side_fields(&comparison->pairing->sides[CDC_TARGET]);
}

static char *
side_query(const Comparison *comparison, CdcWhich which, const char *list)
{
	if (which == CDC_SOURCE)
		return cdc_select_sql(comparison->table, list, comparison->conditions[which]);
	return cdc_side_query(&comparison->pairing->sides[which], list,
						  cdc_sql_and(comparison->feed_condition, comparison->conditions[which]));
}

static char *
checksum_query(const Comparison *comparison, CdcWhich which)
{
	return psprintf(
		"SELECT (h & %d)::int4, count(*) || ' ' || sum(h) FROM (%s OFFSET 0) rows (h) GROUP BY 1",
		comparison->nbuckets - 1, side_query(comparison, which, comparison->hashes[which]));
}

static void
keep_checksum(TupleTableSlot *row, void *arg)
{
	char **checksums = ((Comparison *) arg)->checksums;

	checksums[DatumGetInt32(row->tts_values[0])] = MemoryContextStrdup(GetMemoryChunkContext(
																		   checksums),
																	   TextDatumGetCString(
																		   row->tts_values[1]));
}

/*
 * Leaves the buckets that differ with a checksum, and the others without.  Returns the
 * source's rows.
 */
static int64
compare_checksums(Comparison *comparison)
{
	long long seed = (long long) (pg_prng_uint64(&pg_global_prng_state) >> 1);
	int64 rows = 0;
	PGresult *theirs;

	for (CdcWhich which = CDC_SOURCE; which <= CDC_TARGET; which++)
		comparison->hashes[which] = psprintf("hashtextextended(ROW(%s)::text COLLATE \"C\", %lld)",
											 comparison->fields[which], seed);
	comparison->nbuckets = (int) pg_nextpower2_64(
		Max(MIN_BUCKETS, Min(comparison->table->size / BYTES_PER_BUCKET, MAX_BUCKETS)));
	comparison->checksums = palloc0(sizeof(char *) * comparison->nbuckets);

	/* Both servers work at once. */
	cdc_send_query(comparison->connection, checksum_query(comparison, CDC_SOURCE));
	cdc_sql_read_at(checksum_query(comparison, CDC_TARGET), comparison->snapshot, keep_checksum,
					comparison);
	theirs = cdc_await_result(comparison->connection);
	for (int row = 0; row < PQntuples(theirs); row++)
	{
		char **ours = &comparison->checksums[cdc_result_number(theirs, row, 0) &
											 (comparison->nbuckets - 1)];

		*ours = *ours != NULL && strcmp(*ours, cdc_result_value(theirs, row, 1)) == 0 ? NULL : "";
		rows += cdc_result_number(theirs, row, 1);
	}
	return rows;
}

/* Returns false if no bucket differs. */
static bool
narrow_to_buckets(Comparison *comparison)
{
	StringInfoData list = cdc_small_buffer();
	int count = 0;

	for (int i = 0; i < comparison->nbuckets; i++)
	{
		if (comparison->checksums[i] != NULL)
			appendStringInfo(&list, "%s%d", count++ > 0 ? "," : "", i);
	}
	for (CdcWhich which = CDC_SOURCE;
		 which <= CDC_TARGET && count > 0 && count < comparison->nbuckets / 2; which++)
		comparison->conditions[which] = psprintf("(%s & %d) = ANY ('{%s}'::int8[])", comparison->hashes[which],
												 comparison->nbuckets - 1, list.data);
	return count > 0;
}

static void
take_source_row(const PGresult *row, void *arg)
{
	Comparison *comparison = arg;
	TupleTableSlot *slot = comparison->slot;

	for (int i = 0; i < comparison->pairing->ncolumns; i++)
	{
		const char *text = cdc_result_text(row, 0, i);

		slot->tts_isnull[i] = text == NULL;
		slot->tts_values[i] = text ?
								  cdc_type_parse(&comparison->pairing->sides[CDC_SOURCE].types[i],
												 text) :
								  (Datum) 0;
	}
	comparison->callback(slot, comparison->arg);
}

static void
produce_source_rows(void *arg, CdcRowCallback callback, void *callback_arg)
{
	Comparison *comparison = arg;
	int count = comparison->pairing->ncolumns;

	comparison->slot = &(TupleTableSlot){.tts_values = palloc(sizeof(Datum) * count),
										 .tts_isnull = palloc(count)};
	comparison->callback = callback;
	comparison->arg = callback_arg;
	cdc_query_rows(comparison->connection,
				   side_query(comparison, CDC_SOURCE, comparison->fields[CDC_SOURCE]),
				   take_source_row, comparison);
	comparison->slot = NULL;
}

static void
produce_target_rows(void *arg, CdcRowCallback callback, void *callback_arg)
{
	Comparison *comparison = arg;

	cdc_sql_read_at(side_query(comparison, CDC_TARGET, NULL), comparison->snapshot, callback,
					callback_arg);
}

/* The caller has checked that the source's table is unaltered. */
CdcDifferences
cdc_compare_member(const CdcSubscription *sub, Oid target, const CdcDefinition *table,
				   const CdcSourceSnapshot *theirs, Snapshot ours)
{
	Comparison comparison = {table, .connection = theirs->connection, .snapshot = ours};
	CdcDifferences differences = {.findings = cdc_spool_create()};
	CdcPairing *pairing;
	CdcCursor *source;

	pair_columns(&comparison, target, sub->name);
	pairing = differences.pairing = comparison.pairing;
	differences.source_rows = compare_checksums(&comparison);
	if (!narrow_to_buckets(&comparison))
		return differences;
	source = cdc_read_produced(pairing, &pairing->sides[CDC_SOURCE], produce_source_rows,
							   &comparison);
	cdc_compare_sorted(pairing, source,
					   cdc_read_produced(pairing, &pairing->sides[CDC_TARGET], produce_target_rows,
										 &comparison),
					   cdc_finding_spool, differences.findings);
	return differences;
}

/* The source's rows have overtaken them.  Were one tried again, it could put an old value back. */
static void
discard_holds(CdcApplier *applier, const char *feed, Snapshot snapshot)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(int64),
					   .hcxt = CurrentMemoryContext};
	HTAB *ids = hash_create("cdc holds overtaken", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	const char *feed_column = applier->reg->options.feed_column;
	CdcScan scan;

	for (cdc_holds_scan(&scan, applier->reg->relid, snapshot); cdc_scan_next(&scan);)
	{
		Jsonb *key = feed_column ? cdc_hold_read(&scan).key : NULL;
		const char *held_feed = key ? cdc_option_text(key, feed_column) : NULL;

		if (feed_column == NULL || (held_feed != NULL && strcmp(held_feed, feed) == 0))
			(void) hash_search(ids, &(int64){cdc_hold_id(&scan)}, HASH_ENTER, NULL);
	}
	cdc_scan_close(&scan);
	if (hash_get_num_entries(ids) > 0)
		cdc_discard_holds(applier, ids);
}

static void
sift_finding(CdcFinding *finding, void *arg)
{
	const Sifter *sifter = arg;
	bool is_erased =
		cdc_state_is_erased(sifter->target, cdc_states_read(sifter->states, finding->key));

	cdc_finding_spool(finding, is_erased ? sifter->erased : sifter->others);
}

static void
set_erased_aside(CdcTarget *target, CdcDifferences *differences, CdcSpool *erased, CdcSpool *others)
{
	Sifter sifter = {target, cdc_states_open(target), erased, others};

	cdc_findings_visit(differences->findings, sift_finding, &sifter);
	cdc_states_close(sifter.states);
	cdc_spool_free(differences->findings);
	differences->findings = others;
}

/*
 * The events come after all that the snapshots saw, and before all else, so the stream may be
 * ahead.  Unless "erased" is NULL, the findings of forgotten keys move there and get no event.
 */
const char *
cdc_make_equal(const CdcSubscription *sub, CdcDifferences *differences,
			   const CdcSourceSnapshot *theirs, Snapshot ours, CdcSpool *erased)
{
	MemoryContext context = CurrentMemoryContext;
	CdcSpool *others = erased ? cdc_spool_create() : NULL; /* must outlive the call */
	CdcApplier *applier = cdc_call_begin_as(differences->pairing->target->reg->relid, CDC_OWN);
	const char *held = NULL;

	cdc_applier_open(applier);
	if (erased != NULL && cdc_has_forgotten(applier->reg))
		set_erased_aside(applier->target, differences, erased, others);
	discard_holds(applier, sub->name, ours);
	cdc_submit_repairs(applier, differences->pairing, differences->findings,
					   &(CdcMoment){{sub->epoch, (int64) theirs->position - 1}, theirs->time});
	if (applier->counts.held > 0)
		held = MemoryContextStrdup(context, cdc_describe_hold(applier->last_hold));
	cdc_call_end(applier->call);
	return held;
}
