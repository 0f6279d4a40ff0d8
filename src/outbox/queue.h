/*
 * queue.h
 *	  The table of unfinished commands.
 *
 *	   send -> blocked -> ready <-> leased -> (deleted)
 *	                        ^---- dead <-'
 *
 * Only ready and leased commands, and handovers (order.h), have a due time and
 * so stand in the index that claims read.  Blocked and dead ones cost a claim
 * nothing.
 *
 * Lock order: handler, row, then the brief locks of dedupe value, key and clock.
 * A brief lock is a heavyweight one held for a few index operations, never while
 * waiting for a transaction; a transaction may thus touch any number of keys.
 */
#ifndef CDC_OUTBOX_QUEUE_H
#define CDC_OUTBOX_QUEUE_H

#include "access/genam.h"
#include "datatype/timestamp.h"
#include "executor/tuptable.h"
#include "storage/lock.h"
#include "utils/uuid.h"

#include "common/bytes.h"

#define CDC_MAX_KEY_BYTES 1000
#define CDC_MAX_CONTEXT_BYTES (64 * 1024)
#define CDC_MAX_PAYLOAD_BYTES (16 * 1024 * 1024)
#define CDC_MAX_ERROR_BYTES 4000

/* cdc.commands says the same. */
#define CDC_LEASE_EXPIRED "the lease expired"

/* As stored. */
typedef enum CdcCommandState
{
	CDC_COMMAND_BLOCKED = 'b',
	CDC_COMMAND_READY = 'r',
	CDC_COMMAND_LEASED = 'l',
	CDC_COMMAND_DEAD = 'd',
	CDC_COMMAND_HANDOVER = 'h'
} CdcCommandState;

/* A Datum here is zero for null, and may be toasted. */
typedef struct CdcCommand
{
	ItemPointerData tid;
	bool own; /* this transaction wrote the row */
	int64 id;
	int32 handler;
	CdcCommandState state;
	int attempts;
	TimestampTz created_at;
	TimestampTz run_at;
	TimestampTz due; /* ready: when it may start; leased: when the lease ends */
	int64 handover_after;
	pg_uuid_t idempotency_id;
	pg_uuid_t token;
	Datum key;
	Datum last_error;
	Datum context;
	Datum payload;
} CdcCommand;

typedef enum CdcQueueIndex
{
	CDC_BY_ID,
	CDC_BY_DUE,
	CDC_BY_KEY,
	CDC_QUEUE_INDEXES
} CdcQueueIndex;

typedef struct CdcQueue
{
	Relation table;
	Relation indexes[CDC_QUEUE_INDEXES];
	TupleTableSlot *slot;
} CdcQueue;

typedef enum CdcBriefLock
{
	CDC_LOCK_DEDUPE = 1,
	CDC_LOCK_KEY,
	CDC_LOCK_CLOCK
} CdcBriefLock;

extern void cdc_queue_open(CdcQueue *queue);
extern void cdc_queue_close(CdcQueue *queue);
extern Relation cdc_queue_index(CdcQueue *queue, CdcQueueIndex which);
extern void cdc_queue_read(CdcQueue *queue, HeapTuple tuple, CdcCommand *row);
extern bool cdc_queue_find(CdcQueue *queue, int64 id, CdcCommand *row);
extern bool cdc_queue_lock(CdcQueue *queue, CdcCommand *row, bool wait);
extern void cdc_queue_insert(CdcQueue *queue, CdcCommand *row);
extern void cdc_queue_update(CdcQueue *queue, CdcCommand *row);
extern void cdc_queue_delete(CdcQueue *queue, CdcCommand *row);
extern bool cdc_queue_fence(CdcQueue *queue, int32 handler, TimestampTz *now);
extern bool cdc_queue_vacate(CdcQueue *queue, int32 handler);

extern LOCKTAG cdc_brief_lock(CdcQueue *queue, CdcBriefLock kind, int32 handler, Datum value);
extern void cdc_brief_unlock(const LOCKTAG *lock);

extern pg_uuid_t cdc_random_uuid(void);

#endif
