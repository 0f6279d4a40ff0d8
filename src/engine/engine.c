/*
 * engine.c
 *	  Rounds, and the stored events that go into them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/access.h"
#include "common/progress.h"
#include "engine/dedupe.h"
#include "engine/engine.h"
#include "engine/sequence.h"
#include "engine/settle.h"
#include "engine/wake.h"

/* Returns how many it took. */
static int64
take_holds(CdcRun *run, CdcDue due, int64 limit)
{
	MemoryContext block =
		AllocSetContextCreate(CurrentMemoryContext, "cdc holds", ALLOCSET_DEFAULT_SIZES);
	int64 taken = 0;
	CdcScan scan;
	bool more;

	cdc_holds_scan_due(&scan, run->reg->relid, due);
	for (more = limit > 0 && cdc_scan_next(&scan); more; MemoryContextReset(block))
	{
		MemoryContext old = MemoryContextSwitchTo(block);
		CdcInput *inputs = palloc(sizeof(CdcInput) * CDC_BATCH_EVENTS);
		int count = 0;

		for (; more && count < CDC_BATCH_EVENTS &&
			   MemoryContextMemAllocated(block, false) < 4 * CDC_BATCH_SIZE;
			 count++)
		{
			CdcHold *hold = palloc(sizeof(CdcHold));

			*hold = cdc_hold_read(&scan);
			inputs[count] =
				(CdcInput){CDC_FROM_HOLD, hold->event, .number = hold->number, .hold = hold};
			more = ++taken < limit && cdc_scan_next(&scan);
		}
		cdc_intake(run, inputs, count);
		MemoryContextSwitchTo(old);
	}
	cdc_scan_close(&scan);
	MemoryContextDelete(block);
	return taken;
}

/* Gathers small batches, so that each does not pay for a subtransaction. */
static int64
take_batches(CdcRun *run, int64 limit)
{
	MemoryContext block =
		AllocSetContextCreate(CurrentMemoryContext, "cdc batches", ALLOCSET_DEFAULT_SIZES);
	int64 taken = 0;
	CdcScan scan;
	bool more;

	cdc_log_scan(&scan, run->reg->relid, true, NULL);
	for (more = limit > 0 && cdc_scan_next(&scan); more; MemoryContextReset(block))
	{
		MemoryContext old = MemoryContextSwitchTo(block);
		CdcInput *inputs = palloc(sizeof(CdcInput));
		int count = 0;

		while (more && count < CDC_BATCH_EVENTS / 10 &&
			   MemoryContextMemAllocated(block, false) < CDC_BATCH_SIZE)
		{
			CdcBatch batch = cdc_log_read(&scan, true);

			if (batch.count > limit - taken)
				cdc_log_split(&scan, &batch, (int) (limit - taken));
			inputs = repalloc(inputs, sizeof(CdcInput) * (count + batch.count));
			for (int i = 0; i < batch.count; i++)
				inputs[count++] =
					(CdcInput){CDC_FROM_LOG, batch.events[i].event, batch.number, batch.number + i};
			taken += batch.count;
			more = taken < limit && cdc_scan_next(&scan);
		}
		cdc_intake(run, inputs, count);
		MemoryContextSwitchTo(old);
	}
	cdc_scan_close(&scan);
	MemoryContextDelete(block);
	return taken;
}

/* Adds up to "limit" pending events to the first round, oldest first, and says how many. */
int64
cdc_take_pending(CdcRun *run, int64 limit)
{
	int64 taken = take_holds(run, CDC_REQUEUED, limit);

	return taken + take_batches(run, limit - taken);
}

/* False if there were none.  Those of a target that we may not write wait for its own call. */
static bool
take_woken(CdcSession *session)
{
	List *woken = NIL;
	bool taken = false;
	ListCell *cell;

	foreach(cell, session->runs)
	{
		CdcScan scan;

		cdc_holds_scan_due(&scan, ((CdcRun *) lfirst(cell))->reg->relid, CDC_WOKEN);
		while (cdc_scan_next(&scan))
			woken = lappend(woken, DatumGetPointer(Int64GetDatum(cdc_hold_id(&scan))));
		cdc_scan_close(&scan);
	}
	if (woken == NIL)
		return false;
	cdc_wake_entangled(session, woken);
	foreach(cell, session->runs)
	{
		CdcRun *run = lfirst(cell);

		if (cdc_has_right(run->reg->relid, CDC_WRITE))
			taken |= take_holds(run, CDC_WOKEN, CDC_NO_LIMIT) > 0;
	}
	return taken;
}

static int64
count_events(const CdcSession *session, bool with_duplicates)
{
	int64 events = 0;
	ListCell *cell;

	foreach(cell, session->runs)
	{
		const CdcRound *round = ((CdcRun *) lfirst(cell))->round;

		if (round != NULL)
			events += round->count - (with_duplicates ? 0 : round->duplicates);
	}
	return events;
}

static void
run_round(CdcSession *session)
{
	int64 events = count_events(session, true);
	ListCell *cell;

	session->progressed = false;
	cdc_progress_phase(CDC_PHASE_DEDUPLICATING, events);
	foreach(cell, session->runs)
	{
		if (((CdcRun *) lfirst(cell))->round != NULL)
			cdc_dedupe(lfirst(cell));
	}
	cdc_progress_phase(CDC_PHASE_WRITING, count_events(session, false));
	cdc_write_round(session);
	cdc_progress_phase(CDC_PHASE_RECORDING, events);
	foreach(cell, session->runs)
	{
		if (((CdcRun *) lfirst(cell))->round != NULL)
			cdc_settle(lfirst(cell));
	}
	cdc_progress_phase(CDC_PHASE_READING, CDC_UNKNOWN_TOTAL);
}

/* Applies the events taken in so far, and then whatever they release. */
void
cdc_engine_run(CdcSession *session)
{
	MemoryContext old = MemoryContextSwitchTo(session->round_context);

	do
	{
		run_round(session);
		MemoryContextReset(session->round_context);
	} while (take_woken(session));
	MemoryContextSwitchTo(old);
}

/* Brings the rows that a table already has into its new history. */
void
cdc_engine_adopt_rows(CdcRun *run)
{
	MemoryContext old = MemoryContextSwitchTo(run->session->round_context);

	cdc_run_round(run)->adopt_all = true;
	run_round(run->session);
	MemoryContextSwitchTo(old);
}
