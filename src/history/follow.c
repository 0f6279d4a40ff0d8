/*
 * follow.c
 *	  Keeping the history table's columns and owner like the target's.
 *
 * Old values must survive, so a column that changes its type gets no length or
 * precision, and one that the target has lost stays.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/access.h"
#include "catalog/feed.h"
#include "common/execute.h"
#include "common/guard.h"
#include "history/history.h"
#include "writer/rows.h"

typedef struct Review
{
	CdcTarget *target;
	const Bitmapset *retyped;	/* attribute numbers */
	const Bitmapset *rewritten; /* those of them whose values have changed */
	const CdcEntry *entry;
	MemoryContext scratch;
} Review;

static bool
is_identity_column(Relation history, AttrNumber attnum)
{
	return history->rd_rel->relreplident == REPLICA_IDENTITY_INDEX &&
		   bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
						 RelationGetIndexAttrBitmap(history, INDEX_ATTR_BITMAP_IDENTITY_KEY));
}

/* Returns whether the column changes its type. */
static bool
follow_column(Form_pg_attribute column, const CdcRegistration *reg, Relation history, bool add,
			  StringInfo actions)
{
	const char *name = quote_identifier(NameStr(column->attname));
	AttrNumber attnum = get_attnum(RelationGetRelid(history), NameStr(column->attname));
	Form_pg_attribute copy;
	char *type;

	if (cdc_is_period_column(reg, name))
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_COLUMN),
				 errmsg("a target with history cannot have a column named \"%s\"", name),
				 errhint("Give the column another name.")));
	if (attnum <= 0)
	{
		if (add)
			appendStringInfo(actions, ", ADD %s %s", name,
							 cdc_sql_type(column->atttypid, column->atttypmod));
		return false;
	}
	copy = TupleDescAttr(RelationGetDescr(history), attnum - 1);

	/* A restore makes the key the replica identity only after it has altered the target. */
	if (copy->attnotnull && !is_identity_column(history, attnum) &&
		!(column->attnotnull && cdc_name_position(reg->options.key, NameStr(column->attname)) >= 0))
		appendStringInfo(actions, ", ALTER %s DROP NOT NULL", name);
	if (copy->atttypid == column->atttypid &&
		(copy->atttypmod == column->atttypmod || copy->atttypmod < 0))
		return false;
	type = cdc_sql_type(column->atttypid, -1);
	appendStringInfo(actions, ", ALTER %s TYPE %s", name, type);
	if (!copy->attgenerated)
		appendStringInfo(actions, " USING %s::%s", name, type);
	return true;
}

static void
check_period_columns(Relation history, const CdcRegistration *reg)
{
	static const char *const names[] = {CDC_VALID_FROM, CDC_VALID_TO, CDC_VALID_FROM_TIME,
										CDC_VALID_TO_TIME};

	for (int i = 0; i < (reg->options.history_time ? 4 : 2); i++)
	{
		AttrNumber attnum = get_attnum(RelationGetRelid(history), names[i]);

		if (attnum <= 0 ||
			(i >= 2 && get_atttype(RelationGetRelid(history), attnum) != TIMESTAMPTZOID))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_COLUMN),
					 errmsg("history table \"%s\" lacks %s", RelationGetRelationName(history),
							i < 2 ? CDC_VALID_FROM " or " CDC_VALID_TO :
									CDC_VALID_FROM_TIME " or " CDC_VALID_TO_TIME " of type timestamptz"),
					 errhint("Restore the columns, or stop keeping history with history => '' in cdc.register().")));
	}
}

/* Returns the error, unless the table has been altered. */
static ErrorData *
try_to_alter(Oid history, const char *actions)
{
	if (actions[0] == '\0')
		return NULL;
	return cdc_sql_try(psprintf("ALTER TABLE %s %s", cdc_sql_relation(history), actions + 2));
}

static void
cannot_follow(Oid history, const ErrorData *error, const char *hint)
{
	ereport(ERROR,
			(errcode(error->sqlerrcode),
			 errmsg("history table \"%s\" cannot follow its target", get_rel_name(history)),
			 errdetail_internal("%s", cdc_error_text(error)),
			 errhint("%s", hint)));
}

static bool
read_entry(void *arg)
{
	const Review *review = arg;
	CdcBytes rows[] = {review->entry->row, cdc_entry_carried(review->entry, NIL)};
	CdcBytes value;
	int number;
	bool isnull;

	for (int i = 0; i < (int) lengthof(rows); i++)
	{
		while (cdc_row_next(&rows[i], &number, &value))
		{
			CdcColumn *column = &review->target->columns[number];

			if (bms_is_member(column->attnum, review->rewritten))
				return false;
			if (bms_is_member(column->attnum, review->retyped))
				(void) cdc_value_datum(&column->type, value, &isnull);
		}
	}
	return true;
}

