/*
 * verify.c
 *	  cdc.verify(): one snapshot here and one at the source, of the same moment.
 *
 * The stream goes on as soon as both are taken.
 */
#include "postgres.h"

#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "common/arguments.h"
#include "common/guard.h"
#include "pgsource/barrier.h"
#include "pgsource/changes.h"
#include "pgsource/compare.h"
#include "pgsource/rendezvous.h"
#include "pgsource/verify.h"
#include "reconcile/backlog.h"
#include "reconcile/record.h"
#include "subscription/commands.h"
#include "worker/task.h"

PG_FUNCTION_INFO_V1(cdc_verify);

/* A copy that gets in the way is soon over. */
#define MAX_TRIES 10

typedef struct Verification
{
	ReturnSetInfo *result; /* NULL in a helper */
	bool repair;
	CdcPgSource *source;
	CdcSourceSnapshot theirs;
	Snapshot ours;
	bool is_done;
	ErrorData *error;

	/* The table in hand. */
	const CdcSubscription *sub;
	CdcMember *member;
	CdcDefinition *table;
	CdcReporter *reporter;
	CdcCursor *held_keys;
	CdcTally tally;
} Verification;

static CdcScheduleName
findings_name(const Verification *verification)
{
	return (CdcScheduleName){verification->member->target, cdc_findings_source(verification->sub)};
}

static void
report_finding(CdcFinding *finding, void *arg)
{
	Verification *verification = arg;
	Datum values[1 + CDC_FINDING_NATTS] = {ObjectIdGetDatum(verification->member->target)};
	bool nulls[1 + CDC_FINDING_NATTS] = {0};
	StringInfoData key = cdc_small_buffer();

	finding->repaired = verification->held_keys != NULL &&
						!cdc_cursor_seek(verification->held_keys, finding->key);
	if (verification->result != NULL)
	{
		cdc_report_finding(verification->reporter, finding, values + 1, nulls + 1);
		tuplestore_putvalues(verification->result->setResult, verification->result->setDesc, values,
							 nulls);
		return;
	}

	/* Equal rows of a keyless table are findings of their own. */
	cdc_put_uint64(&key, verification->tally.found);
	finding->key = cdc_buffer_bytes(&key);
	cdc_record_finding(findings_name(verification), verification->reporter, finding,
					   &verification->tally);
}

static bool
verify_table(void *arg)
{
	Verification *verification = arg;
	CdcSpool *erased = cdc_spool_create();
	CdcDifferences differences;

	cdc_check_unaltered(verification->theirs.connection, verification->table);
	differences = cdc_compare_member(verification->sub, verification->member->target,
									 verification->table, &verification->theirs,
									 verification->ours);
	verification->held_keys = NULL;
	if (verification->repair && cdc_spool_count(differences.findings) > 0)
	{
		/* The stream locks targets in another order. */
		(void) cdc_subscription_lock(CDC_LOCK_ROWS, verification->sub->id, true);
		if (cdc_make_equal(verification->sub, &differences, &verification->theirs,
						   verification->ours, erased) == NULL ||
			differences.pairing->nkeys > 0)
			verification->held_keys = cdc_held_keys(differences.pairing, NULL, NULL);
	}
	verification->reporter = cdc_reporter_create(differences.pairing);
	verification->tally = (CdcTally){0};
	cdc_findings_visit(differences.findings, report_finding, verification);
	cdc_spool_free(differences.findings);
	if (verification->held_keys != NULL)
		cdc_cursor_free(verification->held_keys);
	verification->held_keys = NULL;
	cdc_findings_visit(erased, report_finding, verification);
	cdc_spool_free(erased);
	return true;
}

/* Until the transaction ends.  The subscription may have been changed or ended while we waited. */
static void
lock_findings(const CdcRunner *runner)
{
	const CdcSubscription *sub;

	(void) cdc_subscription_lock(CDC_LOCK_FINDINGS, runner->id, true);
	sub = cdc_subscription_read(runner->id);
	if (sub == NULL || sub->generation != runner->sub->generation)
		cdc_runner_restart();
}

