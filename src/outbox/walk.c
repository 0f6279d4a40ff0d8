/*
 * walk.c
 *	  Index scans that see past the snapshot, and say how each row stands.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "outbox/walk.h"

static void
begin_walk(CdcWalk *walk, CdcQueue *queue, CdcQueueIndex which, ScanKey keys, int nkeys)
{
	*walk = (CdcWalk){.queue = queue, .slot = table_slot_create(queue->table, NULL)};
	InitNonVacuumableSnapshot(walk->snapshot, GlobalVisTestFor(queue->table));
	walk->scan =
		index_beginscan(queue->table, cdc_queue_index(queue, which), &walk->snapshot,
						NULL, nkeys, 0);
	index_rescan(walk->scan, keys, nkeys, NULL, 0);
}

/* Both bounds are inclusive. */
void
cdc_walk_due(CdcWalk *walk, CdcQueue *queue, int32 handler, TimestampTz from, TimestampTz to)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(handler));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_TIMESTAMPTZ_GE,
				TimestampTzGetDatum(from));
	ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE, TimestampTzGetDatum(to));
	begin_walk(walk, queue, CDC_BY_DUE, keys, lengthof(keys));
}

/* The caller holds the key's brief lock. */
void
cdc_walk_key(CdcWalk *walk, CdcQueue *queue, int32 handler, Datum key, int64 after)
{
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_TEXTEQ, key);
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(handler));
	ScanKeyInit(&keys[2], 3, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(after));
	begin_walk(walk, queue, CDC_BY_KEY, keys, lengthof(keys));
}

static CdcStanding
judge(CdcWalk *walk, HeapTupleHeader header)
{
	SnapshotData dirty;

	InitDirtySnapshot(dirty);
	walk->sender = InvalidTransactionId;
	if (!table_tuple_satisfies_snapshot(walk->queue->table, walk->slot, &dirty))
	{
		TransactionId remover = HeapTupleHeaderGetUpdateXid(header);

		return TransactionIdIsCurrentTransactionId(remover) ? CDC_ROW_GONE_BY_US : CDC_ROW_GONE;
	}
	if ((header->t_infomask & HEAP_UPDATED) == 0)
		walk->sender = dirty.xmin;
	if (TransactionIdIsValid(dirty.xmin) || TransactionIdIsValid(dirty.xmax))
		return CDC_ROW_IN_FLUX;
	if (!walk->row.own && XidInMVCCSnapshot(HeapTupleHeaderGetXmin(header), GetActiveSnapshot()))
		return CDC_ROW_TOO_NEW;
	return CDC_ROW_SETTLED;
}

bool
cdc_walk_next(CdcWalk *walk, ScanDirection direction)
{
	HeapTuple tuple;

	CHECK_FOR_INTERRUPTS();
	if (!index_getnext_slot(walk->scan, direction, walk->slot))
		return false;
	tuple = ExecFetchSlotHeapTuple(walk->slot, false, NULL);
	cdc_queue_read(walk->queue, tuple, &walk->row);
	walk->standing = judge(walk, tuple->t_data);
	return true;
}

/* Whether the transaction that wrote the current version has committed. */
bool
cdc_walk_was_committed(const CdcWalk *walk)
{
	HeapTupleHeader header = ExecFetchSlotHeapTuple(walk->slot, false, NULL)->t_data;

	return HeapTupleHeaderXminCommitted(header) ||
		   TransactionIdDidCommit(HeapTupleHeaderGetRawXmin(header));
}

void
cdc_walk_end(CdcWalk *walk)
{
	index_endscan(walk->scan);
	ExecDropSingleTupleTableSlot(walk->slot);
}
