/*
 * deferred.c
 *	  SET CONSTRAINTS, on our targets' constraints only.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"

#include "common/guard.h"
#include "engine/deferred.h"

static void
set_constraints(List *constraints, bool deferred)
{
	ConstraintsSetStmt statement = {
		.type = T_ConstraintsSetStmt, .constraints = constraints, .deferred = deferred};

	if (constraints != NIL)
		AfterTriggerSetState(&statement);
}

static bool
check_now(void *constraints)
{
	set_constraints(constraints, false);
	set_constraints(constraints, true);
	return true;
}

/* Once per round, before any step. */
void
cdc_deferred_prepare(CdcSession *session)
{
	ErrorData *error;
	ListCell *cell;

	session->deferred = NIL;
	session->switches_role = InSecurityRestrictedOperation();
	foreach(cell, session->runs)
	{
		CdcRun *run = lfirst(cell);

		if (run->round == NULL)
			continue;
		session->deferred = list_concat(session->deferred, run->links->deferred);
		session->switches_role |= run->target->rel->rd_rel->relowner != GetUserId();
	}

	/* The caller's own violations, which it may yet mend, are not our events' fault. */
	if (session->deferred != NIL &&
		!cdc_guard(check_now, session->deferred, session->switches_role ? NULL : &error))
		session->deferred = NIL;
}

void
cdc_deferred_begin_range(const CdcSession *session)
{
	if (session->switches_role)
		set_constraints(session->deferred, false);
}

void
cdc_deferred_end_range(const CdcSession *session)
{
	(void) check_now(session->deferred);
}
