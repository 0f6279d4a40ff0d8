/*
 * queue.c
 *	  Reading and writing the table of commands, below the executor.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/tables.h"
#include "outbox/queue.h"

enum
{
	Q_ID,
	Q_HANDLER,
	Q_ATTEMPTS,
	Q_CREATED_AT,
	Q_RUN_AT,
	Q_IDEMPOTENCY_ID,
	Q_STATE,
	Q_TOKEN,
	Q_DUE,
	Q_HANDOVER_AFTER,
	Q_HANDOVER_KEY,
	Q_KEY,
	Q_LAST_ERROR,
	Q_CONTEXT,
	Q_PAYLOAD,
	Q_COLUMNS
};

static const char *const index_names[CDC_QUEUE_INDEXES] = {"outbox_pkey", "outbox_due",
														   "outbox_key"};

void
cdc_queue_open(CdcQueue *queue)
{
	*queue = (CdcQueue){.table = table_open(cdc_relation("outbox"), RowExclusiveLock)};
	queue->slot = table_slot_create(queue->table, NULL);
}

/* Opens it on first use. */
Relation
cdc_queue_index(CdcQueue *queue, CdcQueueIndex which)
{
	if (queue->indexes[which] == NULL)
		queue->indexes[which] = index_open(cdc_relation(index_names[which]), RowExclusiveLock);
	return queue->indexes[which];
}

void
cdc_queue_close(CdcQueue *queue)
{
	ExecDropSingleTupleTableSlot(queue->slot);
	for (int i = 0; i < CDC_QUEUE_INDEXES; i++)
	{
		if (queue->indexes[i] != NULL)
			index_close(queue->indexes[i], NoLock);
	}
	table_close(queue->table, NoLock);
}

/* Version 4.  Asking for many bytes at once costs little more than asking for 16. */
pg_uuid_t
cdc_random_uuid(void)
{
	static pg_uuid_t stock[64];
	static int left = 0;
	pg_uuid_t uuid;

	if (left == 0)
	{
		if (!pg_strong_random(stock, sizeof(stock)))
			elog(ERROR, "could not generate random values");
		left = lengthof(stock);
	}
	uuid = stock[--left];
	uuid.data[6] = (uuid.data[6] & 0x0f) | 0x40;
	uuid.data[8] = (uuid.data[8] & 0x3f) | 0x80;
	return uuid;
}

static LOCKTAG
lock_tag(CdcQueue *queue, CdcBriefLock kind, uint32 object)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationGetRelid(queue->table), object, kind);
	return tag;
}

/* Takes the brief lock of a handler's key or dedupe value. */
LOCKTAG
cdc_brief_lock(CdcQueue *queue, CdcBriefLock kind, int32 handler, Datum value)
{
	LOCKTAG tag = lock_tag(queue, kind, (uint32) cdc_hash(cdc_datum_bytes(value), handler));

	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	return tag;
}

void
cdc_brief_unlock(const LOCKTAG *lock)
{
	(void) LockRelease(lock, ExclusiveLock, false);
}

/*
 * Reads the clock.  If this returns true, every row of the handler that is not
 * in the index yet will be due at that time or later.
 */
bool
cdc_queue_fence(CdcQueue *queue, int32 handler, TimestampTz *now)
{
	LOCKTAG tag = lock_tag(queue, CDC_LOCK_CLOCK, handler);
	bool fenced = LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;

	*now = GetCurrentTimestamp();
	if (fenced)
		cdc_brief_unlock(&tag);
	return fenced;
}

static Datum
datum_or_zero(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? (Datum) 0 : values[column];
}

/* The row's Datums point into the tuple. */
void
cdc_queue_read(CdcQueue *queue, HeapTuple tuple, CdcCommand *row)
{
	Datum values[Q_COLUMNS];
	bool nulls[Q_COLUMNS];

	heap_deform_tuple(tuple, RelationGetDescr(queue->table), values, nulls);
	*row = (CdcCommand){
		.tid = tuple->t_self,
		.own = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)),
		.id = DatumGetInt64(values[Q_ID]),
		.handler = DatumGetInt32(values[Q_HANDLER]),
		.state = DatumGetChar(values[Q_STATE]),
		.attempts = DatumGetInt32(values[Q_ATTEMPTS]),
		.created_at = DatumGetTimestampTz(values[Q_CREATED_AT]),
		.run_at = DatumGetTimestampTz(values[Q_RUN_AT]),
		.idempotency_id = *DatumGetUUIDP(values[Q_IDEMPOTENCY_ID]),
		.key = datum_or_zero(values, nulls, Q_KEY),
		.last_error = datum_or_zero(values, nulls, Q_LAST_ERROR),
		.context = datum_or_zero(values, nulls, Q_CONTEXT),
		.payload = datum_or_zero(values, nulls, Q_PAYLOAD)};
	if (!nulls[Q_TOKEN])
		row->token = *DatumGetUUIDP(values[Q_TOKEN]);
	if (!nulls[Q_DUE])
		row->due = DatumGetTimestampTz(values[Q_DUE]);
	if (row->state == CDC_COMMAND_HANDOVER)
	{
		row->key = values[Q_HANDOVER_KEY];
		row->handover_after = DatumGetInt64(values[Q_HANDOVER_AFTER]);
	}
}

