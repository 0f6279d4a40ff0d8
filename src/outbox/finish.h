/*
 * finish.h
 *	  How an attempt ends.
 */
#ifndef CDC_OUTBOX_FINISH_H
#define CDC_OUTBOX_FINISH_H

#include "outbox/handler.h"
#include "outbox/queue.h"

/* The longest wait before a retry that a receiver or a backoff can ask for. */
#define CDC_MAX_DELAY (30 * USECS_PER_DAY)

typedef struct CdcOutcome
{
	const char *error; /* NULL for success */
	bool permanent;
	int64 retry_after; /* microseconds; at least this long */
} CdcOutcome;

extern bool cdc_command_hold(CdcQueue *queue, int64 id, const pg_uuid_t *token, CdcCommand *row);

/* For these the caller has locked the row. */
extern void cdc_command_complete(CdcQueue *queue, const CdcHandler *handler, CdcCommand *command,
								 Datum result, bool check_deferred);
extern void cdc_command_fail(CdcQueue *queue, const CdcHandler *handler, CdcCommand *command,
							 CdcOutcome outcome);

#endif
