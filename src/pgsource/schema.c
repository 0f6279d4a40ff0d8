/*
 * schema.c
 *	  DDL on targets.  Of the source's text only quoted names and literals get into it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/distribution.h"
#include "catalog/access.h"
#include "catalog/match.h"
#include "common/execute.h"
#include "history/history.h"
#include "message/notes.h"
#include "pgsource/changes.h"
#include "pgsource/schema.h"
#include "subscription/targets.h"

/* The target's column for one of the source's.  NULL if it has none, or if that is excluded. */
static const char *
target_column(const CdcRegistration *reg, const char *source_name)
{
	CdcBytes name = cdc_string_bytes(source_name);

	if (cdc_is_excluded(&reg->options, name))
		return NULL;
	return cdc_match_field(&reg->options, name, cdc_relation_has_column, &reg->relid);
}

static const CdcRegistration *
options_of(Oid target)
{
	const CdcRegistration *reg = cdc_registration_read(target, NULL);

	return reg ? reg : cdc_registration_create(target);
}

static char *
type_sql(const CdcSourceColumn *column)
{
	int32 typmod;
	Oid type = cdc_local_type(column, &typmod);

	return cdc_sql_type(type, typmod);
}

static void
alter_table(Oid target, const char *command)
{
	cdc_execute("ALTER TABLE %s %s", cdc_sql_relation(target), command);
}

/* In the target's names.  NULL for a table without a key. */
static char *
key_sql(const CdcRegistration *reg, const CdcDefinition *table)
{
	char *list = reg->options.feed_column ?
					 pstrdup(quote_identifier(reg->options.feed_column)) :
					 NULL;
	ListCell *cell;

	foreach(cell, cdc_key_columns(table))
	{
		const char *source_name = ((CdcSourceColumn *) lfirst(cell))->name;
		const char *name = target_column(reg, source_name);

		list = psprintf("%s%s%s", list ? list : "", list ? ", " : "", quote_identifier(name ? name : source_name));
	}
	return list;
}

/* Makes room for another column of its name. */
static const char *
rename_aside(Oid target, const char *name, const char *label)
{
	const char *aside = cdc_name_aside(target, name, label);

	alter_table(target, psprintf("RENAME %s TO %s", quote_identifier(name), quote_identifier(aside)));
	return aside;
}

/* A keyless table's rows are found by all their values, which the source can no longer give. */
static void
keep_dropped(const CdcRegistration *reg, const CdcDefinition *before, CdcDefinition *table)
{
	ListCell *cell;

	table->dropped = list_copy(before->dropped);
	foreach(cell, before->columns)
	{
		const CdcSourceColumn *old = lfirst(cell);
		const char *name = target_column(reg, old->name);

		if (name == NULL || cdc_column_numbered(table, old->attnum) != NULL)
			continue;
		table->dropped = lappend(table->dropped, pstrdup(name));
		if (old->key_place == 0)
			alter_table(reg->relid, psprintf("ALTER %s DROP NOT NULL", quote_identifier(name)));
		if (reg->options.keyless)
			cdc_execute("UPDATE %s SET %s = NULL", cdc_sql_relation(reg->relid), quote_identifier(name));
	}
}

/* A column that was dropped at the source keeps its values, under another name if need be. */
static void
free_name(Oid target, CdcDefinition *table, const char *name)
{
	int place = cdc_name_position(table->dropped, name);

	if (place >= 0 && get_attnum(target, name) != InvalidAttrNumber)
		lfirst(list_nth_cell(table->dropped, place)) = unconstify(char *, rename_aside(target, name, "dropped"));
}

/* In two rounds, since columns may have swapped their names. */
static void
rename_columns(const CdcRegistration *reg, const CdcDefinition *before, CdcDefinition *table)
{
	List *present = NIL;
	List *wanted = NIL;
	ListCell *cell;
	ListCell *other;

	foreach(cell, table->columns)
	{
		const CdcSourceColumn *column = lfirst(cell);
		const CdcSourceColumn *old = cdc_column_numbered(before, column->attnum);
		const char *name = old ? target_column(reg, old->name) : NULL;
		const char *new_name = cdc_column_name_for(&reg->options, cdc_string_bytes(column->name));

		if (name == NULL || strcmp(old->name, column->name) == 0 || strcmp(name, new_name) == 0)
			continue;
		present = lappend(present, unconstify(char *, name));
		wanted = lappend(wanted, unconstify(char *, new_name));
	}
	foreach(cell, present)
	{
		if (cdc_name_position(wanted, lfirst(cell)) >= 0)
			lfirst(cell) = unconstify(char *, rename_aside(reg->relid, lfirst(cell), "renamed"));
	}
	forboth(cell, present, other, wanted)
	{
		free_name(reg->relid, table, lfirst(other));
		alter_table(reg->relid, psprintf("RENAME %s TO %s", quote_identifier(lfirst(cell)),
										 quote_identifier(lfirst(other))));
	}
}

