/*
 * walk.h
 *	  Walking an index of the queue, past every version not yet fit for vacuum.
 *
 * Senders and claimers must reckon with each other's uncommitted work, which no
 * ordinary snapshot shows.  A walk itself neither locks nor waits.
 */
#ifndef CDC_OUTBOX_WALK_H
#define CDC_OUTBOX_WALK_H

#include "utils/snapshot.h"

#include "outbox/queue.h"

/* How a version of a row stands now, whatever our snapshot. */
typedef enum CdcStanding
{
	CDC_ROW_GONE,
	CDC_ROW_GONE_BY_US, /* so a rollback may bring it back */
	CDC_ROW_IN_FLUX,	/* another open transaction made it, or is removing it */
	CDC_ROW_TOO_NEW,	/* committed after our snapshot was taken */
	CDC_ROW_SETTLED
} CdcStanding;

typedef struct CdcWalk
{
	CdcQueue *queue;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	SnapshotData snapshot;

	/* The current version; its Datums last until the next step. */
	CdcCommand row;
	CdcStanding standing;
	TransactionId sender; /* the open transaction that is sending it, if any */
} CdcWalk;

extern void cdc_walk_due(CdcWalk *walk, CdcQueue *queue, int32 handler, TimestampTz from,
						 TimestampTz to);
extern void cdc_walk_key(CdcWalk *walk, CdcQueue *queue, int32 handler, Datum key, int64 after);
extern bool cdc_walk_next(CdcWalk *walk, ScanDirection direction);
extern bool cdc_walk_was_committed(const CdcWalk *walk);
extern void cdc_walk_end(CdcWalk *walk);

static inline bool
cdc_walk_is_gone(const CdcWalk *walk)
{
	return walk->standing == CDC_ROW_GONE || walk->standing == CDC_ROW_GONE_BY_US;
}

#endif
