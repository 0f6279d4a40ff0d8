/*
 * prune.c
 *	  cdc.prune(): forgetting old events and, on request, tombstones.
 *
 * Each leaves a mark in the registration, below which the engine holds what it
 * can no longer judge.  Random ids lie all over the ledger, so it is read whole.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "admin/prune.h"
#include "catalog/feed.h"
#include "common/arguments.h"
#include "history/history.h"
#include "message/notes.h"
#include "state/states.h"
#include "store/changes.h"
#include "store/ledger.h"

PG_FUNCTION_INFO_V1(cdc_prune);

typedef struct Pruner
{
	CdcApplier *applier;
	MemoryContext scratch;

	int64 *batches; /* pruned, ascending */
	int nbatches;
	int64 events;

	CdcRules rules; /* for reading states */
	CdcBytes feed;
	CdcBytes before;
} Pruner;

static bool
was_applied(const CdcLogged *logged)
{
	return logged->status == CDC_APPLIED || logged->status == CDC_STALE;
}

/* Raises the mark to the batch's versions.  False if the batch has to stay. */
static bool
mark_pruned(Pruner *pruner, CdcScan *row)
{
	CdcRegistration *reg = pruner->applier->reg;
	MemoryContext old = MemoryContextSwitchTo(pruner->scratch);
	CdcBatch batch = cdc_log_read(row, false);
	int64 events = 0;
	bool keep = false;

	/* Only its id can keep a movement without a version from counting twice. */
	for (int i = 0; i < batch.count && reg->options.sum_columns != NIL; i++)
		keep |= was_applied(&batch.events[i]) && batch.events[i].event.version.len == 0;
	for (int i = batch.count - 1; i >= 0 && !keep; i--)
	{
		const CdcLogged *logged = &batch.events[i];

		events += logged->status != CDC_DUPLICATE && logged->status != CDC_HELD;
		if (was_applied(logged))
			cdc_raise_pruned(&reg->watermarks, cdc_feed_of_row(reg, logged->key),
							 logged->event.version);
	}
	pruner->events += events;
	MemoryContextSwitchTo(old);
	MemoryContextReset(pruner->scratch);
	return !keep;
}

/* Returns false if it stopped for want of memory. */
static bool
delete_batches(Pruner *pruner, TimestampTz cutoff, int capacity)
{
	CdcScan scan;

	pruner->nbatches = 0;
	cdc_log_scan(&scan, pruner->applier->reg->relid, false, NULL);
	while (pruner->nbatches < capacity && cdc_scan_next(&scan))
	{
		CdcBatch batch = cdc_log_describe(&scan);

		/* Those after it were numbered later still. */
		if (batch.received_at > cutoff)
			break;
		if (batch.applied_at > cutoff || !mark_pruned(pruner, &scan))
			continue;
		pruner->batches[pruner->nbatches++] = batch.number;
		cdc_scan_delete(&scan);
	}
	cdc_scan_close(&scan);
	return pruner->nbatches < capacity;
}

