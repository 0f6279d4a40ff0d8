/*
 * target.c
 *	  Matching a registration with the table's present columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/key.h"
#include "catalog/partitions.h"
#include "catalog/tables.h"
#include "catalog/target.h"
#include "common/execute.h"
#include "common/guard.h"

/* TimescaleDB keeps the rows in inheritance children, and does not read the table itself. */
static void
check_not_hypertable(Relation rel)
{
	Oid schema = get_namespace_oid("_timescaledb_catalog", true);
	Oid catalog = OidIsValid(schema) ? get_relname_relid("hypertable", schema) : InvalidOid;
	CdcScope scope;

	if (!OidIsValid(catalog) || !superuser_arg(cdc_relation_owner(catalog)))
		return;
	cdc_scope_begin(&scope);
	cdc_scope_become_owner(&scope, catalog);
	cdc_scope_set(&scope, "search_path", "pg_catalog, pg_temp");
	if (cdc_finds_rows("SELECT FROM %s WHERE schema_name = %s AND table_name = %s",
					   cdc_sql_relation(catalog),
					   quote_literal_cstr(get_namespace_name(RelationGetNamespace(rel))),
					   quote_literal_cstr(RelationGetRelationName(rel))))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" cannot be a target", RelationGetRelationName(rel)),
				 errdetail("It is a TimescaleDB hypertable, whose rows are in other tables."),
				 errhint("Use an ordinary or partitioned table.")));
	cdc_scope_end(&scope);
}

void
cdc_check_table_kind(Relation rel)
{
	const char *why = NULL;

	if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		why = "A foreign table cannot commit together with the record of its events.";
	else if (rel->rd_rel->relkind != RELKIND_RELATION &&
			 rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		why = "It is not a table.";
	else if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		why = "The record of its events would outlive a temporary table.";
	else if (IsSystemRelation(rel) ||
			 RelationGetNamespace(rel) == get_namespace_oid(CDC_SCHEMA, false))
		why = "It belongs to the system or to cdc_apply.";
	if (why != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" cannot be a target", RelationGetRelationName(rel)),
				 errdetail_internal("%s", why),
				 errhint("Use an ordinary or partitioned table.")));
}

/* A field that is no column gets a number all the same, so that typed rows can carry it. */
static void
describe_time_field(CdcTarget *target)
{
	CdcRegistration *reg = target->reg;
	const char *field = cdc_time_field(&reg->options);
	const char *name;
	CdcColumn *column;

	target->time_column = -1;
	if (field == NULL)
		return;
	name = cdc_match_field(&reg->options, cdc_string_bytes(field), cdc_relation_has_column,
						   &reg->relid);
	if (name == NULL)
		name = cdc_column_name_for(&reg->options, cdc_string_bytes(field));
	target->time_column = cdc_name_position(reg->columns.names, name);
	if (target->time_column < 0)
		target->time_column = cdc_columns_add(&reg->columns, name, false);
	column = &target->columns[target->time_column];
	column->is_time = true;
	if (column->attnum == 0)
		cdc_type_init(&column->type, TIMESTAMPTZOID, -1);
}

/* Gives every attribute a column number, new ones the next free. */
static void
describe_columns(CdcTarget *target)
{
	TupleDesc desc = RelationGetDescr(target->rel);
	CdcRegistration *reg = target->reg;
	int number = -1;

	target->columns = palloc0(sizeof(CdcColumn) *
							  (list_length(reg->columns.names) + desc->natts + 1));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		const char *name = NameStr(attribute->attname);
		CdcColumn *column;

		if (attribute->attisdropped)
			continue;
		if (++number >= list_length(reg->columns.names) ||
			strcmp(list_nth(reg->columns.names, number), name) != 0)
			number = cdc_name_position(reg->columns.names, name);
		if (number < 0)
			number = cdc_columns_add(&reg->columns, name, false);
		column = &target->columns[number];
		column->attnum = attribute->attnum;
		cdc_type_init(&column->type, attribute->atttypid, attribute->atttypmod);
		column->not_null = attribute->attnotnull;
		column->generated = attribute->attgenerated != '\0';
		column->fixed = attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;
	}
	describe_time_field(target);
	target->ncolumns = list_length(reg->columns.names);
	for (int i = 0; i < target->ncolumns; i++)
	{
		target->columns[i].name = list_nth(reg->columns.names, i);
		target->columns[i].name_len = (int) strlen(target->columns[i].name);
	}
}