/* Whether a copy can fill the column anew.  It would bring only its own feed's rows. */
static bool
may_be_emptied(const CdcRegistration *reg, const char *name)
{
	HeapTuple tuple = SearchSysCacheCopyAttName(reg->relid, name);

	return !((Form_pg_attribute) GETSTRUCT(tuple))->attnotnull &&
		   reg->options.feed_column == NULL && !reg->options.keyless;
}

/*
 * A type that the user chose stays.  If the values do not convert, or only with a loss, the
 * copy that follows brings them as events, and the history keeps the old ones apart.
 */
static void
change_type(const CdcRegistration *reg, const CdcSourceColumn *old, const CdcSourceColumn *column,
			bool copy_follows)
{
	const char *name = target_column(reg, column->name);
	char *type = type_sql(column);
	char *command;
	bool is_lossy;
	int32 typmod;

	if (name == NULL || strcmp(type_sql(old), type) == 0 ||
		get_atttype(reg->relid, get_attnum(reg->relid, name)) != cdc_local_type(old, &typmod))
		return;

	/* Citus's own error has no SQLSTATE, and would stop the other tables too. */
	if (cdc_distribution(reg->relid).column == get_attnum(reg->relid, name))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot change the type of distribution column \"%s\" to %s", name, type),
				 errhint("Call undistribute_table() on the target and its history, then cdc.resync(). "
						 "Distribute the target again once it has been copied.")));
	command = psprintf("ALTER TABLE %s ALTER %s TYPE %s", cdc_sql_relation(reg->relid), quote_identifier(name), type);
	is_lossy = copy_follows && column->key_place == 0 && may_be_emptied(reg, name) &&
			   cdc_cast_loses_values(reg->relid, name, type);
	if (!is_lossy &&
		(cdc_sql_try(command) == NULL ||
		 cdc_sql_try(psprintf("%s USING %s::pg_catalog.text::%s", command, quote_identifier(name), type)) == NULL))
		return;
	if (OidIsValid(reg->options.history) &&
		get_attnum(reg->options.history, name) != InvalidAttrNumber)
		(void) rename_aside(reg->options.history, name, "old");
	cdc_execute("%s USING NULL", command);
}

/*
 * The one element of an array literal, as a literal.  Not every type's elements are split at
 * commas.
 */
static char *
element_sql(const char *array)
{
	int length = (int) strlen(array);
	int first = 1;
	bool isnull;
	Datum element;

	if (length > 2 && array[1] != '"')
		return quote_literal_cstr(
			pnstrdup(array + 1, pg_mbcliplen(array + 1, length - 1, length - 2)));
	element =
		array_get_element(OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, array), TEXTOID, -1),
						  1, &first, -1, -1, false, TYPALIGN_INT, &isnull);
	return isnull ? "NULL" : quote_literal_cstr(TextDatumGetCString(element));
}

/* Only the rows that are there get the default. */
static void
add_with_default(Oid relid, const char *name, const CdcSourceColumn *column)
{
	name = quote_identifier(name);
	alter_table(relid, psprintf("ADD %s %s DEFAULT %s", name, type_sql(column),
								column->missing[0] != '\0' ? element_sql(column->missing) : "NULL"));
	alter_table(relid, psprintf("ALTER %s DROP DEFAULT", name));
}

static void
add_column(const CdcRegistration *reg, CdcDefinition *table, const CdcSourceColumn *column)
{
	CdcBytes field = cdc_string_bytes(column->name);
	const char *name = cdc_column_name_for(&reg->options, field);

	free_name(reg->relid, table, name);
	if (cdc_is_excluded(&reg->options, field) ||
		reg->options.unknown_columns == CDC_UNKNOWN_IGNORE ||
		get_attnum(reg->relid, name) != InvalidAttrNumber)
		return;
	add_with_default(reg->relid, name, column);
	if (OidIsValid(reg->options.history) &&
		get_attnum(reg->options.history, name) == InvalidAttrNumber)
		add_with_default(reg->options.history, name, column);
}

