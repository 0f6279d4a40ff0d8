/*
 * ddl.c
 *	  Event triggers that keep registrations in step with ALTER and DROP TABLE.
 *
 * A command's AccessExclusiveLock already keeps appliers out, and waiting for the
 * applier lock after any other could deadlock.  Other changes of a table need no help:
 * it is described afresh for each call.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "citus/colocate.h"
#include "citus/convert.h"
#include "common/sql.h"
#include "engine/session.h"
#include "history/history.h"
#include "store/holds.h"
#include "store/orphan.h"
#include "store/waits.h"

PG_FUNCTION_INFO_V1(cdc_on_drop);
PG_FUNCTION_INFO_V1(cdc_on_alter);

#define IS_RELATION "classid OPERATOR(pg_catalog.=) 'pg_catalog.pg_class'::pg_catalog.regclass"

static void
forget_dropped_target(TupleTableSlot *row, void *arg)
{
	Oid relid = DatumGetObjectId(row->tts_values[0]);
	char *name = TextDatumGetCString(row->tts_values[1]);
	CdcRegistration *reg = cdc_registration_load(relid);

	cdc_waits_clear(relid);
	if (reg == NULL)
		cdc_orphan_events(relid, name, GetUserId());
	else
		cdc_forget_target(reg, name,
						  has_privs_of_role(GetUserId(), reg->owner) ? reg->owner : InvalidOid);
}

static void
forget_dropped_history(TupleTableSlot *row, void *arg)
{
	Oid target = cdc_history_target(DatumGetObjectId(row->tts_values[0]));
	CdcRegistration *reg;

	if (!OidIsValid(target) || !cdc_lock_target(target, true) ||
		(reg = cdc_registration_load(target)) == NULL)
		return;
	cdc_history_stop(reg);
	cdc_registration_save(reg);
	ereport(WARNING,
			(errmsg("target \"%s\" no longer keeps a history", get_rel_name(target))));
}

static EventTriggerData *
trigger_data(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");
	return (EventTriggerData *) fcinfo->context;
}

Datum
cdc_on_drop(PG_FUNCTION_ARGS)
{
	const char *tables = "SELECT objid, object_identity FROM pg_catalog.pg_event_trigger_dropped_objects() "
						 "WHERE object_type OPERATOR(pg_catalog.=) 'table' AND NOT is_temporary";

	(void) trigger_data(fcinfo);
	cdc_citus_on_drop();
	cdc_sql_run(tables, NULL, forget_dropped_target, NULL);
	cdc_sql_run(tables, NULL, forget_dropped_history, NULL);
	PG_RETURN_NULL();
}

static void
rename_in(List *names, const char *old_name, const char *new_name)
{
	int position = cdc_name_position(names, old_name);

	if (position >= 0)
		lfirst(list_nth_cell(names, position)) = pstrdup(new_name);
}

static void
rename_option(char **option, const RenameStmt *rename)
{
	if (*option != NULL && strcmp(*option, rename->subname) == 0)
		*option = rename->newname;
}

/* The column keeps its number, and with it the versions of its values. */
static void
rename_column(CdcRegistration *reg, const RenameStmt *rename)
{
	List *lists[] = {reg->columns, reg->key, reg->history_ignore, reg->sum_columns,
					 reg->inferred_columns};

	/* A new column that takes a dropped one's name, as in a change of type, takes its number. */
	if (cdc_name_position(reg->columns, rename->subname) < 0)
		return;
	rename_in(reg->columns, rename->newname, "");
	for (int i = 0; i < (int) lengthof(lists); i++)
		rename_in(lists[i], rename->subname, rename->newname);
	rename_option(&reg->version_column, rename);
	rename_option(&reg->soft_delete, rename);
	reg->changed = true;
	if (OidIsValid(reg->history))
		cdc_history_rename_column(reg->history, rename->subname, rename->newname);
}

/* A partition can be altered while its parent is, as in pg_restore -j. */
static bool
try_to_exclude_others(Oid relid)
{
	LOCKTAG lock;

	SET_LOCKTAG_RELATION(lock, MyDatabaseId, relid);
	return LockHeldByMe(&lock, AccessExclusiveLock, false) ||
		   (cdc_lock_target(relid, false) && ConditionalLockRelationOid(relid, AccessShareLock));
}

static void
follow_altered_table(Oid altered, void *statement)
{
	ListCell *cell;

	if (IsA(statement, RenameStmt))
		cdc_citus_on_rename(altered, statement);
	foreach(cell, list_concat(find_all_inheritors(altered, NoLock, NULL),
							  get_rel_relispartition(altered) ? get_partition_ancestors(altered) :
																NIL))
	{
		Oid relid = lfirst_oid(cell);
		CdcRegistration *reg;

		/* A busy target is being altered by the engine itself. */
		if (cdc_is_busy(relid) || !cdc_is_registered(relid) || !try_to_exclude_others(relid) ||
			(reg = cdc_registration_load(relid)) == NULL)
			continue;
		if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_COLUMN)
			rename_column(reg, statement);
		if (OidIsValid(reg->history))
			cdc_history_follow_command(reg);
		cdc_citus_follow_owner(reg);
		cdc_holds_wake_all(relid);
		cdc_registration_save(reg);
	}
}

static void
add_relation(TupleTableSlot *row, void *relations)
{
	List **list = relations;

	*list = list_append_unique_oid(*list, DatumGetObjectId(row->tts_values[0]));
}

/* A list grows in its own memory context, so it starts with a stand-in. */
static List *
altered_relations(void)
{
	List *relations = list_make1_oid(InvalidOid);

	cdc_sql_run("SELECT objid FROM pg_catalog.pg_event_trigger_ddl_commands() WHERE " IS_RELATION,
				NULL, add_relation, &relations);
	return list_delete_first(relations);
}

Datum
cdc_on_alter(PG_FUNCTION_ARGS)
{
	Node *statement = trigger_data(fcinfo)->parsetree;
	ListCell *cell;

	cdc_citus_catch_up();

	/* Of new tables, only a partition can be what a held event lacked. */
	if (IsA(statement, CreateStmt) && ((CreateStmt *) statement)->partbound == NULL)
		PG_RETURN_NULL();
	foreach(cell, altered_relations())
		follow_altered_table(lfirst_oid(cell), statement);
	PG_RETURN_NULL();
}
