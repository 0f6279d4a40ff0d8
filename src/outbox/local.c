/*
 * local.c
 *	  The loop for SQL handlers, as network.c is for the others.
 */
#include "postgres.h"

#include "outbox/driver.h"

static void
note_attempt(const CdcCommand *command, void *attempt)
{
	*(CdcAttempt *) attempt = (CdcAttempt){command->id, command->handler, command->token};
}

/*
 * Handlers take turns.  One command is claimed at a time, so that one which kills
 * the process uses up no attempts but its own.
 */
static bool
claim_next(CdcDriver *driver, CdcAttempt *attempt)
{
	List *handlers = cdc_handlers();
	int count = list_length(handlers);
	int first = 0;

	while (first < count && ((CdcHandler *) list_nth(handlers, first))->id <= attempt->handler)
		first++;
	driver->next_due = DT_NOEND;
	for (int i = 0; i < count; i++)
	{
		CdcClaim claim = {.handler = list_nth(handlers, (first + i) % count),
						  .wanted = 1,
						  .callback = note_attempt,
						  .arg = attempt};

		if (claim.handler->kind == CDC_HANDLER_SQL)
			cdc_driver_claim(driver, &claim);
		if (claim.claimed > 0)
			return true;
	}
	return false;
}

/* Each transaction runs one command and claims the next. */
void
cdc_run_functions(CdcDriver *driver)
{
	CdcAttempt attempt = {0};
	bool claimed = false;

	do
	{
		bool proceed = driver->proceed();
		CdcHandler *handler;

		driver->begin("running commands");
		if (claimed && (handler = cdc_handler_by_id(attempt.handler)) != NULL &&
			handler->kind == CDC_HANDLER_SQL)
			cdc_attempt_run(driver, &attempt, handler, handler->shown.destination, (Datum) 0);
		driver->next_due = DT_NOBEGIN;
		claimed = proceed && claim_next(driver, &attempt);
		driver->commit();
	} while (claimed);
}
