/*
 * replay.c
 *	  A key's history rows, worked out in memory from its journal entries.
 *
 * We start from the history row that was in force just before the key's oldest
 * new entry, replay the journal from there, and replace that row and all later
 * ones.  An event in order thus costs the same however long the history.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "codec/sum.h"
#include "history/replay.h"

static void
copy_from_target(CdcSplice *splice, CdcRow *row, int number)
{
	const CdcRow *current = splice->change->target;
	int from = splice->target->columns[number].attnum - 1;

	if (current != NULL)
		cdc_row_set(row, splice->places[number], current->values[from], current->nulls[from]);
}

/* A default such as now() cannot be had twice; the target has what it gave. */
static CdcRow *
initial_row(CdcSplice *splice)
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
set_columns(CdcSplice *splice, CdcBytes values, bool add)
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
			cdc_row_set(row, place,
						cdc_sum_add(&column->type, row->values[place], row->nulls[place],
									list_make1(&value)),
						false);
		else
			row->values[place] = cdc_value_datum(&column->type, value, &row->nulls[place]);
	}
}

static void
replay_entry(CdcSplice *splice, const CdcEntry *entry)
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
		cdc_row_set(splice->row, splice->places[flag],
					BoolGetDatum(entry->kind == CDC_ENTRY_DELETE), false);
}

static bool
is_tracked(const CdcSplice *splice, int number)
{
	const CdcColumn *column = &splice->target->columns[number];

	return splice->places[number] >= 0 &&
		   (column->is_flag || bms_is_member(number, splice->target->reg->named));
}

/* A row that lacks a required value was never in the table: its events are held. */
static bool
row_exists(const CdcSplice *splice)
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
continues_open_row(const CdcSplice *splice)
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
take_ignored(CdcSplice *splice)
{
	for (int i = -1; (i = bms_next_member(splice->ignored, i)) >= 0;)
	{
		int place = splice->places[i];

		cdc_row_set(splice->open, place, splice->row->values[place], splice->row->nulls[place]);
	}
}

/* Records how the key stands once all the events of a version are in. */
static void
finish_version(CdcSplice *splice, CdcBytes version)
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
		cdc_row_set(splice->open, splice->to_place, at, false);
	splice->open = NULL;
	if (exists)
	{
		splice->open = cdc_row_copy(splice->rel, splice->row);
		cdc_row_set(splice->open, splice->from_place, at, false);
		splice->open->nulls[splice->to_place] = true;
		splice->inserts = lappend(splice->inserts, splice->open);
	}
}

/* Sets splice->row to the key's values just before its first new entry. */
static void
rewind_to(CdcSplice *splice, const CdcRow *base, bool late)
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
	foreach(cell,
			splice->change->has_past ? cdc_journal_read(splice->journal, first->key, since) : NIL)
	{
		if (cdc_bytes_compare(((CdcEntry *) lfirst(cell))->stamp.version, first->stamp.version) < 0)
			replay_entry(splice, lfirst(cell));
	}
}

/* An adopted row and an event at the least version would share valid_from. */
static bool
same_version(CdcSplice *splice, CdcBytes a, CdcBytes b)
{
	return cdc_bytes_equal(a, b) ||
		   (a.len == 0 && cdc_bytes_equal(b, cdc_version_least(splice->target->reg->shape)));
}

void
cdc_replay_key(CdcSplice *splice, const CdcKeyEntries *change, CdcRow *base)
{
	const CdcEntry *first = change->first;
	List *tail = change->may_be_late ?
					 cdc_journal_read(splice->journal, first->key, first->stamp.version) :
					 change->entries;
	bool late = list_length(tail) > list_length(change->entries) ||
				(base != NULL && !base->nulls[splice->to_place]);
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

bool
cdc_replay_needs_target(CdcSplice *splice)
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