static void
record_outcome(const Verification *verification, const ErrorData *error)
{
	CdcScheduleName name = findings_name(verification);
	CdcTask *stored = cdc_task_read("reconcile", name.target, name.source);
	CdcTask task = stored ? *stored : (CdcTask){"reconcile", name.target, name.source};

	task.next_run_at = DT_NOEND;
	task.failures = error ? task.failures + 1 : 0;
	task.error = error ? cdc_error_text(error) : NULL;
	task.error_at = error ? GetCurrentTimestamp() : 0;
	if (error == NULL)
	{
		cdc_record_publish(name);
		task.last_run_at = GetCurrentTimestamp();
		task.last_result = cdc_summarize_tally(&verification->tally, "\"strategy\": \"checksums\"");
	}
	cdc_task_save(&task);
}

/* NULL if it can be compared.  If its columns differ, the subscription has yet to hear of that. */
static const char *
obstacle_to(Verification *verification, const List *definitions)
{
	const CdcMember *member = verification->member;
	CdcDefinition *now = cdc_find_definition(definitions, member->source_id);
	CdcDefinition *known = cdc_unpack_definition(member->definition);
	const char *doubt;
	ListCell *cell;

	if (member->state != CDC_MEMBER_STREAMING)
		return member->state > CDC_MEMBER_STREAMING ? member->detail : "It has yet to be copied.";
	if (now == NULL)
		return "The source has just dropped it.";
	if ((doubt = cdc_doubt_about(cdc_control(verification->source), known, now)) != NULL)
		return psprintf("%s It is about to be copied again.", doubt);
	foreach(cell, now->columns)
	{
		const CdcSourceColumn *column = lfirst(cell);
		const CdcSourceColumn *old = cdc_column_numbered(known, column->attnum);

		if (old == NULL || strcmp(old->name, column->name) != 0 || old->typmod != column->typmod ||
			list_length(now->columns) != list_length(known->columns))
			return "Its columns have just changed at the source.";
	}
	now->dropped = known->dropped;
	verification->table = now;
	return NULL;
}

/* Returns the members, or NIL with no snapshot if the stream has gone past. */
static List *
take_our_snapshot(CdcRunner *runner, Verification *verification)
{
	List *members;
	ListCell *cell;

	if (verification->result == NULL)
		lock_findings(runner);

	/* Rewriting a table would empty it for the snapshot. */
	foreach(cell, cdc_members(runner->id))
	{
		if (((CdcMember *) lfirst(cell))->state == CDC_MEMBER_STREAMING)
			LockRelationOid(((CdcMember *) lfirst(cell))->target, AccessShareLock);
	}
	members = cdc_members(runner->id);
	verification->ours = RegisterSnapshot(GetLatestSnapshot());
	verification->sub = cdc_subscription_read(runner->id);
	verification->is_done = verification->sub != NULL &&
							verification->sub->position == verification->theirs.position;
	cdc_barrier_remove(runner->id);
	return verification->is_done ? members : NIL;
}

static void
verify_member(Verification *verification, const List *definitions)
{
	const char *obstacle = obstacle_to(verification, definitions);
	ErrorData *error;

	if (obstacle == NULL && !cdc_guard_all(verify_table, verification, &error))
	{
		if (error->sqlerrcode != ERRCODE_T_R_SERIALIZATION_FAILURE ||
			PQtransactionStatus(verification->theirs.connection->conn) != PQTRANS_INTRANS)
			ReThrowError(error);
		obstacle = "It was altered just as it was to be read.";
	}
	if (obstacle == NULL && verification->result == NULL)
		record_outcome(verification, NULL);
	else if (obstacle != NULL && verification->result != NULL)
		ereport(WARNING,
				(errmsg("table %s.%s was not compared", verification->member->source_schema,
						verification->member->source_name),
				 errdetail_internal("%s", obstacle)));
}