static void
read_copy(CdcQueue *queue, CdcCommand *row)
{
	cdc_queue_read(queue, heap_copytuple(ExecFetchSlotHeapTuple(queue->slot, false, NULL)), row);
	ExecClearTuple(queue->slot);
}

/* Finds a command as last committed. */
bool
cdc_queue_find(CdcQueue *queue, int64 id, CdcCommand *row)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	IndexScanDesc scan =
		index_beginscan(queue->table, cdc_queue_index(queue, CDC_BY_ID), snapshot, NULL, 1, 0);
	ScanKeyData key;
	bool found;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
	index_rescan(scan, &key, 1, NULL, 0);

	/* The newest version tends to lie last. */
	found = index_getnext_slot(scan, BackwardScanDirection, queue->slot);
	if (found)
		read_copy(queue, row);
	index_endscan(scan);
	UnregisterSnapshot(snapshot);
	return found && row->state != CDC_COMMAND_HANDOVER;
}

/*
 * Locks the row and reads it again.  When waiting this follows it to its newest
 * version; otherwise it gives up on a row that is locked or has changed.
 */
bool
cdc_queue_lock(CdcQueue *queue, CdcCommand *row, bool wait)
{
	TM_FailureData failure;
	TM_Result result = table_tuple_lock(queue->table, &row->tid, SnapshotAny, queue->slot,
										GetCurrentCommandId(true), LockTupleExclusive,
										wait ? LockWaitBlock : LockWaitSkip,
										wait ? TUPLE_LOCK_FLAG_FIND_LAST_VERSION : 0, &failure);

	if (result == TM_Ok)
		read_copy(queue, row);
	ExecClearTuple(queue->slot);
	return result == TM_Ok;
}

static void
set_column(TupleTableSlot *slot, int column, bool present, Datum value)
{
	slot->tts_values[column] = value;
	slot->tts_isnull[column] = !present;
}

static void
fill_slot(TupleTableSlot *slot, CdcCommand *row, bool has_due)
{
	bool handover = row->state == CDC_COMMAND_HANDOVER;

	ExecClearTuple(slot);
	set_column(slot, Q_ID, true, Int64GetDatum(row->id));
	set_column(slot, Q_HANDLER, true, Int32GetDatum(row->handler));
	set_column(slot, Q_ATTEMPTS, true, Int32GetDatum(row->attempts));
	set_column(slot, Q_CREATED_AT, true, TimestampTzGetDatum(row->created_at));
	set_column(slot, Q_RUN_AT, true, TimestampTzGetDatum(row->run_at));
	set_column(slot, Q_IDEMPOTENCY_ID, true, UUIDPGetDatum(&row->idempotency_id));
	set_column(slot, Q_STATE, true, CharGetDatum(row->state));
	set_column(slot, Q_TOKEN, row->state == CDC_COMMAND_LEASED, UUIDPGetDatum(&row->token));
	set_column(slot, Q_DUE, has_due, TimestampTzGetDatum(row->due));
	set_column(slot, Q_HANDOVER_AFTER, handover, Int64GetDatum(row->handover_after));
	set_column(slot, Q_HANDOVER_KEY, handover, row->key);
	set_column(slot, Q_KEY, !handover && row->key != 0, row->key);
	set_column(slot, Q_LAST_ERROR, row->last_error != 0, row->last_error);
	set_column(slot, Q_CONTEXT, row->context != 0, row->context);
	set_column(slot, Q_PAYLOAD, row->payload != 0, row->payload);
	ExecStoreVirtualTuple(slot);
}

/* A B-tree makes no use of the IndexInfo, which is dear to build for a partial index. */
static void
add_to_index(CdcQueue *queue, CdcQueueIndex which, Datum *values, bool is_new)
{
	bool nulls[3] = {0};

	(void) index_insert(cdc_queue_index(queue, which), values, nulls, &queue->slot->tts_tid,
						queue->table,
						which == CDC_BY_ID && is_new ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO,
						which != CDC_BY_DUE && !is_new, NULL);
}

