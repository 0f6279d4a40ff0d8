/*
 * sent.c
 *	  Remembering which command a dedupe value made.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/tables.h"
#include "outbox/sent.h"

#define DEDUPE_WINDOW (7 * USECS_PER_DAY)

enum
{
	DEDUPE_ID = 1,
	DEDUPE_SENT_AT,
	DEDUPE_HANDLER,
	DEDUPE_VALUE
};

static bool
is_expired(Datum sent_at)
{
	return DatumGetTimestampTz(sent_at) + DEDUPE_WINDOW < GetCurrentTimestamp();
}

/*
 * Returns the id of the original command, or 0.  If *sender is set, that
 * transaction has yet to commit it.
 */
int64
cdc_sent_find(int32 handler, Datum value, TransactionId *sender)
{
	Relation table = table_open(cdc_relation("outbox_dedupe"), RowExclusiveLock);
	SnapshotData dirty;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	int64 id = 0;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&keys[0], DEDUPE_HANDLER, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(handler));
	ScanKeyInit(&keys[1], DEDUPE_VALUE, BTEqualStrategyNumber, F_TEXTEQ, value);
	scan = systable_beginscan(table, cdc_relation("outbox_dedupe_value"), true, &dirty, 2, keys);
	while (id == 0 && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		bool isnull;

		if (is_expired(heap_getattr(tuple, DEDUPE_SENT_AT, RelationGetDescr(table), &isnull)))
			continue;
		id = DatumGetInt64(heap_getattr(tuple, DEDUPE_ID, RelationGetDescr(table), &isnull));
		*sender = dirty.xmin;
	}
	systable_endscan(scan);
	table_close(table, NoLock);
	return id;
}

void
cdc_sent_remember(int32 handler, Datum value, int64 id)
{
	Datum values[] = {Int64GetDatum(id), TimestampTzGetDatum(GetCurrentTimestamp()),
					  Int32GetDatum(handler), value};
	bool nulls[lengthof(values)] = {0};

	cdc_table_insert("outbox_dedupe", values, nulls);
}

/* Deletes the oldest rows if they have expired, unless someone else is at it. */
int
cdc_sent_prune(int most)
{
	int pruned = 0;
	CdcScan scan;
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, cdc_relation("outbox_dedupe"), 0, 0);
	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return 0;
	cdc_scan_open(&scan, "outbox_dedupe", "outbox_dedupe_pkey", GetLatestSnapshot());
	while (pruned < most && cdc_scan_next(&scan) &&
		   is_expired(cdc_scan_datum(&scan, DEDUPE_SENT_AT)))
	{
		cdc_scan_delete(&scan);
		pruned++;
	}
	cdc_scan_close(&scan);
	if (pruned == 0)
		(void) LockRelease(&tag, ExclusiveLock, false);
	return pruned;
}
