/*
 * ddl.c
 *	  Event triggers that keep registrations in step with DDL.
 *
 * A command's AccessExclusiveLock already keeps appliers out, and waiting for the
 * applier lock after any other could deadlock.  Most changes of a table need no help:
 * it is described afresh for each call.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "admin/ddl.h"
#include "catalog/access.h"
#include "catalog/former_columns.h"
#include "catalog/partitions.h"
#include "catalog/truncate.h"
#include "citus/colocate.h"
#include "citus/convert.h"
#include "common/execute.h"
#include "engine/call.h"
#include "history/history.h"
#include "state/states.h"
#include "store/holds.h"
#include "store/orphan.h"
#include "store/waits.h"

PG_FUNCTION_INFO_V1(cdc_before_alter);
PG_FUNCTION_INFO_V1(cdc_on_alter);
PG_FUNCTION_INFO_V1(cdc_on_drop);

#define DROPPED_OBJECTS(columns, condition) \
	"SELECT " columns " FROM pg_catalog.pg_event_trigger_dropped_objects() " \
	"WHERE NOT is_temporary AND object_type OPERATOR(pg_catalog.=) " condition

/* Our own scripts alter the internal tables, which cannot be read until they are done. */
static bool
in_own_script(void)
{
	return creating_extension && CurrentExtensionObject == get_extension_oid("cdc_apply", true);
}

/*
 * While the library and the extension are of different versions, a command can be neither
 * followed nor checked.  This refuses those that need it, by columns that every version has.
 */
static void
check_not_in_use(Oid relid)
{
	Oid registry = get_relname_relid("registry", get_namespace_oid(CDC_SCHEMA, false));
	CdcScope scope;

	cdc_scope_begin(&scope);
	cdc_scope_become_owner(&scope, registry);
	cdc_scope_set(&scope, "search_path", "pg_catalog, pg_temp");
	if (cdc_finds_rows("SELECT FROM (SELECT unnest(ARRAY[target, history, state_table]) FROM cdc.registry "
					   "UNION ALL SELECT target FROM cdc.log WHERE pending "
					   "UNION ALL SELECT target FROM cdc.held_messages "
					   "UNION ALL SELECT target FROM cdc.pauses "
					   "UNION ALL SELECT target FROM cdc.tasks) AS used (relation) "
					   "WHERE relation = %u::oid LIMIT 1",
					   relid))
		cdc_check_layout();
	cdc_scope_end(&scope);
}

static void
add_relation(TupleTableSlot *row, void *relations)
{
	List **list = relations;

	*list = list_append_unique_oid(*list, DatumGetObjectId(row->tts_values[0]));
}

/* A list grows in its own memory context, so it starts with a stand-in. */
static List *
select_relations(const char *query)
{
	List *relations = list_make1_oid(InvalidOid);

	cdc_sql_run(query, NULL, add_relation, &relations);
	return list_delete_first(relations);
}

static void
forget_dropped_target(TupleTableSlot *row, void *arg)
{
	Oid relid = DatumGetObjectId(row->tts_values[0]);
	char *name = TextDatumGetCString(row->tts_values[1]);
	CdcRegistration *reg = cdc_registration_load(relid);

	cdc_waits_clear(relid);
	cdc_former_columns_clear(relid);
	if (reg == NULL)
	{
		cdc_orphan_events(relid, name, GetUserId());
		return;
	}
	cdc_unmark_detached(reg, InvalidOid);
	cdc_forget_target(reg, name,
					  has_privs_of_role(GetUserId(), reg->owner) ? reg->owner : InvalidOid);
}

static void
follow_dropped_column(TupleTableSlot *row, void *arg)
{
	Oid relid = DatumGetObjectId(row->tts_values[0]);

	if (cdc_relation_exists(relid))
		cdc_follow_dropped_column(relid, TextDatumGetCString(row->tts_values[1]));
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
	const char *tables = DROPPED_OBJECTS("objid, object_identity", "'table'");
	ListCell *cell;

	(void) trigger_data(fcinfo);
	if (in_own_script())
		PG_RETURN_NULL();
	if (!cdc_layout_matches())
	{
		foreach(cell, select_relations(DROPPED_OBJECTS("objid", "ANY ('{table, table column}')")))
			check_not_in_use(lfirst_oid(cell));
		PG_RETURN_NULL();
	}
	cdc_citus_on_drop();
	cdc_sql_run(tables, NULL, forget_dropped_target, NULL);
	cdc_sql_run(tables, NULL, forget_dropped_history, NULL);
	cdc_sql_run(DROPPED_OBJECTS("objid, address_names[3]", "'table column'"), NULL,
				follow_dropped_column, NULL);
	PG_RETURN_NULL();
}

/* The relations whose columns change with this one's: its heirs, and the tables of a type. */
static List *
relations_reached(Oid relid)
{
	List *reached = NIL;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return find_all_inheritors(relid, NoLock, NULL);
	foreach(cell, select_relations(psprintf("SELECT oid FROM pg_catalog.pg_class "
											"WHERE reloftype OPERATOR(pg_catalog.=) %u::pg_catalog.oid",
											get_rel_type_id(relid))))
		reached = list_concat_unique_oid(reached, relations_reached(lfirst_oid(cell)));
	return reached;
}

