/*
 * driver.c
 *	  Claiming, running and ending the attempts that this process makes itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "common/guard.h"
#include "common/interval.h"
#include "outbox/driver.h"
#include "outbox/function.h"
#include "outbox/rights.h"

/* A function can trap a cancel, so it is sent again. */
#define CANCEL_AGAIN_MS 100

typedef struct Run
{
	const CdcAttempt *attempt;
	const CdcHandler *handler;
	const char *function;
	Datum result;
} Run;

static volatile sig_atomic_t timed_out;

/* Why its commands must wait rather than use up their attempts, or NULL. */
const char *
cdc_handler_problem(const CdcHandler *handler)
{
	CdcHandlerSettings settings;

	if (!cdc_handler_settings(handler, &settings))
		return "its secrets were not restored";
	if ((handler->kind == CDC_HANDLER_SQL || handler->on_result != NULL) &&
		!OidIsValid(cdc_handler_owner(handler)))
		return "its owner no longer exists";
	return NULL;
}

void
cdc_driver_claim(CdcDriver *driver, CdcClaim *claim)
{
	if (!cdc_handler_allows(claim->handler->id, CDC_MAY_CLAIM))
		return;
	claim->horizon = driver->horizon;
	claim->held_back = driver->held_back;
	claim->look_ahead = true;

	PushActiveSnapshot(GetTransactionSnapshot());
	cdc_claim_commands(claim);
	PopActiveSnapshot();
	driver->started += claim->claimed;
	driver->next_due = Min(driver->next_due, claim->next_due);

	/* Under synchronous_commit = off, a crash could undo a command that has gone out. */
	if (claim->claimed > 0)
		ForceSyncCommit();
}

/* Records an outcome that calls for no function. */
void
cdc_attempt_end(const CdcAttempt *attempt, const CdcHandler *handler, CdcOutcome outcome)
{
	CdcCommand command;
	CdcQueue queue;

	cdc_queue_open(&queue);
	if (cdc_command_hold(&queue, attempt->id, &attempt->token, &command))
	{
		if (outcome.error != NULL)
			cdc_command_fail(&queue, handler, &command, outcome);
		else
			cdc_command_complete(&queue, handler, &command, (Datum) 0, true);
	}
	cdc_queue_close(&queue);
}

/* The row stays locked throughout, so nobody else can start it, lease or no lease. */
static void
run_and_complete(Run *run)
{
	const CdcAttempt *attempt = run->attempt;
	CdcCommand command;
	CdcQueue queue;
	bool held;

	cdc_queue_open(&queue);
	held = cdc_command_hold(&queue, attempt->id, &attempt->token, &command);
	if (held && run->function != NULL)
	{
		run->result =
			cdc_function_call(run->handler, run->function, &command, command.payload, true);
		held = cdc_command_hold(&queue, attempt->id, &attempt->token, &command);
	}
	if (held)
		cdc_command_complete(&queue, run->handler, &command, run->result, true);
	cdc_queue_close(&queue);
}

static void
cancel_function(void)
{
	timed_out = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static bool
run_within_lease(void *arg)
{
	static TimeoutId timer = MAX_TIMEOUTS;
	Run *run = arg;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, cancel_function);
	timed_out = false;
	enable_timeout_every(timer, GetCurrentTimestamp() + cdc_interval_length(&run->handler->lease),
						 CANCEL_AGAIN_MS);
	PG_TRY();
	{
		run_and_complete(run);
	}
	PG_FINALLY();
	{
		disable_timeout(timer, false);
		if (timed_out)
			QueryCancelPending = false;
	}
	PG_END_TRY();
	return true;
}

/*
 * Calls the function, if any, and completes the command with its result, or else
 * with the one given.  An error in that or in on_result fails the attempt.
 */
void
cdc_attempt_run(const CdcDriver *driver, const CdcAttempt *attempt, const CdcHandler *handler,
				const char *function, Datum result)
{
	Run run = {attempt, handler, function, result};
	CdcOutcome outcome = {0};
	ErrorData *error;

	if (cdc_guard_all(run_within_lease, &run, &error))
		return;
	if (error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		outcome.error = cdc_error_text(error);
	else if (timed_out)
		outcome.error = "the function ran for longer than the lease, and was cancelled";
	else if (driver->obeys_cancel)
		ReThrowError(error);
	else
		outcome.error = "the function was cancelled";
	cdc_attempt_end(attempt, handler, outcome);
}
