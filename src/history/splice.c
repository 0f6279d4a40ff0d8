/*
 * splice.c
 *	  Bringing history rows up to date with new journal entries.
 *
 * For each key we start from the history row that was in force just before its
 * oldest new entry, replay the journal from there, and replace that row and all
 * later ones.  An event in order thus costs the same however long the history.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "codec/sum.h"
#include "history/history.h"
#include "writer/rows.h"

/* The new entries of one key. */
typedef struct Change
{
	const CdcEntry *first;
	int count;
	CdcRow *probe;	/* the key and the first version, as a history row */
	CdcRow *target; /* the target's row now, if it has been fetched */
} Change;

typedef struct Splice
{
	CdcTarget *target;
	const List *truncates;
	CdcMap *journal;
	Relation rel;
	int *places; /* of each of the target's columns in a history row, or -1 */
	Bitmapset *ignored;
	int from_place;
	int to_place;
	CdcType version_type;
	List *deletes; /* from each of these rows on */
	List *updates; /* current rows that events in order have reached */
	List *inserts;

	/* The key being replayed. */
	const Change *change;
	CdcRow *row;   /* NULL while it does not exist */
	CdcRow *open;  /* the history row that has no end yet */
	bool replaced; /* this version brings a whole row, so every column counts */
} Splice;

static void
set_value(CdcRow *row, int place, Datum value, bool isnull)
{
	row->values[place] = value;
	row->nulls[place] = isnull;
}

static void
copy_from_target(Splice *splice, CdcRow *row, int number)
{
	const CdcRow *current = splice->change->target;
	int from = splice->target->columns[number].attnum - 1;

	if (current != NULL)
		set_value(row, splice->places[number], current->values[from], current->nulls[from]);
}

/* A default such as now() cannot be had twice; the target has what it gave. */
static CdcRow *
initial_row(Splice *splice)
{
	CdcRow *row = cdc_row_create(splice->rel);

	for (int i = 0; i < splice->target->ncolumns; i++)
	{
		CdcColumn *column = &splice->target->columns[i];
		int place = splice->places[i];

		if (place < 0 || column->generated || !cdc_column_has_default(splice->target, column))
			continue;
		if (column->default_varies && !column->is_sum)
			copy_from_target(splice, row, i);
		else
			row->values[place] = cdc_column_default(splice->target, column, &row->nulls[place]);
	}
	return row;
}

static void
set_columns(Splice *splice, CdcBytes values, bool add)
{
	CdcRow *row = splice->row;
	CdcBytes value;
	int number;

	while (cdc_row_next(&values, &number, &value))
	{
		CdcColumn *column = &splice->target->columns[number];
		int place = splice->places[number];

		if (place < 0)
			continue;
		if (add && column->is_sum)
			set_value(row, place,
					  cdc_sum_add(&column->type, row->values[place], row->nulls[place],
								  list_make1(&value)),
					  false);
		else
			row->values[place] = cdc_value_datum(&column->type, value, &row->nulls[place]);
	}
}

static void
replay_entry(Splice *splice, const CdcEntry *entry)
{
	int flag = splice->target->flag_column;

	splice->replaced |= entry->kind == CDC_ENTRY_REPLACE;
	if (entry->kind == CDC_ENTRY_DELETE && flag < 0)
		splice->row = NULL;
	if (entry->kind != CDC_ENTRY_DELETE)
	{
		if (splice->row == NULL || cdc_entry_starts_afresh(entry))
			splice->row = initial_row(splice);
		if (entry->carried.len > 0)
			set_columns(splice, cdc_entry_carried(entry, flag < 0 ? splice->truncates : NIL),
						false);
		set_columns(splice, entry->row, entry->kind == CDC_ENTRY_SET);
	}
	if (splice->row != NULL && flag >= 0)
		set_value(splice->row, splice->places[flag], BoolGetDatum(entry->kind == CDC_ENTRY_DELETE),
				  false);
}

static bool
is_tracked(const Splice *splice, int number)
{
	const CdcColumn *column = &splice->target->columns[number];

	return splice->places[number] >= 0 &&
		   (column->is_flag || bms_is_member(number, splice->target->reg->named));
}