/* The number of a column that an option names, which must exist. */
int
cdc_option_column(CdcTarget *target, const char *name, const char *option)
{
	int number = cdc_name_position(target->reg->columns.names, name);

	if (number < 0 || target->columns[number].attnum == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("column \"%s\" of table \"%s\" does not exist", name,
						cdc_target_name(target)),
				 errdetail("It is named by the option %s.", option),
				 errhint("Add the column, or change the option with cdc.register().")));
	return number;
}

static void
refuse_column(const CdcColumn *column, const char *option, const char *wanted)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATATYPE_MISMATCH),
			 errmsg("column \"%s\" cannot be used for %s", column->name, option),
			 errhint("Use %s that is neither generated nor part of the key.", wanted)));
}

static void
describe_options(CdcTarget *target)
{
	CdcRegistration *reg = target->reg;
	CdcColumn *column;
	ListCell *cell;

	target->nkeys = 0;
	foreach(cell, reg->options.key)
	{
		int number = cdc_option_column(target, lfirst(cell), "key");

		target->columns[number].is_key = true;
		target->keys[target->nkeys++] = number;
	}
	foreach(cell, reg->options.sum_columns)
	{
		column = &target->columns[cdc_option_column(target, lfirst(cell), "sum_columns")];
		if (column->is_key || column->generated ||
			(column->type.tag != CDC_TAG_INT && column->type.tag != CDC_TAG_NUMERIC))
			refuse_column(column, "sum_columns", "an integer or numeric column");
		column->is_sum = true;
	}
	target->flag_column = target->version_column = -1;
	if (reg->options.soft_delete != NULL)
	{
		target->flag_column = cdc_option_column(target, reg->options.soft_delete, "soft_delete");
		column = &target->columns[target->flag_column];
		if (column->is_key || column->generated || column->type.base != BOOLOID)
			refuse_column(column, "soft_delete", "a boolean column");
		column->is_flag = true;
	}
	if (reg->options.version_column != NULL)
		target->version_column = cdc_option_column(target, reg->options.version_column, "version_column");
}

static void
describe(CdcTarget *target)
{
	MemoryContext old = MemoryContextSwitchTo(target->context);

	target->rel = table_open(target->reg->relid, AccessShareLock);
	check_not_hypertable(target->rel);
	if (target->rel->rd_rel->relispartition)
		cdc_check_no_overlap(target->reg->relid); /* version 0.1.0 let targets be attached */
	target->distribution = cdc_distribution(target->reg->relid);
	target->by_name = NULL;
	describe_columns(target);
	describe_options(target);
	cdc_key_describe(target);
	MemoryContextSwitchTo(old);
}

/* Raises an error if the table no longer fits its registration. */
CdcTarget *
cdc_target_open(CdcRegistration *reg)
{
	CdcTarget *target = palloc0(sizeof(CdcTarget));

	target->context = CurrentMemoryContext;
	target->reg = reg;
	describe(target);
	return target;
}

/* Only the columns, whatever has become of the key and options.  Numbers no new ones. */
CdcTarget *
cdc_target_open_columns(CdcRegistration *reg)
{
	CdcTarget *target = palloc0(sizeof(CdcTarget));
	CdcRegistration copy = *reg;

	copy.columns = cdc_columns_copy(&reg->columns);
	target->context = CurrentMemoryContext;
	target->reg = &copy;
	target->rel = table_open(reg->relid, AccessShareLock);
	describe_columns(target);
	target->reg = reg;
	return target;
}

static bool
try_to_open(void *reg)
{
	cdc_target_close(cdc_target_open(reg));
	return true;
}

/* Whether cdc_target_open would succeed. */
bool
cdc_target_fits(const CdcRegistration *reg)
{
	CdcRegistration copy = *reg;
	ErrorData *error;

	copy.columns = cdc_columns_copy(&reg->columns);
	return cdc_guard(try_to_open, &copy, &error);
}

