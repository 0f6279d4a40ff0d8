/*
 * checksum.c
 *	  Having the source add up its rows' hashes, and doing the same here.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "utils/builtins.h"

#include "common/guard.h"
#include "common/progress.h"
#include "common/sql.h"
#include "reconcile/checksum.h"
#include "reconcile/hash.h"
#include "reconcile/remote.h"

#define MIN_BUCKETS 256
#define MAX_BUCKETS 65536
#define USUAL_BUCKETS 4096

/* Fixed, so that a table divides alike each time. */
#define KEY_SEED 1

struct CdcBuckets
{
	const CdcPairing *pairing;
	const CdcExtent *extent;
	int count;
	char *bucket[2]; /* expressions, by side */
	char *hash[2];
	uint64 *balances; /* the source's sum less ours */
	int differing;
};

/* Sending the checksums and fetching ten buckets then cost about the same. */
static int
count_buckets(double rows)
{
	int count = MIN_BUCKETS;

	if (rows <= 0)
		return USUAL_BUCKETS;
	while (count < MAX_BUCKETS && count < 4 * sqrt(rows))
		count *= 2;
	return count;
}

/*
 * An xid cannot be sorted, so grouping by one takes a hash table.  That is what the
 * source should use, and with enable_hashagg off it leaves no way to group here.
 */
static char *
source_query(const CdcBuckets *buckets, const char *bucket, const char *hash, const char *filter)
{
	return psprintf(
		"%s GROUP BY 1, 3",
		cdc_side_query(&buckets->pairing->sides[CDC_SOURCE],
					   psprintf("%s, pg_catalog.sum(%s), '0'::pg_catalog.xid", bucket, hash),
					   filter));
}

/* The planner is not to find it cheaper to add up here. */
static void
begin_remote_scope(CdcScope *scope)
{
	cdc_scope_begin(scope);
	cdc_scope_set(scope, "enable_hashagg", "off");
	cdc_scope_set(scope, "jit", "off");
}

static bool
can_send(const CdcBuckets *buckets, const char *bucket, const char *hash, const char *filter)
{
	CdcScope scope;
	bool sent;

	if (bucket == NULL || hash == NULL)
		return false;
	begin_remote_scope(&scope);
	sent = cdc_is_aggregated_remotely(source_query(buckets, bucket, hash, filter));
	cdc_scope_end(&scope);
	return sent;
}

static const char *
find_obstacle(const CdcBuckets *buckets)
{
	const CdcPairing *pairing = buckets->pairing;
	const CdcSide *source = &pairing->sides[CDC_SOURCE];
	char *count = cdc_side_query(source, "pg_catalog.count(*)", NULL);
	CdcScope scope;
	bool plain;

	begin_remote_scope(&scope);
	plain = cdc_is_aggregated_remotely(count);
	cdc_scope_end(&scope);
	if (!plain)
		return "The source is a view or partitioned table that postgres_fdw cannot send whole.";
	for (int i = 0; i < pairing->ncolumns; i++)
	{
		char *hash = cdc_hash_sql(pairing, CDC_SOURCE, i, i + 1, KEY_SEED);
		const CdcColumn *column = cdc_paired_column(pairing, i);

		if (hash == NULL && source->types[i].base != column->type.base)
			return psprintf("Column \"%s\" is of type %s in the source and %s in the table, which "
							"have no checksum in common.",
							column->name, format_type_be(source->types[i].oid),
							format_type_be(column->type.oid));
		if (!can_send(buckets, hash, hash, NULL))
			return psprintf(
				"The checksum of column \"%s\", of type %s, cannot be computed on the source.",
				column->name, format_type_be(source->types[i].oid));
	}
	return "The filter cannot be sent to the source.";
}

/* Reads nothing. */
CdcBuckets *
cdc_buckets_plan(const CdcPairing *pairing, const CdcExtent *extent, const char **explanation)
{
	CdcBuckets *buckets = palloc0(sizeof(CdcBuckets));

	/* A new seed each time, so that no pair of rows can collide for good. */
	uint64 seed = pg_prng_uint64(&pg_global_prng_state);

	*buckets = (CdcBuckets){pairing, extent, count_buckets(extent->rows)};
	for (CdcWhich which = CDC_SOURCE; which <= CDC_TARGET; which++)
	{
		char *key = cdc_hash_sql(pairing, which, 0, pairing->nkeys, KEY_SEED);

		if (key != NULL)
			buckets->bucket[which] = psprintf("(%s OPERATOR(pg_catalog.&) %d)::pg_catalog.int4",
											  key, buckets->count - 1);
		buckets->hash[which] = cdc_hash_sql(pairing, which, 0, pairing->ncolumns, seed);
	}
	if (can_send(buckets, buckets->bucket[CDC_SOURCE], buckets->hash[CDC_SOURCE],
				 extent->conditions[CDC_SOURCE]))
		return buckets;
	*explanation = find_obstacle(buckets);
	return NULL;
}