/* "before" is NULL if the target has followed no definition of this table yet. */
static void
alter_columns(Oid target, const CdcDefinition *before, CdcDefinition *table, bool copy_follows)
{
	const CdcRegistration *reg = options_of(target);
	ListCell *cell;

	if (before != NULL)
	{
		keep_dropped(reg, before, table);
		rename_columns(reg, before, table);
		reg = options_of(target);
	}
	foreach(cell, table->columns)
	{
		const CdcSourceColumn *column = lfirst(cell);
		const CdcSourceColumn *old = before ? cdc_column_numbered(before, column->attnum) : NULL;

		if (old != NULL)
			change_type(reg, old, column, copy_follows);
		if ((old == NULL && before != NULL) || target_column(reg, column->name) == NULL)
			add_column(reg, table, column);
	}
}

static bool
is_free(const char *schema, const char *name)
{
	return !OidIsValid(cdc_find_table(schema, name));
}

static void
move_table(Oid relid, const char *schema, const char *name)
{
	cdc_create_schema(schema);
	if (strcmp(get_rel_name(relid), name) != 0)
		alter_table(relid, psprintf("RENAME TO %s", quote_identifier(name)));
	if (strcmp(get_namespace_name(get_rel_namespace(relid)), schema) != 0)
		alter_table(relid, psprintf("SET SCHEMA %s", quote_identifier(schema)));
}

/* A target that the user has renamed keeps its name, as does one whose new name is taken. */
void
cdc_follow_name(const CdcSubscription *sub, CdcMember *member, const CdcDefinition *table)
{
	char *old_schema = cdc_target_schema(sub, member->source_schema);
	char *schema = cdc_target_schema(sub, table->schema);
	char *history = makeObjectName(table->name, NULL, "history");

	if (OidIsValid(member->target) &&
		member->target == cdc_find_table(old_schema, member->source_name) &&
		is_free(schema, table->name))
	{
		Oid old_history = options_of(member->target)->options.history;

		move_table(member->target, schema, table->name);
		if (OidIsValid(old_history) && is_free(schema, history) &&
			old_history == cdc_find_table(old_schema, makeObjectName(member->source_name, NULL, "history")))
			move_table(old_history, schema, history);
	}
	member->source_schema = pstrdup(table->schema);
	member->source_name = pstrdup(table->name);
}

/* For a change about which there is no doubt.  The caller saves the member. */
void
cdc_follow_definition(const CdcSubscription *sub, CdcMember *member, CdcDefinition *table)
{
	alter_columns(member->target, cdc_unpack_definition(member->definition), table, false);
	member->definition = cdc_pack_definition(table);
}

static void
refuse_target(Oid target, const char *why, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("table %s %s", cdc_sql_relation(target), why),
			 errhint("%s", hint)));
}

static void
check_usable(const CdcMember *member, const CdcRegistration *reg)
{
	ListCell *cell;

	cdc_check_right(reg->relid, CDC_OWN);
	if (OidIsValid(cdc_history_target(reg->relid)))
		refuse_target(reg->relid, "is the history of another table", "Rename it.");
	if (reg->options.sum_columns != NIL || reg->options.version_column != NULL ||
		reg->options.ignore_nulls)
		refuse_target(reg->relid, "cannot be made equal to its source",
					  "Clear its sum_columns, version_column and ignore_nulls.");
	if (cdc_has_notes(reg->relid, CDC_NOTE_EPOCH))
		refuse_target(reg->relid, "has versions above any that a subscription gives",
					  "Call cdc.reset() with keep_rows => true.");
	foreach(cell, cdc_members_with_target(reg->relid))
	{
		const CdcMember *other = lfirst(cell);

		if (other->subscription == member->subscription ? other->number != member->number :
														  reg->options.feed_column == NULL)
			refuse_target(
				reg->relid, psprintf("is the target of %s already", other->source_name),
				"Rename it, or use another schema. Several subscriptions can share a target that has a feed_column.");
	}
}

static bool
key_types_differ(const CdcDefinition *before, const CdcDefinition *table)
{
	ListCell *cell;

	foreach(cell, cdc_key_columns(table))
	{
		int32 typmod;
		const CdcSourceColumn *column = lfirst(cell);
		Oid old = cdc_local_type(cdc_column_numbered(before, column->attnum), &typmod);

		if (TypeCategory(old) != TypeCategory(cdc_local_type(column, &typmod)))
			return true;
	}
	return false;
}

