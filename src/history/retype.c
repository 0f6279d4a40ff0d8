/*
 * retype.c
 *	  Keeping the history's values right when a column of the target changes its type.
 *
 * A cast can round, and a USING clause can give the target any values at all.  The history
 * must lose none of the old ones, and its current rows must go on showing the target's.
 * The SQL here runs as the table's owner, with formats pinned.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/distribution.h"
#include "common/execute.h"
#include "common/guard.h"
#include "history/history.h"
#include "writer/rows.h"

#define IS_CURRENT "h." CDC_VALID_TO " IS NULL"

/*
 * Citus alters the shards only after the history has followed, so their new values cannot be
 * read.
 */
static bool
is_distributed(Oid target)
{
	return cdc_distribution(target).kind != CDC_NOT_DISTRIBUTED;
}

static bool
only_casts(const Node *expression, const char *column)
{
	const Node *name;

	while (IsA(expression, TypeCast))
		expression = ((const TypeCast *) expression)->arg;
	name = IsA(expression, ColumnRef) ? llast(((const ColumnRef *) expression)->fields) : NULL;
	return name != NULL && IsA(name, String) && strcmp(((const String *) name)->sval, column) == 0;
}

/* The columns whose values a command may have changed.  Without USING, a string stays as it is. */
List *
cdc_computed_columns(const CdcRegistration *reg, const Node *statement)
{
	Oid target = reg->relid;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL)
	{
		const AlterTableCmd *command = lfirst(cell);
		const Node *expression;
		Oid type;

		if (command->subtype != AT_AlterColumnType)
			continue;
		expression = castNode(ColumnDef, command->def)->raw_default;
		type = get_atttype(target, get_attnum(target, command->name));
		if (expression != NULL && !only_casts(expression, command->name) &&
			is_distributed(target) && get_attnum(reg->options.history, command->name) > 0)
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "cannot compute column \"%s\" anew in a distributed target that has a history",
					 command->name),
				 errhint("Call undistribute_table() on the target and its history first.")));
		if (expression != NULL || (type != TEXTOID && type != VARCHAROID))
			names = lappend(names, command->name);
	}
	return names;
}

static char *
column_type(Oid relid, const char *name, Oid *type)
{
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, get_attnum(relid, name), type, &typmod, &collation);
	return cdc_sql_type(*type, typmod);
}

/* By text, for a type that has no equality. */
static char *
equals_sql(Oid type, const char *a, const char *b)
{
	Oid equality = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	const char *cast = OidIsValid(equality) ? cdc_sql_operand_cast(type) : "::pg_catalog.text";

	return psprintf("%s%s %s %s%s", a, cast, cdc_sql_operator(OidIsValid(equality) ? equality : TextEqualOperator), b,
					cast);
}

static char *
differs_sql(Oid type, const char *a, const char *b)
{
	return psprintf("NOT coalesce(%s, pg_catalog.num_nulls(%s, %s) OPERATOR(pg_catalog.=) 2)",
					equals_sql(type, a, b), a, b);
}

/*
 * A statement that counts some row of the table "h" if any meets the condition.  During ALTER
 * TABLE, Citus takes every SELECT for the check of a constraint, and returns nothing.
 */
static char *
probe_sql(Oid relid, const char *column, const char *others, const char *condition)
{
	if (is_distributed(relid) && OidIsValid(cdc_history_target(relid)))
		return psprintf("UPDATE %s h SET %s = h.%s WHERE %s", cdc_sql_relation(relid), column, column, condition);
	return psprintf("SELECT FROM %s h%s%s WHERE %s LIMIT 1", cdc_sql_relation(relid), others ? ", " : "",
					others ? others : "", condition);
}

static bool
finds_none(void *sql)
{
	return cdc_sql_run(sql, NULL, NULL, NULL) == 0;
}

/* Whether a value of the table's column would not come back as it is from a cast to the type. */
bool
cdc_cast_loses_values(Oid relid, const char *name, const char *new_type)
{
	Oid type;
	char *old_type = column_type(relid, name, &type);
	const char *column = quote_identifier(name);
	char *back = psprintf("%s::%s::pg_catalog.text::%s", column, new_type, old_type);
	ErrorData *error;

	return !cdc_guard(finds_none, probe_sql(relid, column, NULL, differs_sql(type, column, back)),
					  &error);
}

/* The column's name with the label, and with a number if that is taken. */
char *
cdc_name_aside(Oid relid, const char *name, const char *label)
{
	char *aside = makeObjectName(name, NULL, label);

	for (int i = 1; get_attnum(relid, aside) != InvalidAttrNumber; i++)
		aside = makeObjectName(name, NULL, psprintf("%s%d", label, i));
	return aside;
}

void
cdc_history_copy_aside(Oid history, const char *name)
{
	const char *aside = quote_identifier(cdc_name_aside(history, name, "old"));
	Oid type;

	cdc_execute("ALTER TABLE %s ADD %s %s", cdc_sql_relation(history), aside, column_type(history, name, &type));
	cdc_execute("UPDATE %s SET %s = %s", cdc_sql_relation(history), aside, quote_identifier(name));
}

/* Joins the history "h" with the target "t".  NULL while one of them lacks a key column. */
static char *
same_key_sql(const CdcTarget *target)
{
	char *sql = IS_CURRENT;
	ListCell *cell;

	foreach(cell, target->reg->options.key)
	{
		AttrNumber attnum = get_attnum(target->reg->relid, lfirst(cell));
		const char *name = quote_identifier(lfirst(cell));
		Form_pg_attribute key;

		if (attnum <= 0 || get_attnum(target->reg->options.history, lfirst(cell)) <= 0)
			return NULL;
		key = TupleDescAttr(RelationGetDescr(target->rel), attnum - 1);

		/* IS NOT DISTINCT FROM would join every row with every other. */
		sql = psprintf("%s AND (%s%s)", sql, equals_sql(key->atttypid, psprintf("h.%s", name), psprintf("t.%s", name)),
					   key->attnotnull ? "" : psprintf(" OR (h.%s IS NULL AND t.%s IS NULL)", name, name));
	}
	return sql;
}

/*
 * Once the history's column has the target's type.  Gives the current rows the target's
 * values, and returns false if they had them already.
 */
bool
cdc_history_take_values(const CdcTarget *target, const char *name, bool has_copy)
{
	Oid history = target->reg->options.history;
	const char *column = quote_identifier(name);
	const char *condition = same_key_sql(target);
	const char *from = cdc_rows_table(target->rel);
	const char *value = psprintf("t.%s", column);
	Oid type;
	char *cast = psprintf("h.%s::%s", column, column_type(target->reg->relid, name, &type));

	if (condition == NULL)
		return false;
	if (is_distributed(target->reg->relid))
	{
		condition = IS_CURRENT;
		from = NULL;
		value = cast;
	}
	condition = psprintf("%s AND %s", condition, differs_sql(type, psprintf("h.%s", column), value));
	if (finds_none(probe_sql(history, column, from, condition)))
		return false;
	if (!has_copy)
		cdc_history_copy_aside(history, name);
	cdc_execute("UPDATE %s h SET %s = %s%s WHERE %s", cdc_sql_relation(history), column, value,
				from ? psprintf(" FROM %s", from) : "", condition);
	return true;
}
