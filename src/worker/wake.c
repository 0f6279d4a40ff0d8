/*
 * wake.c
 *	  Waking workers at commit, and moving them out of the way of commands that
 *	  need a database to themselves.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "common/hooks.h"
#include "worker/pause.h"
#include "worker/shared.h"
#include "worker/wake.h"

#define EVICTION_STEP_MS 5
#define EVICTION_STEPS 1000

static ProcessUtility_hook_type next_utility_hook;

/* For the end of this transaction. */
static int services_to_wake;
static Oid changed_database;

void
cdc_wake_at_commit(CdcService service)
{
	services_to_wake |= 1 << service;
}

void
cdc_wake_all_at_commit(void)
{
	services_to_wake = CDC_ALL_SERVICES;
}

/* A worker looks for more work anyway. */
static void
wake_applier(void)
{
	if (cdc_my_slot == NULL || cdc_my_slot->service != CDC_SERVICE_APPLY)
		cdc_wake_at_commit(CDC_SERVICE_APPLY);
}

/*
 * Runs when a transaction has ended and released its locks, which a worker woken
 * by the commit callback could still find taken.
 */
static void
on_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (phase != RESOURCE_RELEASE_AFTER_LOCKS || !is_top_level ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;
	if (is_commit && services_to_wake != 0)
		cdc_wake_now(MyDatabaseId, services_to_wake);
	if (is_commit && OidIsValid(changed_database))
		cdc_wake_now(changed_database, CDC_DATABASE_CHANGED);
	services_to_wake = 0;
	changed_database = InvalidOid;
}

static void
note_changed_database(const char *name)
{
	Oid database = get_database_oid(name, true);

	if (OidIsValid(changed_database) && changed_database != database)
		cdc_wake_now(changed_database, CDC_DATABASE_CHANGED);
	changed_database = database;
}

/* False if there was no process left to stop. */
static bool
stop_workers(Oid database, bool signal)
{
	bool found = false;

	cdc_shared_lock();
	cdc_foreach_slot(slot)
	{
		if (slot->database != database || slot->pid == 0)
			continue;
		found = true;
		if (signal)
			(void) kill(slot->pid, SIGTERM);
		slot->claim.target = InvalidOid; /* its task has not failed */
	}
	cdc_shared_unlock();
	return found;
}

/*
 * Takes the lock that the command is about to, which keeps new workers out, and
 * stops the others.  If the command then fails, they start again.
 */
static void
evict_workers(const char *name, LOCKMODE mode)
{
	Oid database = name ? get_database_oid(name, true) : InvalidOid;

	if (!OidIsValid(database) || !cdc_owns_database(database) || XactReadOnly ||
		RecoveryInProgress() || (database == MyDatabaseId && mode == AccessExclusiveLock))
		return;
	LockSharedObject(DatabaseRelationId, database, 0, mode);
	for (int i = 0; i < EVICTION_STEPS && stop_workers(database, i == 0); i++)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, EVICTION_STEP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static const char *
option_value(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, name) == 0 && option->arg != NULL)
			return defGetString(option);
	}
	return NULL;
}

static void
before_command(Node *command)
{
	if (IsA(command, DropdbStmt))
		evict_workers(((DropdbStmt *) command)->dbname, AccessExclusiveLock);
	else if (IsA(command, CreatedbStmt))
		evict_workers(option_value(((CreatedbStmt *) command)->options, "template"), ShareLock);
	else if (IsA(command, RenameStmt) && ((RenameStmt *) command)->renameType == OBJECT_DATABASE)
		evict_workers(((RenameStmt *) command)->subname, AccessExclusiveLock);
	else if (IsA(command, AlterDatabaseStmt) &&
			 option_value(((AlterDatabaseStmt *) command)->options, "tablespace") != NULL)
		evict_workers(((AlterDatabaseStmt *) command)->dbname, AccessExclusiveLock);
}

static void
after_command(Node *command)
{
	if (IsA(command, CreatedbStmt))
		note_changed_database(((CreatedbStmt *) command)->dbname);
	else if (IsA(command, AlterDatabaseStmt))
		note_changed_database(((AlterDatabaseStmt *) command)->dbname);
	else if (IsA(command, AlterDatabaseSetStmt))
		note_changed_database(((AlterDatabaseSetStmt *) command)->dbname);
	else if (IsA(command, CreateExtensionStmt) ||
			 (IsA(command, DropStmt) && ((DropStmt *) command)->removeType == OBJECT_EXTENSION))
		cdc_wake_all_at_commit();

	/* The session that prepared it knew whom to wake; this one does not. */
	else if (IsA(command, TransactionStmt) &&
			 ((TransactionStmt *) command)->kind == TRANS_STMT_COMMIT_PREPARED &&
			 OidIsValid(get_extension_oid("cdc_apply", true)))
		cdc_wake_all_at_commit();
}

static void
on_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
		   DestReceiver *dest, QueryCompletion *completion)
{
	Node *command = statement->utilityStmt;

	before_command(command);
	(next_utility_hook ? next_utility_hook : standard_ProcessUtility)(
		statement, text, read_only_tree, context, params, environment, dest, completion);
	after_command(command);
}

void
cdc_wake_init(void)
{
	cdc_work_hook = wake_applier;
	RegisterResourceReleaseCallback(on_release, NULL);
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
}
