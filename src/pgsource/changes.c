/*
 * changes.c
 *	  A change is followed only if it cannot have touched values unseen.  Else there is doubt.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"

#include "common/text.h"
#include "pgsource/changes.h"

bool
cdc_same_key(const CdcDefinition *before, const CdcDefinition *after)
{
	List *key = cdc_key_columns(after);
	ListCell *cell;

	foreach(cell, key)
	{
		const CdcSourceColumn *old = cdc_column_numbered(before, ((CdcSourceColumn *) lfirst(cell))
																	 ->attnum);

		if (old == NULL || old->key_place == 0)
			return false;
	}
	return list_length(key) == list_length(cdc_key_columns(before));
}

static bool
has_column_named(const CdcDefinition *table, const char *name)
{
	ListCell *cell;

	foreach(cell, table->columns)
	{
		if (strcmp(((CdcSourceColumn *) lfirst(cell))->name, name) == 0)
			return true;
	}
	foreach(cell, table->dropped)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

/* Whether a partition has gone, or has been detached for a while.  Both lists are in order. */
static bool
has_lost_partition(const CdcDefinition *before, const CdcDefinition *after)
{
	CdcBytes old = cdc_string_bytes(before->attached);
	CdcBytes new = cdc_string_bytes(after->attached);

	while (old.len > 0)
	{
		CdcBytes partition = cdc_bytes_split(&old, ' ');

		do
		{
			if (new.len == 0)
				return true;
		} while (!cdc_bytes_equal(cdc_bytes_split(&new, ' '), partition));
	}
	return false;
}

/* Rows can come and go with a partition, and the stream has nothing of it. */
static bool
partitions_differ(CdcConnection *connection, const CdcDefinition *before,
				  const CdcDefinition *after)
{
	List *old_files = NIL;
	List *new_files = NIL;
	List *old = cdc_files_of(before, &old_files);
	List *new = cdc_files_of(after, &new_files);
	ListCell *cell;

	if (has_lost_partition(before, after) || list_difference_oid(old_files, new_files) != NIL)
		return true;
	foreach(cell, list_difference_oid(new, old))
	{
		if (cdc_result_number(cdc_queryf(connection, "SELECT coalesce(pg_relation_size(%u), 1)",
										 lfirst_oid(cell)),
							  0, 0) > 0)
			return true;
	}
	return false;
}

static bool
is_text(const CdcSourceColumn *column)
{
	return column->type == TEXTOID || column->type == VARCHAROID;
}

static const char *
doubt_about_column(const CdcDefinition *before, const CdcSourceColumn *column, bool is_rewritten)
{
	const CdcSourceColumn *old = cdc_column_numbered(before, column->attnum);

	if (old == NULL && (is_rewritten || column->attnum <= before->last_attnum ||
						has_column_named(before, column->name)))
		return psprintf("The values of the new column \"%s\" are not in the stream.", column->name);
	if (old != NULL && is_rewritten && strcmp(old->version, column->version) != 0)
		return psprintf("Column \"%s\" may have been rewritten.", column->name);
	if (old != NULL && strncmp(old->labels, column->labels, strlen(old->labels)) != 0)
		return psprintf("A label or attribute of the type of column \"%s\" has changed.", column->name);

	/* Without a rewrite the bytes stay, but may be printed in another way. */
	if (old != NULL && old->type != column->type && !(is_text(old) && is_text(column)))
		return psprintf("Column \"%s\" has another type.", column->name);
	return NULL;
}

/* Why the table must be copied again, as a sentence; or NULL. */
const char *
cdc_doubt_about(CdcConnection *connection, const CdcDefinition *before, const CdcDefinition *after)
{
	bool is_rewritten = strcmp(before->files, after->files) != 0;
	const char *doubt = NULL;
	ListCell *cell;

	if (after->problem[0] != '\0')
		return after->problem;
	if (!after->is_published || strcmp(before->membership, after->membership) != 0 ||
		strcmp(before->filter, after->filter) != 0)
		return "Its place in the publication has changed.";
	if (!cdc_same_key(before, after))
		return "Its key has changed.";
	if (after->last_dropped > before->last_attnum)
		return "A column has come and gone.";
	if (after->is_partitioned && partitions_differ(connection, before, after))
		return "Its partitions have changed.";
	foreach(cell, after->columns)
		doubt = doubt ? doubt :
						doubt_about_column(before, lfirst(cell),
										   is_rewritten && !after->is_partitioned);
	return doubt;
}

static bool
has_same_type(const CdcWalColumn *sent, const CdcSourceColumn *column)
{
	return column != NULL && sent->type == column->type && sent->typmod == column->typmod;
}

/*
 * Whether the stream's rows are those of the definition.  If so, gives each column's place
 * in them: a partition may have its columns in another order.
 */
bool
cdc_relation_fits(const CdcWalRelation *relation, const CdcDefinition *table, int *fields)
{
	bool is_keyless = cdc_key_columns(table) == NIL;
	bool flags_key = relation->identity != REPLICA_IDENTITY_FULL && !table->is_partitioned;
	ListCell *cell;

	if (relation->count != list_length(table->columns) || (is_keyless && flags_key))
		return false;
	foreach(cell, table->columns)
	{
		const CdcSourceColumn *column = lfirst(cell);
		int place = foreach_current_index(cell);

		for (int i = 0; table->is_partitioned && i < relation->count &&
						strcmp(relation->columns[place].name, column->name) != 0;
			 i++)
			place = i;
		if (strcmp(relation->columns[place].name, column->name) != 0 ||
			!has_same_type(&relation->columns[place], column) ||
			(flags_key && relation->columns[place].is_key != (column->key_place > 0)))
			return false;
		fields[foreach_current_index(cell)] = place;
	}
	return true;
}

/* The one column that has had the name, before or after; 0 if there is none or several. */
static int64
attnum_named(const char *name, const CdcDefinition *before, const CdcDefinition *after)
{
	int64 attnum = 0;
	ListCell *cell;

	foreach(cell, list_concat_copy(before->columns, after->columns))
	{
		const CdcSourceColumn *column = lfirst(cell);

		if (strcmp(column->name, name) != 0 || column->attnum == attnum)
			continue;
		if (attnum != 0)
			return 0;
		attnum = column->attnum;
	}
	return attnum;
}

/*
 * The definition that the stream's rows have, where several changes lie between the two and
 * the stream has got to only some.  NULL if that cannot be told.
 */
CdcDefinition *
cdc_definition_between(const CdcWalRelation *relation, const CdcDefinition *before,
					   const CdcDefinition *after)
{
	CdcDefinition *between = memcpy(palloc(sizeof(CdcDefinition)), after, sizeof(CdcDefinition));
	int *fields = palloc(sizeof(int) * relation->count);
	int64 last = 0;

	if (cdc_relation_fits(relation, after, fields))
		return between;
	between->columns = NIL;
	for (const CdcWalColumn *sent = relation->columns; sent < relation->columns + relation->count;
		 sent++)
	{
		int64 attnum = attnum_named(sent->name, before, after);
		const CdcSourceColumn *like = cdc_column_numbered(after, attnum);
		CdcSourceColumn *column = palloc(sizeof(CdcSourceColumn));

		if (!has_same_type(sent, like))
			like = cdc_column_numbered(before, attnum);
		if (attnum <= last || !has_same_type(sent, like))
			return NULL;
		*column = *like;
		column->name = sent->name;
		between->columns = lappend(between->columns, column);
		last = attnum;
	}
	between->last_attnum = Max(before->last_attnum, last);
	return cdc_relation_fits(relation, between, fields) ? between : NULL;
}
