/*
 * table.c
 *	  Starting and stopping a history.  The table is made as the target's owner.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "common/execute.h"
#include "history/history.h"

/* An unqualified name is in the target's schema. */
static RangeVar *
history_name(const CdcTarget *target, const char *name)
{
	RangeVar *relation = makeRangeVarFromNameList(stringToQualifiedNameList(name, NULL));

	if (relation->schemaname == NULL)
		relation->schemaname = get_namespace_name(RelationGetNamespace(target->rel));
	return relation;
}

Oid
cdc_history_lookup(const CdcTarget *target, const char *name)
{
	return RangeVarGetRelid(history_name(target, name), NoLock, true);
}

/* An empty history table of the same owner can be used again. */
static void
check_reusable(const CdcTarget *target, Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_RELATION || get_attnum(relid, CDC_VALID_FROM) <= 0 ||
		cdc_relation_owner(relid) != target->rel->rd_rel->relowner ||
		OidIsValid(cdc_history_target(relid)) ||
		cdc_has_rows(relid))
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_TABLE),
				 errmsg("relation \"%s\" already exists", get_rel_name(relid)),
				 errhint("Choose another name for the history, or drop or rename that relation.")));
}

/* So that it can be published.  An index whose columns can be null is no identity. */
static void
set_replica_identity(const CdcTarget *target, Oid relid)
{
	Relation history = table_open(relid, AccessShareLock);
	Oid index = linitial_oid(RelationGetIndexList(history));
	bool nullable = false;

	table_close(history, NoLock);
	for (int i = 0; i < target->nkeys; i++)
		nullable |= !target->columns[target->keys[i]].not_null;
	cdc_execute("ALTER TABLE %s REPLICA IDENTITY %s", cdc_sql_relation(relid),
				nullable ? "FULL" : psprintf("USING INDEX %s", quote_identifier(get_rel_name(index))));
}

Oid
cdc_history_create(CdcTarget *target, const char *name)
{
	RangeVar *relation = history_name(target, name);
	char *table = quote_qualified_identifier(relation->schemaname, relation->relname);
	Oid relid = cdc_history_lookup(target, name);
	StringInfoData key;
	CdcScope scope;

	initStringInfo(&key);
	for (int i = 0; i < target->nkeys; i++)
		appendStringInfo(&key, "%s, ", quote_identifier(target->columns[target->keys[i]].name));

	cdc_target_become_owner(target, &scope);
	if (OidIsValid(relid))
		check_reusable(target, relid);
	else
	{
		cdc_execute("CREATE TABLE %s (LIKE %s INCLUDING GENERATED, " CDC_VALID_FROM
					" pg_catalog.numeric NOT NULL, " CDC_VALID_TO " pg_catalog.numeric, "
					"UNIQUE NULLS NOT DISTINCT (%s" CDC_VALID_FROM "))",
					table, cdc_sql_relation(target->reg->relid), key.data);
		relid = cdc_history_lookup(target, name);
		set_replica_identity(target, relid);
	}
	cdc_scope_end(&scope);

	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("a history table cannot be temporary"),
				 errhint("Name a table in an ordinary schema.")));
	return relid;
}

/* Whether the history needs the name for a column of its own. */
bool
cdc_is_period_name(const char *name, bool with_times)
{
	return strcmp(name, CDC_VALID_FROM) == 0 || strcmp(name, CDC_VALID_TO) == 0 ||
		   (with_times &&
			(strcmp(name, CDC_VALID_FROM_TIME) == 0 || strcmp(name, CDC_VALID_TO_TIME) == 0));
}

bool
cdc_is_period_column(const CdcRegistration *reg, const char *name)
{
	return cdc_is_period_name(name, reg->options.history_time != NULL);
}

/* The table stays as it is. */
void
cdc_history_stop(CdcRegistration *reg)
{
	cdc_map_clear(CDC_JOURNAL, reg->id);
	reg->options.history = InvalidOid;
	reg->options.history_ignore = NIL;
	reg->options.history_time = NULL;
}