/* An event that could no longer be replayed is as good as pruned. */
static bool
review_entry(CdcBytes key, CdcBytes value, void *arg)
{
	Review *review = arg;
	CdcRegistration *reg = review->target->reg;
	MemoryContext old = MemoryContextSwitchTo(review->scratch);
	ErrorData *error;
	CdcBytes feed;

	review->entry = cdc_journal_entry(key, value);
	feed = cdc_feed_of_key(reg, review->entry->key);
	if (cdc_bytes_compare(review->entry->stamp.version,
						  cdc_feed_marks(&reg->watermarks, feed)->pruned) > 0 &&
		!cdc_guard(read_entry, review, &error))
		cdc_raise_pruned(&reg->watermarks, feed, review->entry->stamp.version);
	MemoryContextSwitchTo(old);
	MemoryContextReset(review->scratch);
	return true;
}

static void
review_journal(CdcTarget *target, const Bitmapset *retyped, const Bitmapset *rewritten)
{
	CdcMap *journal = cdc_map_open(CDC_JOURNAL, target->reg->id, NULL);
	Review review = {target, retyped, rewritten};

	review.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cdc review", ALLOCSET_DEFAULT_SIZES);
	cdc_map_visit(journal, cdc_journal_start(), review_entry, &review);
	cdc_map_close(journal);
	MemoryContextDelete(review.scratch);
}

/*
 * A published table cannot be updated without a replica identity.  An index will
 * do only while the target's key has no nulls, and 0.1.0 chose none.
 */
static void
follow_identity(Relation target, Oid relid)
{
	Relation history = table_open(relid, RowExclusiveLock);
	bool needs_full = false;
	PublicationDesc published;

	if (history->rd_rel->relreplident == REPLICA_IDENTITY_DEFAULT)
	{
		RelationBuildPublicationDesc(history, &published);
		needs_full = (published.pubactions.pubupdate || published.pubactions.pubdelete) &&
					 !OidIsValid(RelationGetReplicaIndex(history));
	}
	for (int i = 0; i < RelationGetNumberOfAttributes(target); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(target), i);

		if (!column->attisdropped && !column->attnotnull)
			needs_full |= is_identity_column(history, get_attnum(relid, NameStr(column->attname)));
	}
	table_close(history, NoLock);
	if (needs_full)
		cdc_execute("ALTER TABLE %s REPLICA IDENTITY FULL", cdc_sql_relation(relid));
}

/* Between text and varchar no value changes, and such a command is expected to be quick. */
static bool
may_change_values(Oid history, Form_pg_attribute column)
{
	Oid old = get_atttype(history, get_attnum(history, NameStr(column->attname)));

	return !((old == TEXTOID || old == VARCHAROID) &&
			 (column->atttypid == TEXTOID || column->atttypid == VARCHAROID));
}

/* Whether the history has the column, and is given its values by us. */
static bool
has_own_values(const CdcRegistration *reg, Form_pg_attribute column)
{
	AttrNumber attnum = get_attnum(reg->options.history, NameStr(column->attname));

	return !column->attisdropped && attnum > 0 && !get_attgenerated(reg->options.history, attnum) &&
		   cdc_name_position(reg->options.key, NameStr(column->attname)) < 0;
}

/* Returns the attributes whose values in the history a cast would spoil, and copies those. */
static Bitmapset *
save_values(const CdcTarget *target, const Bitmapset *retyped)
{
	Oid history = target->reg->options.history;
	Bitmapset *saved = NULL;

	for (int i = -1; (i = bms_next_member(retyped, i)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(target->rel), i - 1);

		if (!has_own_values(target->reg, column) || !may_change_values(history, column) ||
			!cdc_cast_loses_values(history, NameStr(column->attname),
								   cdc_sql_type(column->atttypid, -1)))
			continue;
		cdc_history_copy_aside(history, NameStr(column->attname));
		saved = bms_add_member(saved, i);
	}
	return saved;
}

/* Returns the attributes that have changed their type, and appends what the history needs. */
static Bitmapset *
compare_columns(const CdcTarget *target, bool add, StringInfo actions)
{
	Relation history = table_open(target->reg->options.history, RowExclusiveLock);
	TupleDesc desc = RelationGetDescr(target->rel);
	Bitmapset *retyped = NULL;

	check_period_columns(history, target->reg);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			follow_column(TupleDescAttr(desc, i), target->reg, history, add, actions))
			retyped = bms_add_member(retyped, i + 1);
	}
	table_close(history, NoLock);
	return retyped;
}