static void
verify_members(CdcRunner *runner, void *arg)
{
	Verification *verification = arg;
	List *members = take_our_snapshot(runner, verification);
	CdcPgSource *source = verification->source;
	List *definitions = cdc_read_definitions(verification->theirs.connection, source->publication,
											 source->owns_publication, 0);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cdc verify", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, members)
	{
		verification->member = lfirst(cell);
		verify_member(verification, definitions);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	UnregisterSnapshot(verification->ours);
}

static void
describe_source(CdcRunner *runner, void *verification)
{
	((Verification *) verification)->source = cdc_source_of(runner->sub);
}

static void
verify_all(CdcRunner *runner, void *arg)
{
	Verification *verification = arg;

	(void) cdc_runner_transaction(runner, CDC_NO_LOCK, describe_source, verification);
	for (int tries = 0; !verification->is_done; tries++)
	{
		if (tries == MAX_TRIES)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg("the subscription keeps copying tables"),
					 errhint("Try again after cdc.sync().")));
		verification->theirs = cdc_meet_source(runner, verification->source);
		(void) cdc_runner_transaction(runner, CDC_NO_LOCK, verify_members, verification);
		cdc_disconnect(verification->theirs.connection);
	}
}

static void
record_failure(CdcRunner *runner, void *arg)
{
	Verification *verification = arg;
	ListCell *cell;

	lock_findings(runner);
	verification->sub = runner->sub;
	foreach(cell, cdc_members(runner->id))
	{
		verification->member = lfirst(cell);
		if (verification->member->state == CDC_MEMBER_STREAMING)
			record_outcome(verification, verification->error);
	}
}

void
cdc_verify_as_helper(CdcRunner *runner)
{
	Verification verification = {0};

	if (cdc_runner_try(runner, verify_all, &verification, &verification.error) ||
		verification.error->sqlerrcode == CDC_ERRCODE_RESTART)
		return;
	cdc_barrier_remove(runner->id);
	(void) cdc_runner_transaction(runner, CDC_NO_LOCK, record_failure, &verification);
}

static void
check_verifiable(const CdcSubscription *sub)
{
	bool has_copy = false;
	List *members = cdc_members(sub->id);
	ListCell *cell;

	if (strcmp(sub->kind, "postgresql") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("subscription \"%s\" has no source database to compare with", sub->name),
				 errhint("Use cdc.reconcile() with a foreign table.")));
	cdc_check_not_read_only();
	cdc_check_not_copy(sub);
	if (sub->stopped)
		cdc_check_running(sub);
	foreach(cell, members)
		has_copy |= ((CdcMember *) lfirst(cell))->definition != NULL ||
					((CdcMember *) lfirst(cell))->state == CDC_MEMBER_LEFT_OUT;
	if (sub->position == InvalidXLogRecPtr || (!has_copy && members != NIL))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("subscription \"%s\" has not copied its tables yet", sub->name),
				 errhint("CALL cdc.sync() first.")));
}

Datum
cdc_verify(PG_FUNCTION_ARGS)
{
	CdcSubscription *sub = cdc_subscription_of_caller(cdc_text_argument(fcinfo, 0));
	Verification verification = {(ReturnSetInfo *) fcinfo->resultinfo,
								 cdc_flag_argument(fcinfo, 1)};
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "cdc verification", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	CdcRunner *runner;

	check_verifiable(sub);
	InitMaterializedSRF(fcinfo, 0);
	old = MemoryContextSwitchTo(context);
	runner = cdc_runner_create(sub, CDC_RUN_FUNCTION);
	PG_TRY();
	{
		verify_all(runner, &verification);
	}
	PG_FINALLY();
	{
		cdc_barrier_remove(sub->id);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
	return (Datum) 0;
}
