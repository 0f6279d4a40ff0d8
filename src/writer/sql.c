/*
 * sql.c
 *	  The writer that uses SQL: one statement each for deletes, updates and
 *	  inserts.  Whatever SQL does for a table, this does too.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "writer/writer.h"

int cdc_writer_choice = CDC_WRITER_AUTO;

/* Updates that share a SET list. */
typedef struct UpdateGroup
{
	Bitmapset *set;
	List *rows;
} UpdateGroup;

typedef struct SqlWriter
{
	CdcWriter writer;
	MemoryContext pending; /* emptied by each flush */
	CdcRow **found;
	List *deletes;
	List *replacements;
	List *updates;
	List *inserts;
} SqlWriter;

static void
sql_prefetch(CdcWriter *writer, List *keys)
{
	SqlWriter *self = (SqlWriter *) writer;
	MemoryContext old = MemoryContextSwitchTo(self->pending);

	self->found = cdc_rows_lookup(writer->target, writer->target->rel, "FOR NO KEY UPDATE OF t",
								  "true", keys);
	MemoryContextSwitchTo(old);
}

static CdcRow *
sql_find(CdcWriter *writer, const CdcRow *key, int place)
{
	return ((SqlWriter *) writer)->found[place];
}

/* Appends a deep copy: the caller's memory does not last until the flush. */
static void
queue(SqlWriter *self, List **rows, const CdcRow *row)
{
	Relation rel = self->writer.target->rel;
	MemoryContext old = MemoryContextSwitchTo(self->pending);
	CdcRow *copy = cdc_row_copy(rel, row);

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), i);

		if (!copy->nulls[i])
			copy->values[i] = datumCopy(copy->values[i], attribute->attbyval, attribute->attlen);
	}
	*rows = lappend(*rows, copy);
	MemoryContextSwitchTo(old);
}

static void
sql_insert(CdcWriter *writer, const CdcRow *row)
{
	SqlWriter *self = (SqlWriter *) writer;

	queue(self, &self->inserts, row);
}

static bool
sql_remove(CdcWriter *writer, const CdcRow *old)
{
	SqlWriter *self = (SqlWriter *) writer;

	queue(self, &self->deletes, old);
	return true;
}

static bool
sets_fixed_column(const CdcTarget *target, const Bitmapset *set)
{
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (target->columns[i].fixed && bms_is_member(target->columns[i].attnum, set))
			return true;
	}
	return false;
}

/* Without UPDATE OF triggers, nobody can tell that a column was set to itself. */
static UpdateGroup *
group_for(SqlWriter *self, const Bitmapset *set)
{
	MemoryContext old = MemoryContextSwitchTo(self->pending);
	UpdateGroup *group = NULL;
	ListCell *cell;

	foreach(cell, self->updates)
	{
		if (!self->writer.links->column_triggers ||
			bms_equal(((UpdateGroup *) lfirst(cell))->set, set))
			group = lfirst(cell);
	}
	if (group == NULL)
	{
		group = palloc0(sizeof(UpdateGroup));
		self->updates = lappend(self->updates, group);
	}
	group->set = bms_add_members(group->set, set);
	MemoryContextSwitchTo(old);
	return group;
}

static bool
sql_update(CdcWriter *writer, const CdcRow *old, const CdcRow *row, const Bitmapset *set)
{
	SqlWriter *self = (SqlWriter *) writer;

	/* UPDATE can neither swap unique values nor set a fixed identity. */
	if (!writer->links->cascades && ((writer->together && writer->links->unique_indexes != NIL) ||
									 sets_fixed_column(writer->target, set)))
		queue(self, &self->replacements, row);
	else
		queue(self, &group_for(self, set)->rows, row);
	return true;
}

static char *
set_list(Relation rel, const Bitmapset *set, bool from_second_row)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int attnum = -1; (attnum = bms_next_member(set, attnum)) >= 0;)
	{
		const char *name = cdc_rows_column(rel, (AttrNumber) attnum);

		appendStringInfo(&sql, "%s%s = ", sql.len > 0 ? ", " : "", name);
		if (from_second_row)
			appendStringInfo(&sql, "($1[2]).%s", name);
		else
			appendStringInfo(&sql, "k.c%d", attnum);
	}
	return sql.data;
}

static void
write_rows(CdcWriter *writer, const char *sql, List *rows, int expected)
{
	Relation rel = writer->target->rel;

	/* A trigger may skip a row on purpose; a policy that does so loses an event. */
	if (cdc_rows_run(writer->target, rel, sql, rows, NULL, NULL) < (uint64) expected &&
		writer->links->row_security)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("row-level security keeps this row of table \"%s\" from being changed",
						RelationGetRelationName(rel))));
}

static void
write_pending(SqlWriter *self)
{
	CdcWriter *writer = &self->writer;
	Relation rel = writer->target->rel;
	const char *table = cdc_rows_table(rel);
	const char *given = cdc_rows_given(rel);
	const char *same_key = cdc_rows_same_key(writer->target, rel);
	const char *delete = psprintf("DELETE FROM %s USING %s WHERE %s", table, given, same_key);
	ListCell *cell;

	write_rows(writer, delete, self->deletes, list_length(self->deletes));

	/* One statement, so that foreign keys see the rows as never gone. */
	if (self->replacements != NIL)
		write_rows(writer,
				   psprintf("WITH gone AS (%s RETURNING 1) %s "
							"WHERE (SELECT pg_catalog.count(*) FROM gone) IS NOT NULL",
							delete, cdc_rows_insert(rel)),
				   self->replacements, list_length(self->replacements));
	foreach(cell, self->updates)
	{
		UpdateGroup *group = lfirst(cell);

		write_rows(writer,
				   psprintf("UPDATE %s SET %s FROM %s WHERE %s", table, set_list(rel, group->set, false),
							given, same_key),
				   group->rows, list_length(group->rows));
	}
	if (self->inserts != NIL)
		write_rows(writer, cdc_rows_insert(rel), self->inserts, 0);
}

static void
sql_flush(CdcWriter *writer)
{
	SqlWriter *self = (SqlWriter *) writer;
	MemoryContext old = MemoryContextSwitchTo(self->pending);

	if (self->deletes || self->replacements || self->updates || self->inserts)
		write_pending(self);
	MemoryContextSwitchTo(old);
	MemoryContextReset(self->pending);
	self->deletes = self->replacements = self->updates = self->inserts = NIL;
}

void
cdc_sql_writer_move(CdcWriter *writer, const CdcRow *old, const CdcRow *row, const Bitmapset *set)
{
	Relation rel = writer->target->rel;

	write_rows(writer,
			   psprintf("UPDATE %s SET %s FROM %s WHERE k.n OPERATOR(pg_catalog.=) 1 AND %s",
						cdc_rows_table(rel), set_list(rel, set, true), cdc_rows_given(rel),
						cdc_rows_same_key(writer->target, rel)),
			   list_make2(unconstify(CdcRow *, old), unconstify(CdcRow *, row)), 1);
}

static void
sql_close(CdcWriter *writer)
{
	MemoryContextDelete(((SqlWriter *) writer)->pending);
}

CdcWriter *
cdc_sql_writer(CdcTarget *target, const CdcLinks *links, int *blame)
{
	SqlWriter *self = palloc0(sizeof(SqlWriter));

	self->writer = (CdcWriter){sql_prefetch, sql_find, sql_update, sql_remove, sql_insert,
							   sql_flush, sql_close, target, links, false, blame};
	self->pending =
		AllocSetContextCreate(CurrentMemoryContext, "cdc SQL writer", ALLOCSET_DEFAULT_SIZES);
	return &self->writer;
}