static void
add_to_own_indexes(CdcQueue *queue, const CdcCommand *row, bool has_due, bool is_new)
{
	Datum id = Int64GetDatum(row->id);
	Datum handler = Int32GetDatum(row->handler);

	add_to_index(queue, CDC_BY_ID, &id, is_new);
	if (has_due)
		add_to_index(queue, CDC_BY_DUE, (Datum[]){handler, TimestampTzGetDatum(row->due)}, is_new);
	if (row->key != 0 && row->state != CDC_COMMAND_HANDOVER)
		add_to_index(queue, CDC_BY_KEY, (Datum[]){row->key, handler, id}, is_new);
}

/* The long way, for when there are more: during REINDEX CONCURRENTLY, for one. */
static void
add_to_all_indexes(CdcQueue *queue, TU_UpdateIndexes which)
{
	EState *estate = CreateExecutorState();
	MemoryContext old = MemoryContextSwitchTo(estate->es_query_cxt);
	ResultRelInfo *info = makeNode(ResultRelInfo);

	InitResultRelInfo(info, queue->table, 0, NULL, 0);
	ExecOpenIndices(info, false);
	(void) ExecInsertIndexTuples(info, queue->slot, estate, false, false, NULL, NIL,
								 cdc_only_summarizing(which));
	ExecCloseIndices(info);
	MemoryContextSwitchTo(old);
	FreeExecutorState(estate);
}

static void
write_row(CdcQueue *queue, CdcCommand *row, bool is_new)
{
	bool has_due = row->state != CDC_COMMAND_BLOCKED && row->state != CDC_COMMAND_DEAD;
	LOCKTAG clock = lock_tag(queue, CDC_LOCK_CLOCK, row->handler);
	TU_UpdateIndexes which = TU_None;

	/* Nothing enters the index in the past: see cdc_queue_fence. */
	if (has_due)
	{
		TimestampTz now;

		(void) LockAcquire(&clock, ShareLock, false, false);
		now = GetCurrentTimestamp();
		row->due = Max(row->due, now);
	}
	fill_slot(queue->slot, row, has_due);
	if (is_new)
		simple_table_tuple_insert(queue->table, queue->slot);
	else
		simple_table_tuple_update(queue->table, &row->tid, queue->slot, SnapshotAny, &which);
	if (is_new || which != TU_None)
	{
		if (list_length(RelationGetIndexList(queue->table)) == CDC_QUEUE_INDEXES)
			add_to_own_indexes(queue, row, has_due, is_new);
		else
			add_to_all_indexes(queue, which);
	}
	if (has_due)
		(void) LockRelease(&clock, ShareLock, false);
	row->tid = queue->slot->tts_tid;
	row->own = true;
	CommandCounterIncrement();
}

/* Numbers the row.  For a command with a key, the caller holds the key's brief lock. */
void
cdc_queue_insert(CdcQueue *queue, CdcCommand *row)
{
	row->id = cdc_next_number("outbox_id");
	write_row(queue, row, true);
}

/* The caller has locked the row. */
void
cdc_queue_update(CdcQueue *queue, CdcCommand *row)
{
	LOCKTAG lock = {0};

	/* A walk of the key could otherwise miss both the old version and the new. */
	if (row->key != 0)
		lock = cdc_brief_lock(queue, CDC_LOCK_KEY, row->handler, row->key);
	write_row(queue, row, false);
	if (row->key != 0)
		cdc_brief_unlock(&lock);
}

/* The caller has locked the row.  Commands go through cdc_order_remove. */
void
cdc_queue_delete(CdcQueue *queue, CdcCommand *row)
{
	simple_table_tuple_delete(queue->table, &row->tid, SnapshotAny);
	CommandCounterIncrement();
}

/* Deletes the handler's handovers.  Returns false if it has commands. */
bool
cdc_queue_vacate(CdcQueue *queue, int32 handler)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool vacant = true;

	ScanKeyInit(&key, Q_HANDLER + 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(handler));
	scan = systable_beginscan(queue->table, InvalidOid, false, snapshot, 1, &key);
	while (vacant && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		CdcCommand row;

		cdc_queue_read(queue, tuple, &row);
		vacant = row.state == CDC_COMMAND_HANDOVER;
		if (vacant && cdc_queue_lock(queue, &row, true))
			cdc_queue_delete(queue, &row);
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	return vacant;
}
