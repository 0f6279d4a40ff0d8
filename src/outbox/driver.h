/*
 * driver.h
 *	  What the worker and CALL cdc.dispatch() share, and where they differ.
 *
 * Either runs commands through two loops, one for functions and one for the
 * network.  Each commits its claims before it starts on them.
 */
#ifndef CDC_OUTBOX_DRIVER_H
#define CDC_OUTBOX_DRIVER_H

#include "outbox/claim.h"
#include "outbox/finish.h"

typedef struct CdcDriver
{
	void (*begin)(const char *activity); /* a transaction, with a snapshot */
	void (*commit)(void);
	bool (*proceed)(void); /* resets the latch; false: start nothing new */
	bool (*held_back)(const CdcHandler *handler);
	bool obeys_cancel; /* else a cancel fails only the attempt */
	CdcHorizon horizon;

	/* Left by a loop, which returns when it has nothing more to do at present. */
	int64 started;
	TimestampTz next_due;
} CdcDriver;

/* A command that this process has claimed. */
typedef struct CdcAttempt
{
	int64 id;
	int32 handler;
	pg_uuid_t token;
} CdcAttempt;

/* local.c */
extern void cdc_run_functions(CdcDriver *driver);

/* network.c */
extern void cdc_run_network(CdcDriver *driver);
extern void cdc_network_close(void);

/* driver.c */
extern void cdc_driver_claim(CdcDriver *driver, CdcClaim *claim);
extern const char *cdc_handler_problem(const CdcHandler *handler);
extern void cdc_attempt_run(const CdcDriver *driver, const CdcAttempt *attempt,
							const CdcHandler *handler, const char *function, Datum result);
extern void cdc_attempt_end(const CdcAttempt *attempt, const CdcHandler *handler,
							CdcOutcome outcome);

#endif