static int
compare_batches(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static bool
is_pruned_id(CdcBytes key, CdcBytes value, void *arg)
{
	const Pruner *pruner = arg;
	int64 batch = cdc_ledger_entry(value).batch;

	return bsearch(&batch, pruner->batches, pruner->nbatches, sizeof(int64), compare_batches) !=
		   NULL;
}

/* A retention longer than timestamps reach means for ever. */
static TimestampTz
retention_cutoff(Interval *retention)
{
	Interval longest = {.month = 5000 * MONTHS_PER_YEAR};

	if (DatumGetBool(DirectFunctionCall2(interval_gt, IntervalPGetDatum(retention),
										 IntervalPGetDatum(&longest))))
		return DT_NOBEGIN;
	return DatumGetTimestampTz(DirectFunctionCall2(timestamptz_mi_interval,
												   TimestampTzGetDatum(GetCurrentTimestamp()),
												   IntervalPGetDatum(retention)));
}

/* No event can come before such an entry of a keyless table any more. */
static bool
is_settled(CdcBytes key, CdcBytes value, void *marks)
{
	return cdc_bytes_compare(cdc_map_types[CDC_JOURNAL].version(value),
							 ((const CdcMarks *) marks)->pruned) <= 0;
}

/* Returns the number of events forgotten. */
int64
cdc_prune_events(CdcApplier *applier)
{
	Pruner pruner = {applier};
	int capacity = (int) (Min((Size) work_mem * 1024, MaxAllocSize) / sizeof(int64));
	TimestampTz cutoff = retention_cutoff(&applier->reg->options.retention);
	bool done;

	pruner.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cdc prune", ALLOCSET_DEFAULT_SIZES);
	pruner.batches = palloc(sizeof(int64) * capacity);
	do
	{
		done = delete_batches(&pruner, cutoff, capacity);
		if (pruner.nbatches == 0)
			break;
		applier->dirty = true;
		(void) cdc_map_remove(CDC_LEDGER, applier->reg->id, is_pruned_id, &pruner);
	} while (!done);
	pfree(pruner.batches);
	cdc_notes_expire();
	if (applier->reg->changes.has_readers)
		applier->dirty |= cdc_changes_prune(applier->reg, cutoff);

	if (pruner.events > 0 && OidIsValid(applier->reg->options.history))
	{
		cdc_applier_open(applier);
		cdc_history_compact(applier->target);
	}
	if (pruner.events > 0 && applier->reg->options.keyless)
		(void) cdc_map_remove(
			CDC_JOURNAL, applier->reg->id, is_settled,
			unconstify(CdcMarks *, cdc_feed_marks(&applier->reg->watermarks, CDC_NO_BYTES)));
	return pruner.events;
}

static bool
is_old_tombstone(CdcBytes key, CdcBytes value, void *arg)
{
	Pruner *pruner = arg;
	MemoryContext old = MemoryContextSwitchTo(pruner->scratch);
	const CdcStamp *newest;
	CdcKeyState state;
	bool is_old;

	cdc_state_load(&state, &pruner->rules, value);
	newest = cdc_stamp_max(state.cleared, state.deleted);
	is_old = !cdc_state_is_live(&state) && cdc_bytes_start_with(key, pruner->feed) &&
			 cdc_bytes_compare(newest->version, pruner->before) < 0;
	MemoryContextSwitchTo(old);
	MemoryContextReset(pruner->scratch);
	return is_old;
}

static int64
prune_tombstones(CdcApplier *applier, CdcBytes given, CdcBytes feed)
{
	CdcRegistration *reg = applier->reg;
	Pruner pruner = {applier, .feed = cdc_feed_of_name(reg, feed)};
	StringInfoData version = cdc_small_buffer();
	CdcScope scope;

	if (reg->options.feed_column != NULL && pruner.feed.len == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("tombstones_before needs a feed"),
				 errhint("Each feed has versions of its own, so name one in the argument feed.")));

	/* With no version seen yet there is no tombstone, and nothing to compare with. */
	if (reg->options.shape->nparts == 0 || reg->options.keyless)
		return 0;
	cdc_scope_begin(&scope);
	cdc_scope_pin_formats(&scope);
	cdc_version_resolve(reg->options.shape, given, &version);
	cdc_scope_end(&scope);

	pruner.before = cdc_buffer_bytes(&version);
	pruner.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cdc prune", ALLOCSET_DEFAULT_SIZES);
	pruner.rules.ncolumns = list_length(reg->columns.names);
	pruner.rules.key_column = cdc_name_position(reg->columns.names, linitial(reg->options.key));
	cdc_raise_horizon(&reg->watermarks, pruner.feed, pruner.before);
	applier->dirty = true;
	if (!cdc_states_are_local(reg))
		cdc_applier_open(applier);
	return cdc_states_remove(reg, applier->target, is_old_tombstone, &pruner);
}

Datum
cdc_prune(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	CdcBytes before = cdc_version_argument(fcinfo, 1);
	CdcBytes feed = PG_NARGS() > 2 ? cdc_bytes_argument(fcinfo, 2) : CDC_NO_BYTES;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(0) && !cdc_version_is_absent(before))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("tombstones_before needs a target"),
				 errhint("Each target has versions of its own, so name one.")));
	foreach(cell, PG_ARGISNULL(0) ? cdc_registered_targets(NULL) : list_make1_oid(PG_GETARG_OID(0)))
	{
		Datum values[3] = {ObjectIdGetDatum(lfirst_oid(cell))};
		bool nulls[3] = {0};
		CdcApplier *applier;

		if (PG_ARGISNULL(0) && !cdc_has_right(lfirst_oid(cell), CDC_OWN))
			continue;
		applier = cdc_call_begin_as(lfirst_oid(cell), CDC_OWN);
		values[1] = Int64GetDatum(cdc_prune_events(applier));
		values[2] = Int64GetDatum(
			cdc_version_is_absent(before) ? 0 : prune_tombstones(applier, before, feed));
		cdc_call_end(applier->call);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