void
cdc_target_close(CdcTarget *target)
{
	if (target->default_context != NULL)
		FreeExprContext(target->default_context, true);
	target->default_context = NULL;
	table_close(target->rel, NoLock);
	target->rel = NULL;
}

/* After cdc_target_close, which ALTER TABLE needs.  Column numbers stay. */
void
cdc_target_reopen(CdcTarget *target)
{
	describe(target);
}

/* Begins a scope in which the table's own code may run. */
void
cdc_target_become_owner(const CdcTarget *target, CdcScope *scope)
{
	cdc_scope_begin(scope);
	cdc_scope_become(scope, target->rel->rd_rel->relowner, RelationGetNamespace(target->rel));
}

/* For a query that reads all of the target's rows. */
void
cdc_target_begin_reading(const CdcTarget *target, CdcScope *scope)
{
	cdc_target_become_owner(target, scope);
	cdc_scope_pin_formats(scope);
	cdc_scope_set(scope, "max_parallel_workers_per_gather", "0");
	if (cdc_is_distributed(target))
		cdc_scope_for_citus(scope);
}

static int
compare_name(const char *column, CdcBytes name)
{
	int order = strncmp(column, name.data, name.len);

	return order != 0 ? order : column[name.len] != '\0';
}

static int
compare_columns(const void *a, const void *b, void *columns)
{
	return strcmp(((CdcColumn *) columns)[*(const int *) a].name,
				  ((CdcColumn *) columns)[*(const int *) b].name);
}

static int
find_exactly(const CdcTarget *target, CdcBytes name)
{
	int low = 0;
	int high = target->ncolumns;

	if (target->by_name == NULL)
	{
		int *numbers = MemoryContextAlloc(target->context, sizeof(int) * target->ncolumns);

		for (int i = 0; i < target->ncolumns; i++)
			numbers[i] = i;
		qsort_arg(numbers, target->ncolumns, sizeof(int), compare_columns, target->columns);
		unconstify(CdcTarget *, target)->by_name = numbers;
	}
	while (low < high && name.len > 0)
	{
		int middle = (low + high) / 2;
		int order = compare_name(target->columns[target->by_name[middle]].name, name);

		if (order == 0)
			return target->by_name[middle];
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return -1;
}

static bool
has_column(const char *name, const void *target)
{
	int number = find_exactly(target, cdc_string_bytes(name));

	return number >= 0 && cdc_column_is_known(&((const CdcTarget *) target)->columns[number]);
}

/* The column that a field stands for, else one of its name that is not in the table now, or -1. */
int
cdc_target_find_column(const CdcTarget *target, CdcBytes field)
{
	const char *name = cdc_match_field(&target->reg->options, field, has_column, target);

	if (name == NULL)
		name = cdc_column_name_for(&target->reg->options, field);
	return find_exactly(target, cdc_string_bytes(name));
}

int
cdc_column_number(const CdcTarget *target, AttrNumber attnum)
{
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (target->columns[i].attnum == attnum)
			return i;
	}
	elog(ERROR, "attribute %d of \"%s\" is not described", attnum, cdc_target_name(target));
}

bool
cdc_column_has_default(CdcTarget *target, CdcColumn *column)
{
	if (!column->default_known)
	{
		MemoryContext old = MemoryContextSwitchTo(target->context);
		Expr *expression = (Expr *) build_column_default(target->rel, column->attnum);

		if (expression != NULL)
		{
			expression = expression_planner(expression);
			column->default_varies = contain_mutable_functions((Node *) expression);
			column->default_value = ExecInitExpr(expression, NULL);
		}
		if (target->default_context == NULL)
			target->default_context = CreateStandaloneExprContext();
		column->default_known = true;
		MemoryContextSwitchTo(old);
	}
	return column->default_value != NULL;
}

/* Evaluates the default in the current memory context, as the current role. */
Datum
cdc_column_default(CdcTarget *target, CdcColumn *column, bool *isnull)
{
	if (cdc_column_has_default(target, column))
		return ExecEvalExpr(column->default_value, target->default_context, isnull);
	*isnull = true;
	return (Datum) 0;
}