/* A row that lacks a required value was never in the table: its events are held. */
static bool
row_exists(const Splice *splice)
{
	for (int i = 0; splice->row != NULL && i < splice->target->ncolumns; i++)
	{
		if (splice->target->columns[i].not_null && is_tracked(splice, i) &&
			splice->row->nulls[splice->places[i]])
			return false;
	}
	return splice->row != NULL;
}

static bool
same_value(const CdcType *type, Datum a, Datum b)
{
	if (datum_image_eq(a, b, type->byval, type->len))
		return true;

	/* 1.0 and 1.00 are one value. */
	return (type->tag == CDC_TAG_NUMERIC || type->tag == CDC_TAG_JSONB) &&
		   DatumGetBool(FunctionCall2(
			   &lookup_type_cache(type->base, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo, a, b));
}

static bool
continues_open_row(const Splice *splice)
{
	const CdcRow *open = splice->open;
	const CdcRow *row = splice->row;

	for (int i = 0; i < splice->target->ncolumns; i++)
	{
		int place = splice->places[i];

		if (!(is_tracked(splice, i) || (splice->replaced && place >= 0)) ||
			bms_is_member(i, splice->ignored))
			continue;
		if (open->nulls[place] != row->nulls[place] ||
			(!row->nulls[place] && !same_value(&splice->target->columns[i].type,
											   open->values[place], row->values[place])))
			return false;
	}
	return true;
}

static void
take_ignored(Splice *splice)
{
	for (int i = -1; (i = bms_next_member(splice->ignored, i)) >= 0;)
	{
		int place = splice->places[i];

		set_value(splice->open, place, splice->row->values[place], splice->row->nulls[place]);
	}
}

/* Records how the key stands once all the events of a version are in. */
static void
finish_version(Splice *splice, CdcBytes version)
{
	bool exists = row_exists(splice);
	bool continues = splice->open != NULL && exists && continues_open_row(splice);
	Datum at;

	splice->replaced = false;
	if (continues)
	{
		take_ignored(splice);
		return;
	}
	at = cdc_history_version(splice->target->reg->shape, &splice->version_type, version);
	if (splice->open != NULL)
		set_value(splice->open, splice->to_place, at, false);
	splice->open = NULL;
	if (exists)
	{
		splice->open = cdc_row_copy(splice->rel, splice->row);
		set_value(splice->open, splice->from_place, at, false);
		splice->open->nulls[splice->to_place] = true;
		splice->inserts = lappend(splice->inserts, splice->open);
	}
}

/* Sets splice->row to the key's values just before its first new entry. */
static void
rewind_to(Splice *splice, const CdcRow *base, bool late)
{
	const CdcEntry *first = splice->change->first;
	CdcBytes since = CDC_NO_BYTES;
	ListCell *cell;

	splice->row = base ? cdc_row_copy(splice->rel, base) : NULL;

	/* An ignored column shows its interval's last value, not the one we need. */
	if (base != NULL && (!late || splice->ignored == NULL))
		return;
	if (cdc_bytes_compare(first->cleared, first->stamp.version) < 0 &&
		splice->target->flag_column < 0)
		since = first->cleared;
	splice->row = NULL;
	foreach(cell, cdc_journal_read(splice->journal, first->key, since))
	{
		if (cdc_bytes_compare(((CdcEntry *) lfirst(cell))->stamp.version, first->stamp.version) < 0)
			replay_entry(splice, lfirst(cell));
	}
}

/* An adopted row and an event at the least version would share valid_from. */
static bool
same_version(Splice *splice, CdcBytes a, CdcBytes b)
{
	return cdc_bytes_equal(a, b) ||
		   (a.len == 0 && cdc_bytes_equal(b, cdc_version_least(splice->target->reg->shape)));
}

static void
replay_key(Splice *splice, const Change *change, CdcRow *base)
{
	List *tail =
		cdc_journal_read(splice->journal, change->first->key, change->first->stamp.version);
	bool late =
		list_length(tail) > change->count || (base != NULL && !base->nulls[splice->to_place]);
	int first_insert = list_length(splice->inserts);

	splice->change = change;
	rewind_to(splice, base, late);
	splice->open = base;
	splice->replaced = false;
	if (base == NULL || late)
		splice->deletes = lappend(splice->deletes, base ? base : change->probe);
	if (base != NULL && splice->row != NULL)
		take_ignored(splice);
	if (base != NULL && late)
	{
		base->nulls[splice->to_place] = true;
		splice->inserts = lappend(splice->inserts, base);
		first_insert++;
	}
	for (int i = 0; i < list_length(tail); i++)
	{
		const CdcEntry *entry = list_nth(tail, i);

		CHECK_FOR_INTERRUPTS();
		replay_entry(splice, entry);
		if (i + 1 == list_length(tail) ||
			!same_version(splice, entry->stamp.version,
						  ((CdcEntry *) list_nth(tail, i + 1))->stamp.version))
			finish_version(splice, entry->stamp.version);
	}
	if (base != NULL && !late && (splice->open != base || splice->ignored != NULL))
		splice->updates = lappend(splice->updates, base);

	/* A new current row shows the user's own columns as the target has them. */
	for (int i = 0; splice->open != NULL && list_length(splice->inserts) > first_insert &&
					i < splice->target->ncolumns;
		 i++)
	{
		if (splice->places[i] >= 0 && !is_tracked(splice, i))
			copy_from_target(splice, splice->open, i);
	}
}

static int
compare_entries(const ListCell *a, const ListCell *b)
{
	const CdcEntry *first = lfirst(a);
	const CdcEntry *second = lfirst(b);
	int order = cdc_bytes_compare(first->key, second->key);

	return order != 0 ? order : cdc_stamp_compare(&first->stamp, &second->stamp);
}

/* Writes the entries to the journal, and groups them by key. */
static List *
record_entries(Splice *splice, List *entries)
{
	List *changes = NIL;
	ListCell *cell;

	list_sort(entries, compare_entries);
	foreach(cell, entries)
	{
		const CdcEntry *entry = lfirst(cell);
		Change *change = changes ? llast(changes) : NULL;

		if (change == NULL || !cdc_bytes_equal(change->first->key, entry->key))
		{
			change = palloc0(sizeof(Change));
			change->first = entry;
			changes = lappend(changes, change);
		}
		else if (compare_entries(cell - 1, cell) == 0)
			continue;
		change->count++;
		cdc_journal_write(splice->journal, entry);
	}
	cdc_map_flush(splice->journal);
	return changes;
}

static bool
needs_target_rows(Splice *splice)
{
	for (int i = 0; i < splice->target->ncolumns; i++)
	{
		CdcColumn *column = &splice->target->columns[i];

		if (splice->places[i] >= 0 &&
			(!is_tracked(splice, i) ||
			 (cdc_column_has_default(splice->target, column) && column->default_varies)))
			return true;
	}
	return false;
}

/* Returns, for each change, the history row in force just before it. */
static CdcRow **
fetch_rows(Splice *splice, List *changes, const char *below, const char *at_least)
{
	CdcTarget *target = splice->target;
	List *keys = NIL;
	List *probes = NIL;
	CdcRow **current = NULL;
	ListCell *cell;

	foreach(cell, changes)
	{
		Change *change = lfirst(cell);
		CdcRow *key = cdc_row_of_key(target, change->first->row);

		change->probe = cdc_row_create(splice->rel);
		for (int i = 0; i < target->nkeys; i++)
		{
			int from = target->columns[target->keys[i]].attnum - 1;

			set_value(change->probe, splice->places[target->keys[i]], key->values[from],
					  key->nulls[from]);
		}
		set_value(change->probe, splice->from_place,
				  cdc_history_version(target->reg->shape, &splice->version_type,
									  change->first->stamp.version),
				  false);
		keys = lappend(keys, key);
		probes = lappend(probes, change->probe);
	}
	if (needs_target_rows(splice))
		current = cdc_rows_lookup(target, target->rel, "OFFSET 0", "true", keys);
	for (int i = 0; current != NULL && i < list_length(changes); i++)
		((Change *) list_nth(changes, i))->target = current[i];

	return cdc_rows_lookup(
		target, splice->rel,
		psprintf("AND t." CDC_VALID_FROM " %s ORDER BY t." CDC_VALID_FROM " DESC LIMIT 1", below),
		psprintf("t." CDC_VALID_TO " IS NULL OR t." CDC_VALID_TO " %s", at_least), probes);
}

static void
describe_history(Splice *splice)
{
	CdcTarget *target = splice->target;
	Oid relid = target->reg->history;

	splice->rel = table_open(relid, RowExclusiveLock);
	splice->places = palloc(sizeof(int) * target->ncolumns);
	for (int i = 0; i < target->ncolumns; i++)
	{
		const CdcColumn *column = &target->columns[i];

		splice->places[i] = column->attnum != 0 ? get_attnum(relid, column->name) - 1 : -1;
		if (splice->places[i] >= 0 &&
			cdc_name_position(target->reg->history_ignore, column->name) >= 0)
			splice->ignored = bms_add_member(splice->ignored, i);
	}
	splice->from_place = get_attnum(relid, CDC_VALID_FROM) - 1;
	splice->to_place = get_attnum(relid, CDC_VALID_TO) - 1;
	cdc_type_init(&splice->version_type, get_atttype(relid, (AttrNumber) (splice->from_place + 1)),
				  -1);
}

static char *
update_sql(const Splice *splice)
{
	const CdcTarget *target = splice->target;
	StringInfoData set;

	initStringInfo(&set);
	appendStringInfo(&set, CDC_VALID_TO " = k.c%d", splice->to_place + 1);
	for (int i = -1; (i = bms_next_member(splice->ignored, i)) >= 0;)
	{
		if (!TupleDescAttr(RelationGetDescr(splice->rel), splice->places[i])->attgenerated)
			appendStringInfo(&set, ", %s = k.c%d", quote_identifier(target->columns[i].name),
							 splice->places[i] + 1);
	}
	return psprintf("UPDATE %s SET %s FROM %s WHERE %s AND t." CDC_VALID_FROM " OPERATOR(pg_catalog.=) k.c%d",
					cdc_rows_table(splice->rel), set.data, cdc_rows_given(splice->rel),
					cdc_rows_same_key(target, splice->rel), splice->from_place + 1);
}

/*
 * The entries are those of events just applied to the target, each with at least
 * the key in its row.  "truncates" has the stamps of all the target's truncates.
 */
void
cdc_history_splice(CdcTarget *target, List *entries, const List *truncates)
{
	Splice splice = {.target = target, .truncates = truncates};
	const char *at_least;
	List *changes;
	CdcRow **bases;
	CdcScope scope;

	cdc_target_become_owner(target, &scope);
	cdc_scope_pin_formats(&scope);
	describe_history(&splice);
	at_least = psprintf("OPERATOR(pg_catalog.>=) k.c%d", splice.from_place + 1);
	splice.journal = cdc_map_open(CDC_JOURNAL, target->reg->id, NULL);

	changes = record_entries(&splice, entries);
	bases = fetch_rows(&splice, changes,
					   psprintf("OPERATOR(pg_catalog.<) k.c%d", splice.from_place + 1), at_least);
	for (int i = 0; i < list_length(changes); i++)
		replay_key(&splice, list_nth(changes, i), bases[i]);
	cdc_rows_run(target, splice.rel,
				 psprintf("DELETE FROM %s USING %s WHERE %s AND t." CDC_VALID_FROM " %s",
						  cdc_rows_table(splice.rel), cdc_rows_given(splice.rel),
						  cdc_rows_same_key(target, splice.rel), at_least),
				 splice.deletes, NULL, NULL);
	cdc_rows_run(target, splice.rel, update_sql(&splice), splice.updates, NULL, NULL);
	cdc_rows_insert_all(target, splice.rel, splice.inserts);

	cdc_map_close(splice.journal);
	table_close(splice.rel, NoLock);
	cdc_scope_end(&scope);
}
