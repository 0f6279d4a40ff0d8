/*
 * enroll.c
 *	  The first save of a registration, and the trigger that refuses TRUNCATE.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "utils/builtins.h"

#include "catalog/access.h"
#include "catalog/enroll.h"
#include "catalog/key.h"
#include "catalog/tables.h"
#include "common/sql.h"

#define GUARD_NAME "cdc_truncate_guard"

PG_FUNCTION_INFO_V1(cdc_truncate_guard);

/* Two targets over the same rows would each miss the other's versions. */
static void
check_no_overlap(Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	List *family = rel->rd_rel->relispartition ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		family = list_concat(family, list_delete_first(find_all_inheritors(relid, NoLock, NULL)));
	foreach(cell, family)
	{
		if (cdc_is_registered(lfirst_oid(cell)))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("\"%s\" cannot be a target", RelationGetRelationName(rel)),
					 errdetail("It shares its rows with the target %s.", cdc_sql_relation(lfirst_oid(cell))),
					 errhint("Send events either to the partitioned table or to its partitions.")));
	}
}

static CdcTarget *
open_unregistered(CdcRegistration *reg)
{
	Relation rel = relation_open(reg->relid, AccessShareLock);

	cdc_check_table_kind(rel);
	check_no_overlap(rel);
	if (reg->key == NIL)
		reg->key = cdc_default_key(reg->relid, false);
	relation_close(rel, NoLock);
	return cdc_target_open(reg);
}

static void
check_may_enroll(Oid relid)
{
	if (!cdc_has_right(relid, CDC_OWN))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("table %s is not a target yet", cdc_sql_relation(relid)),
				 errhint("Ask its owner to call cdc.register().")));
}

/* Raises the error that cdc_enroll_with_defaults would, and changes nothing. */
void
cdc_check_first_use(Oid relid)
{
	check_may_enroll(relid);
	cdc_target_close(open_unregistered(cdc_registration_create(relid)));
}

static bool
has_guard(Oid relid)
{
	return OidIsValid(get_trigger_oid(relid, GUARD_NAME, true));
}

/*
 * The dependency lets DROP EXTENSION take the trigger with it.  ALTER TRIGGER
 * would lock the extension against every worker and every other first use.
 */
static void
create_guard(Oid relid)
{
	ObjectAddress extension = {ExtensionRelationId, get_extension_oid("cdc_apply", false)};
	ObjectAddress trigger = {TriggerRelationId};

	cdc_sql_run(psprintf("CREATE TRIGGER " GUARD_NAME " BEFORE TRUNCATE ON %s "
						 "EXECUTE FUNCTION " CDC_SCHEMA ".truncate_guard()",
						 cdc_sql_relation(relid)),
				NULL, NULL, NULL);
	trigger.objectId = get_trigger_oid(relid, GUARD_NAME, false);
	recordDependencyOn(&trigger, &extension, DEPENDENCY_AUTO_EXTENSION);
	CommandCounterIncrement();
}

/* The caller holds the applier lock, and has set the options it wants. */
void
cdc_enroll(CdcRegistration *reg)
{
	CdcTarget *target = open_unregistered(reg);

	if (target->rel->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED)
		ereport(WARNING,
				(errmsg("table \"%s\" is unlogged", cdc_target_name(target)),
				 errdetail("A crash empties it, but not the record of its events."),
				 errhint("After a crash, call cdc.reset() and load it again.")));
	cdc_target_close(target);
	reg->id = (int32) cdc_next_number("registry_id");
	reg->first_columns = list_length(reg->columns);
	cdc_registration_save(reg);
	if (!has_guard(reg->relid))
		create_guard(reg->relid);
}

/* For the first use of a table, under its applier lock. */
void
cdc_enroll_with_defaults(Oid relid)
{
	check_may_enroll(relid);
	cdc_enroll(cdc_registration_create(relid));
}

void
cdc_drop_truncate_guard(Oid relid)
{
	if (has_guard(relid))
		cdc_sql_run(psprintf("DROP TRIGGER " GUARD_NAME " ON %s", cdc_sql_relation(relid)), NULL,
					NULL, NULL);
}

Datum
cdc_truncate_guard(PG_FUNCTION_ARGS)
{
	Relation rel;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	rel = ((TriggerData *) fcinfo->context)->tg_relation;
	if (cdc_is_registered(RelationGetRelid(rel)))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot truncate \"%s\" because it is a cdc_apply target", RelationGetRelationName(rel)),
				 errdetail("Its events would still count as applied, so a reload would be all duplicates."),
				 errhint("Use SELECT cdc.reset(%s) instead.",
						 quote_literal_cstr(cdc_sql_relation(RelationGetRelid(rel))))));
	return PointerGetDatum(NULL);
}
