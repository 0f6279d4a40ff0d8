/*
 * claim.h
 *	  Leasing the commands that are due.
 */
#ifndef CDC_OUTBOX_CLAIM_H
#define CDC_OUTBOX_CLAIM_H

#include "outbox/handler.h"
#include "outbox/queue.h"

/* Called in memory that is reset after each command. */
typedef void (*CdcClaimCallback)(const CdcCommand *command, void *arg);

/* What keeps a round of dispatch from going on for ever.  Zero for no limit. */
typedef struct CdcHorizon
{
	TimestampTz sent_by;
	TimestampTz retries_due_by;
} CdcHorizon;

typedef struct CdcClaim
{
	const CdcHandler *handler;
	int wanted;
	CdcHorizon horizon;
	bool (*held_back)(const CdcHandler *handler); /* asked once there is something to claim */
	bool (*still_running)(int64 id);			  /* here, although its lease has ended */
	CdcClaimCallback callback;
	void *arg;
	bool look_ahead;

	/* Results. */
	int claimed;
	TimestampTz next_due; /* with look_ahead, unless all that were wanted were claimed */
} CdcClaim;

extern void cdc_claim_commands(CdcClaim *claim);

#endif