/* For a command that rewrites a column.  It will fail on a table that the user does not own. */
static void
check_rewritten_column(Oid altered, const AlterTableCmd *command)
{
	ListCell *cell;

	foreach(cell, relations_reached(altered))
	{
		Oid relid = lfirst_oid(cell);
		CdcRegistration *reg;

		if (cdc_is_busy(relid) || !cdc_is_registered(relid) || !cdc_has_right(relid, CDC_OWN))
			continue;
		LockRelationOid(relid, AccessExclusiveLock);
		if ((reg = cdc_registration_load(relid)) == NULL)
			continue;
		if (command->subtype == AT_AlterColumnType)
			cdc_check_key_type_change(reg, altered, command);
		else if (cdc_name_position(reg->options.key, command->name) >= 0 && cdc_states_exist(reg))
			cdc_refuse_key_change(reg, command->name, "The command computes the column anew.");
	}
}

Datum
cdc_before_alter(PG_FUNCTION_ARGS)
{
	AlterTableStmt *statement = (AlterTableStmt *) trigger_data(fcinfo)->parsetree;
	ListCell *cell;

	if (!IsA(statement, AlterTableStmt) || in_own_script() || !cdc_layout_matches())
		PG_RETURN_NULL();
	foreach(cell, statement->cmds)
	{
		AlterTableCmd *command = lfirst(cell);
		Oid relid;

		if (command->subtype != AT_AlterColumnType && command->subtype != AT_DetachPartition &&
			!cdc_sets_expression(command))
			continue;

		/* The same check of rights, and the same lock, as the command is about to take. */
		relid = AlterTableLookupRelation(statement, AlterTableGetLockLevel(statement->cmds));
		if (!OidIsValid(relid))
			break;
		if (command->subtype == AT_DetachPartition)
			cdc_before_detach(relid, castNode(PartitionCmd, command->def));
		else
			check_rewritten_column(relid, command);
	}
	PG_RETURN_NULL();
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

/* PostgreSQL takes ALTER VIEW or ALTER TYPE ... RENAME ATTRIBUTE for a table's column too. */
static bool
renames_column(const Node *statement)
{
	return IsA(statement, RenameStmt) &&
		   (((const RenameStmt *) statement)->renameType == OBJECT_COLUMN ||
			((const RenameStmt *) statement)->renameType == OBJECT_ATTRIBUTE);
}

static void
follow_altered_table(Oid relid, const Node *statement)
{
	CdcRegistration *reg;

	/* The engine alters a busy target itself, but never renames its columns. */
	if (cdc_is_busy(relid) && renames_column(statement))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("cannot rename a column of \"%s\" while events are being applied to it",
						get_rel_name(relid))));
	if (cdc_is_busy(relid) || !cdc_is_registered(relid) || !try_to_exclude_others(relid) ||
		(reg = cdc_registration_load(relid)) == NULL)
		return;
	if (renames_column(statement))
		cdc_follow_renamed_column(reg, (const RenameStmt *) statement);
	if (OidIsValid(reg->options.history))
		cdc_history_follow_command(reg, cdc_computed_columns(reg, statement));
	cdc_citus_follow_owner(reg);
	cdc_holds_wake_all(relid);
	cdc_registration_save(reg);
}

/* Loaders disable all triggers, and ENABLE TRIGGER leaves one off for replicas. */
static void
follow_subcommands(Oid relid, const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AttachPartition &&
			get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
			cdc_after_attach(castNode(PartitionCmd, command->def));
		else if (command->subtype == AT_DisableTrigAll || command->subtype == AT_DisableTrigUser ||
				 command->subtype == AT_EnableTrigAll || command->subtype == AT_EnableTrigUser ||
				 command->subtype == AT_EnableTrig)
			cdc_enable_truncate_guard(relid);
	}
}

static void
follow_command(Oid altered, const Node *statement)
{
	List *affected = list_concat(relations_reached(altered), cdc_partition_ancestors(altered));
	ListCell *cell;

	if (!cdc_layout_matches())
	{
		foreach(cell, affected)
			check_not_in_use(lfirst_oid(cell));
		return;
	}
	if (IsA(statement, RenameStmt))
		cdc_citus_on_rename(altered, (const RenameStmt *) statement);
	if (IsA(statement, AlterTableStmt))
		follow_subcommands(altered, (const AlterTableStmt *) statement);
	foreach(cell, affected)
		follow_altered_table(lfirst_oid(cell), statement);
}

/* The guard in a dump from version 0.1.0 does not fire under session_replication_role = replica. */
static void
follow_new_trigger(const CreateTrigStmt *statement)
{
	if (strcmp(strVal(llast(statement->funcname)), "truncate_guard") == 0)
		cdc_enable_truncate_guard(RangeVarGetRelid(statement->relation, NoLock, false));
}

Datum
cdc_on_alter(PG_FUNCTION_ARGS)
{
	Node *statement = trigger_data(fcinfo)->parsetree;
	ListCell *cell;

	if (in_own_script())
		PG_RETURN_NULL();
	cdc_citus_catch_up();
	if (IsA(statement, CreateTrigStmt))
		follow_new_trigger((CreateTrigStmt *) statement);
	else if (IsA(statement, AlterEnumStmt))
	{
		if (((AlterEnumStmt *) statement)->oldVal != NULL && cdc_layout_matches())
			cdc_follow_renamed_label((AlterEnumStmt *) statement);
	}

	/* Of new tables, only a partition can be what a held event lacked. */
	else if (!IsA(statement, CreateStmt) || ((CreateStmt *) statement)->partbound != NULL)
	{
		foreach(cell, select_relations("SELECT objid FROM pg_catalog.pg_event_trigger_ddl_commands() "
									   "WHERE classid OPERATOR(pg_catalog.=) "
									   "'pg_catalog.pg_class'::pg_catalog.regclass"))
			follow_command(lfirst_oid(cell), statement);
	}
	PG_RETURN_NULL();
}