static uint64 *
balance_of(CdcBuckets *buckets, TupleTableSlot *row)
{
	return &buckets->balances[DatumGetInt32(row->tts_values[0]) & (buckets->count - 1)];
}

/* Sums are kept modulo 2^64. */
static void
add_source_sum(TupleTableSlot *row, void *buckets)
{
	const char *text = row->tts_isnull[1] ?
						   "" :
						   DatumGetCString(DirectFunctionCall1(numeric_out, row->tts_values[1]));
	uint64 sum = 0;

	for (const char *digit = text + (text[0] == '-'); isdigit((unsigned char) *digit); digit++)
		sum = sum * 10 + (*digit - '0');
	*balance_of(buckets, row) += text[0] == '-' ? -sum : sum;
}

static bool
sum_source(void *arg)
{
	CdcBuckets *buckets = arg;
	CdcScope scope;

	begin_remote_scope(&scope);
	cdc_sql_run(source_query(buckets, buckets->bucket[CDC_SOURCE], buckets->hash[CDC_SOURCE],
							 buckets->extent->conditions[CDC_SOURCE]),
				NULL, add_source_sum, buckets);
	cdc_scope_end(&scope);
	return true;
}

static void
subtract_row(TupleTableSlot *row, void *buckets)
{
	*balance_of(buckets, row) -= (uint64) DatumGetInt64(row->tts_values[1]);
	cdc_progress_add(1);
}

/* GROUP BY would sort the table, since the planner expects as many buckets as keys. */
static void
sum_target(CdcBuckets *buckets)
{
	cdc_sql_run(
		cdc_side_query(&buckets->pairing->sides[CDC_TARGET],
					   psprintf("%s, %s", buckets->bucket[CDC_TARGET], buckets->hash[CDC_TARGET]),
					   buckets->extent->conditions[CDC_TARGET]),
		NULL, subtract_row, buckets);
}

bool
cdc_buckets_compare(CdcBuckets *buckets, const char **explanation)
{
	ErrorData *error;

	cdc_progress_phase(CDC_PHASE_CHECKSUMS, CDC_UNKNOWN_TOTAL);
	buckets->balances = palloc0(sizeof(uint64) * buckets->count);

	/* The server may be old, or its column of another type than the foreign table says. */
	if (!cdc_guard(sum_source, buckets, &error))
	{
		bool quotes_no_row =
			ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION;

		*explanation =
			psprintf("The source could not compute checksums: %s.",
					 quotes_no_row ? error->message : unpack_sql_state(error->sqlerrcode));
		return false;
	}
	sum_target(buckets);
	for (int i = 0; i < buckets->count; i++)
		buckets->differing += buckets->balances[i] != 0;

	if (buckets->differing > buckets->count / 10 * 9)
	{
		*explanation = "The checksums of nearly all buckets differ.";
		return false;
	}
	*explanation =
		psprintf("Of %d buckets, %d had to be fetched.", buckets->count, buckets->differing);
	return true;
}

bool
cdc_buckets_agree(const CdcBuckets *buckets)
{
	return buckets->differing == 0;
}

/* True of the rows in the buckets that differ. */
char *
cdc_buckets_condition(const CdcBuckets *buckets, CdcWhich which)
{
	int size = buckets->count / BITS_PER_BYTE;
	char *bits = palloc0(size);
	char *hex = palloc0(2 * size + 1);

	for (int i = 0; i < buckets->count; i++)
		bits[i / BITS_PER_BYTE] |= (buckets->balances[i] != 0) << i % BITS_PER_BYTE;
	(void) hex_encode(bits, size, hex);
	return psprintf(
		"pg_catalog.get_bit(pg_catalog.decode('%s', 'hex'), %s) OPERATOR(pg_catalog.=) 1", hex,
		buckets->bucket[which]);
}