/* What is known of the old keys is of no use.  */
static void
give_up_key(const CdcRegistration *reg)
{
	Oid constraint = InvalidOid;
	ListCell *cell;

	if (OidIsValid(reg->options.history) || reg->options.feed_column != NULL)
		refuse_target(
			reg->relid, "has a key that its source no longer has",
			"Its history or its other feeds depend on that key. "
			"Rename it and call cdc.unregister(), and a new target is made.");
	cdc_execute("SELECT cdc.reset(%u::pg_catalog.regclass)", reg->relid);
	(void) get_primary_key_attnos(reg->relid, true, &constraint);
	if (OidIsValid(constraint))
		alter_table(reg->relid, psprintf("DROP CONSTRAINT %s", quote_identifier(get_constraint_name(constraint))));
	foreach(cell, reg->options.key)
		alter_table(reg->relid, psprintf("ALTER %s DROP NOT NULL", quote_identifier(lfirst(cell))));
}

static Oid
create_target(const CdcSubscription *sub, const CdcDefinition *table)
{
	StringInfoData columns = cdc_small_buffer();
	ListCell *cell;

	foreach(cell, table->columns)
		appendStringInfo(&columns, "%s%s %s", columns.len > 0 ? ", " : "",
						 quote_identifier(((CdcSourceColumn *) lfirst(cell))->name),
						 type_sql(lfirst(cell)));
	return cdc_create_table(cdc_target_schema(sub, table->schema), table->name, columns.data);
}

/* Adds the key to a table that has none yet, and makes it a target. */
void
cdc_finish_target(const CdcSubscription *sub, const CdcMember *member, const CdcDefinition *table)
{
	char *key = key_sql(options_of(member->target), table);

	if (key != NULL)
		alter_table(member->target, psprintf("ADD PRIMARY KEY (%s)", key));
	cdc_register_member(sub, member->target, key, "");
}

/*
 * Before a copy.  Returns true if it has made a new table, with neither rows nor a key, for
 * which cdc_finish_target must follow.  The caller saves the member.
 */
bool
cdc_prepare_target(const CdcSubscription *sub, CdcMember *member, CdcDefinition *table)
{
	const CdcDefinition *before = OidIsValid(member->target) ?
									  cdc_unpack_definition(member->definition) :
									  NULL;
	bool is_new;

	cdc_follow_name(sub, member, table);
	if (!cdc_relation_exists(member->target))
		member->target = cdc_find_table(cdc_target_schema(sub, table->schema), table->name);
	is_new = !OidIsValid(member->target);
	if (is_new)
		member->target = create_target(sub, table);
	else
	{
		bool has_new_key = before != NULL &&
						   (!cdc_same_key(before, table) || key_types_differ(before, table));

		check_usable(member, options_of(member->target));
		if (has_new_key)
			give_up_key(options_of(member->target));
		alter_columns(member->target, before, table, true);
		if (has_new_key)
			cdc_finish_target(sub, member, table);
		else
			cdc_register_member(sub, member->target, key_sql(options_of(member->target), table), "");
	}
	member->definition = cdc_pack_definition(table);
	return is_new;
}

/* For a table that cannot be followed or, given NULL, has gone.  Its target stays as it is. */
void
cdc_member_set_aside(CdcSubscription *sub, CdcMember *member, const CdcDefinition *table)
{
	CdcMemberState state = table ? CDC_MEMBER_LEFT_OUT : CDC_MEMBER_DROPPED;
	const char
		*detail = table ? table->problem :
						  "The source has dropped it, or no longer publishes it under this name.";

	if (member->state != state || member->detail == NULL || strcmp(member->detail, detail) != 0)
		cdc_member_set_state(sub, member, state, detail);
}

static const char *
why_no_history(const CdcDefinition *table)
{
	ListCell *cell;

	if (cdc_key_columns(table) == NIL)
		return "It has no key, and so no history.";
	foreach(cell, table->columns)
	{
		const char *name = ((CdcSourceColumn *) lfirst(cell))->name;

		if (cdc_is_period_name(name, true))
			return psprintf("It has no history, which would need the name \"%s\" for a column of its own.", name);
	}
	return NULL;
}

/* What the user may not expect of a table that is followed, or NULL. */
const char *
cdc_remark_on(const CdcSubscription *sub, const CdcDefinition *table)
{
	const char *history = sub->history ? why_no_history(table) : NULL;

	if (table->unsent[0] == '\0')
		return history;
	return psprintf("The source does not send its generated columns: %s.%s%s", table->unsent,
					history ? " " : "", history ? history : "");
}