/* "computed" names the columns to which a command may have given other values. */
static void
follow_columns(CdcTarget *target, bool add, const List *computed)
{
	Oid history = target->reg->options.history;
	StringInfo actions = makeStringInfo();
	Bitmapset *retyped = compare_columns(target, add, actions);
	Bitmapset *rewritten = save_values(target, retyped);
	ErrorData *error = try_to_alter(history, actions->data);
	ListCell *cell;

	if (error != NULL)
		cannot_follow(history, error,
					  "Alter the history's column first, or rename it to keep its old values apart.");
	foreach(cell, computed)
	{
		AttrNumber attnum = get_attnum(target->reg->relid, lfirst(cell));

		if (attnum > 0 &&
			has_own_values(target->reg, TupleDescAttr(RelationGetDescr(target->rel), attnum - 1)) &&
			cdc_history_take_values(target, lfirst(cell), bms_is_member(attnum, rewritten)))
			rewritten = bms_add_member(rewritten, attnum);
	}
	if (retyped != NULL || rewritten != NULL)
		review_journal(target, retyped, rewritten);
	if (rewritten != NULL)
		ereport(
			NOTICE,
			(errmsg(
				 "history table \"%s\" keeps the values from before the change of type in columns named with \"_old\"",
				 get_rel_name(history)),
			 errdetail(
				 "Events from before the change can no longer be placed in it, and will be held.")));
}

static void
follow_version_type(CdcRegistration *reg)
{
	CdcShape *shape = reg->options.shape;
	Oid history = reg->options.history;
	ErrorData *error = try_to_alter(history, cdc_history_retype(reg));

	/* A view that was made before the first event can do with numeric. */
	if (error != NULL && shape->nparts == 1 && shape->parts[0].tag == CDC_TAG_INT &&
		get_atttype(history, get_attnum(history, CDC_VALID_FROM)) == NUMERICOID)
		cdc_shape_widen(shape);
	else if (error != NULL)
		cannot_follow(history, error,
					  "Its versions need another type. Drop the views on it for now; "
					  "version_type in cdc.register() settles the type from the start.");
}

/* Before events are applied. */
void
cdc_history_follow(CdcTarget *target)
{
	CdcRegistration *reg = target->reg;
	CdcScope scope;

	cdc_target_become_owner(target, &scope);
	cdc_scope_pin_formats(&scope);
	cdc_scope_for_new_types(&scope);
	cdc_check_table_privileges(reg->options.history);
	follow_identity(target->rel, reg->options.history);
	follow_columns(target, true, NIL);
	follow_version_type(reg);
	cdc_scope_end(&scope);
}

/*
 * At the end of an ALTER TABLE, which fails if the history cannot follow.  New
 * columns wait for the next event: they may yet be renamed to replace old ones.
 */
void
cdc_history_follow_command(CdcRegistration *reg, const List *computed)
{
	Oid owner = cdc_relation_owner(reg->relid);
	CdcTarget *target = cdc_target_open_columns(reg);
	CdcScope scope;

	if (owner != reg->owner && cdc_relation_owner(reg->options.history) == reg->owner)
	{
		ATExecChangeOwner(reg->options.history, owner, true, AccessExclusiveLock);
		CommandCounterIncrement();
	}
	cdc_target_become_owner(target, &scope);
	cdc_scope_pin_formats(&scope);
	follow_columns(target, false, computed);
	cdc_scope_end(&scope);
	cdc_target_close(target);
}

/* After the stored values of these attributes may have stopped being valid. */
void
cdc_history_review(CdcRegistration *reg, const Bitmapset *attributes)
{
	CdcTarget *target = cdc_target_open_columns(reg);
	CdcScope scope;

	cdc_target_become_owner(target, &scope);
	cdc_scope_pin_formats(&scope);
	review_journal(target, attributes, NULL);
	cdc_scope_end(&scope);
	cdc_target_close(target);
}

static void
rename_column(Oid history, const char *old_name, const char *new_name)
{
	cdc_execute("ALTER TABLE %s RENAME %s TO %s", cdc_sql_relation(history),
				quote_identifier(old_name), quote_identifier(new_name));
}

/* A column left from one that the target dropped makes way. */
void
cdc_history_rename_column(const CdcRegistration *reg, const char *old_name, const char *new_name)
{
	Oid history = reg->options.history;
	AttrNumber taken = get_attnum(history, new_name);

	if (get_attnum(history, old_name) <= 0)
		return;
	if (taken > 0 && !cdc_is_period_column(reg, new_name))
		rename_column(history, new_name, makeObjectName(new_name, NULL, psprintf("old%d", taken)));
	rename_column(history, old_name, new_name);
}
