/*
 * sides.c
 *	  Converting a snapshot's rows, reading the target's, and pairing them by key.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/feed.h"
#include "catalog/key.h"
#include "catalog/present.h"
#include "common/guard.h"
#include "common/progress.h"
#include "engine/fold/row.h"
#include "engine/intake/convert.h"
#include "engine/snapshot/sides.h"
#include "state/states.h"
#include "writer/rows.h"

#define BATCH_SIZE (128 * 1024)

/* The first byte of a record, so that a key's come in this order. */
typedef enum Side
{
	SIDE_TARGET, /* then a hash, and the key's columns */
	SIDE_STATE,
	SIDE_NEWER_STATE, /* then, in place of a hash, the flags below */
	SIDE_SOURCE,	  /* then a hash, and the row */
	SIDE_BAD_SOURCE	  /* the same, but a value could not be converted */
} Side;

#define PAST_A_ROW 0x01
#define PAST_AN_ABSENCE 0x02

struct CdcSides
{
	CdcApplier *applier;
	CdcTarget *target;
	MemoryContext context;
	MemoryContext scratch;
	CdcSorter *sorter;
	StringInfoData record;
	StringInfoData key;
	StringInfoData row;

	/* The source. */
	CdcConverter converter;
	StringInfoData batch;
	CdcBytes rest; /* of the batch */
	bool key_only; /* the row at its start has failed once */
	List *feeds;   /* of CdcBytes */
	CdcSpool *without_key;

	/* The target. */
	const CdcSnapshotMark *mark;
	bool all_states;
	CdcRules rules; /* for reading states */
	int *numbers;	/* of the columns that are read */
	int count;
	int key_places[INDEX_MAX_KEYS];
	int *starts; /* of their values in the row */

	/* Pairing. */
	CdcBytes next_key; /* empty if no record is in hand */
	CdcBytes next_record;
	bool at_end;
	bool had_source; /* the key before had */
};

CdcSides *
cdc_sides_begin(CdcApplier *applier, const CdcEventSource *source)
{
	CdcSides *sides = palloc(sizeof(CdcSides));

	*sides = (CdcSides){applier, applier->target, CurrentMemoryContext};
	sides->scratch = AllocSetContextCreate(sides->context, "cdc snapshot", ALLOCSET_DEFAULT_SIZES);
	sides->sorter = cdc_sorter_create();
	sides->without_key = cdc_spool_create();
	initStringInfo(&sides->record);
	initStringInfo(&sides->key);
	initStringInfo(&sides->row);
	initStringInfo(&sides->batch);
	cdc_converter_init(&sides->converter, sides->target, source->unchecked);
	if (applier->reg->options.feed_column == NULL)
		sides->feeds = list_make1(palloc0(sizeof(CdcBytes)));
	return sides;
}

static inline void
put_record(CdcSides *sides, CdcBytes key, Side side, uint64 hash, CdcBytes row)
{
	char *out;

	sides->record.len = 0;
	out = cdc_reserve(&sides->record, 1 + sizeof(hash) + row.len);
	*out++ = (char) side;
	cdc_written(&sides->record, cdc_write_raw(cdc_write_uint64(out, hash), row));
	cdc_sorter_put(sides->sorter, key, cdc_buffer_bytes(&sides->record));
}

/* Whether the snapshot speaks for the key, or for the feed that begins it. */
bool
cdc_sides_have_feed(const CdcSides *sides, CdcBytes key)
{
	for (int i = list_length(sides->feeds) - 1; i >= 0; i--)
	{
		const CdcBytes *feed = list_nth(sides->feeds, i);

		if (feed->len == 0 || cdc_bytes_start_with(key, *feed))
			return true;
	}
	return false;
}

static void
add_feed(CdcSides *sides, CdcBytes key)
{
	MemoryContext old = MemoryContextSwitchTo(sides->context);

	sides->feeds = lappend(sides->feeds, palloc(sizeof(CdcBytes)));
	*(CdcBytes *) llast(sides->feeds) = cdc_bytes_copy(cdc_feed_of_key(sides->target->reg, key));
	MemoryContextSwitchTo(old);
}

static bool
convert_rows(void *arg)
{
	CdcSides *sides = arg;

	while (sides->rest.len > 0)
	{
		CdcBytes rest = sides->rest;
		CdcBytes row = cdc_get_bytes(&rest);
		CdcEvent event = {.op = CDC_OP_UPDATE, .stamp = {.rank = CDC_RANK_SNAPSHOT}};

		MemoryContextReset(sides->scratch);
		if (sides->key_only)
			cdc_convert_key(&sides->converter, row, CDC_NO_BYTES, &event);
		else
			cdc_convert_row(&sides->converter, row, CDC_NO_BYTES, &event);
		put_record(sides, event.key, sides->key_only ? SIDE_BAD_SOURCE : SIDE_SOURCE,
				   cdc_hash(event.row, 0), row);
		if (!cdc_sides_have_feed(sides, event.key))
			add_feed(sides, event.key);
		cdc_progress_add(1);
		sides->rest = rest;
		sides->key_only = false;
	}
	return true;
}

/* A row that will be held for a bad value must still keep its key from being deleted. */
static void
convert_batch(CdcSides *sides)
{
	MemoryContext old = MemoryContextSwitchTo(sides->scratch);
	ErrorData *error;
	CdcScope scope;

	cdc_target_become_owner(sides->target, &scope);
	cdc_scope_pin_formats(&scope);
	sides->rest = cdc_buffer_bytes(&sides->batch);
	while (!cdc_guard_all(convert_rows, sides, &error))
	{
		if (!cdc_is_bad_input(&sides->converter, error))
			ReThrowError(error);
		if (sides->key_only)
			cdc_spool_put(sides->without_key, cdc_get_bytes(&sides->rest));
		sides->key_only = !sides->key_only;
	}
	cdc_scope_end(&scope);
	MemoryContextSwitchTo(old);
	sides->batch.len = 0;
}

/* A typed row, as cdc_input_next takes them. */
void
cdc_sides_add(CdcSides *sides, CdcBytes row)
{
	cdc_put_bytes(&sides->batch, row);
	if (sides->batch.len >= BATCH_SIZE)
		convert_batch(sides);
}

/* Returns how many of the rows have a key. */
int64
cdc_sides_end_source(CdcSides *sides)
{
	convert_batch(sides);
	return cdc_sorter_count(sides->sorter);
}

/* Of CdcBytes: those that the snapshot has rows of.  Without feed_column, one that is empty. */
List *
cdc_sides_feeds(const CdcSides *sides)
{
	return sides->feeds;
}

/* The rows whose key is null or cannot be read. */
CdcSpool *
cdc_sides_without_key(const CdcSides *sides)
{
	return sides->without_key;
}

static void
add_target_row(TupleTableSlot *slot, void *arg)
{
	CdcSides *sides = arg;
	CdcTarget *target = sides->target;
	StringInfo row = &sides->row;
	CdcBytes parts[INDEX_MAX_KEYS];
	uint64 hash;
	int end;

	row->len = sides->key.len = 0;
	for (int i = 0; i < sides->count; i++)
	{
		cdc_put_varint(row, sides->numbers[i]);
		sides->starts[i] = row->len;
		cdc_put_value(row, &target->columns[sides->numbers[i]].type, slot->tts_values[i],
					  slot->tts_isnull[i]);
	}
	hash = cdc_hash(cdc_buffer_bytes(row), 0);

	/* The key's columns are appended, so the buffer must not move meanwhile. */
	end = row->len;
	(void) cdc_reserve(row, end + 2 * CDC_MAX_VARINT);
	for (int i = 0; i < target->nkeys; i++)
	{
		int start = sides->starts[sides->key_places[i]];
		CdcBytes rest = cdc_bytes(row->data + start, end - start);

		parts[i] = cdc_get_bytes(&rest);
	}
	cdc_put_key(&sides->key, target->reg->columns.key_kinds, parts);
	if (!cdc_sides_have_feed(sides, cdc_buffer_bytes(&sides->key)))
		return;
	cdc_put_key_columns(row, target, cdc_bytes(row->data, end));
	put_record(sides, cdc_buffer_bytes(&sides->key), SIDE_TARGET, hash,
			   cdc_bytes(row->data + end, row->len - end));
}

static char *
target_query(CdcSides *sides)
{
	const CdcTarget *target = sides->target;
	StringInfoData list;

	initStringInfo(&list);
	sides->numbers = palloc(sizeof(int) * target->ncolumns);
	sides->starts = palloc(sizeof(int) * target->ncolumns);
	for (int i = -1; (i = bms_next_member(sides->mark->columns, i)) >= 0;)
	{
		for (int part = 0; part < target->nkeys; part++)
		{
			if (target->keys[part] == i)
				sides->key_places[part] = sides->count;
		}
		sides->numbers[sides->count++] = i;
		appendStringInfo(&list, ", t.%s", quote_identifier(target->columns[i].name));
	}
	return psprintf("SELECT %s FROM %s%s", list.data + 2, cdc_rows_table(target->rel),
					target->flag_column < 0 ?
						"" :
						psprintf(" WHERE t.%s IS NOT TRUE",
								 quote_identifier(target->columns[target->flag_column].name)));
}

static uint64
past_flags(CdcSides *sides, CdcBytes value)
{
	MemoryContext old = MemoryContextSwitchTo(sides->scratch);
	const CdcStamp *stamp = &sides->mark->stamp;
	uint64 flags = 0;
	CdcKeyState state;

	cdc_state_load(&state, &sides->rules, value);
	if (cdc_state_is_past(&state, stamp, sides->mark->columns, false))
		flags |= PAST_A_ROW;
	if (cdc_state_is_past(&state, stamp, sides->rules.settable, true))
		flags |= PAST_AN_ABSENCE;
	MemoryContextSwitchTo(old);
	MemoryContextReset(sides->scratch);
	return flags;
}

static bool
add_state(CdcBytes key, CdcBytes value, void *arg)
{
	CdcSides *sides = arg;
	bool newer =
		cdc_bytes_compare(cdc_map_types[CDC_STATE].version(value), sides->mark->stamp.version) > 0;

	if ((newer || sides->all_states) && cdc_sides_have_feed(sides, key))
		put_record(sides, key, newer ? SIDE_NEWER_STATE : SIDE_STATE,
				   newer ? past_flags(sides, value) : 0, CDC_NO_BYTES);
	return true;
}

/* Reads the mark's columns, and the states: all of them, or those above its version. */
void
cdc_sides_read_target(CdcSides *sides, const CdcSnapshotMark *mark, bool all_states)
{
	CdcScope scope;

	sides->mark = mark;
	sides->all_states = all_states;
	sides->rules = cdc_target_rules(sides->target);
	cdc_target_begin_reading(sides->target, &scope);
	cdc_sql_run(target_query(sides), NULL, add_target_row, sides);
	cdc_scope_end(&scope);
	cdc_states_visit(sides->target, all_states ? CDC_NO_BYTES : mark->stamp.version, add_state,
					 sides);
}

static void
refuse_repeated_key(const CdcSides *sides, CdcBytes row)
{
	StringInfoData key = cdc_small_buffer();

	cdc_put_key_columns(&key, sides->target, row);
	ereport(ERROR,
			(errcode(ERRCODE_CARDINALITY_VIOLATION),
			 errmsg("the snapshot of table \"%s\" has key %s more than once", cdc_target_name(sides->target),
					cdc_json_text(cdc_row_json(sides->target->reg, cdc_buffer_bytes(&key), false))),
			 errhint("Nothing was applied. If the source holds several snapshots, choose one with filter.")));
}

static inline bool
peek(CdcSides *sides)
{
	if (sides->next_key.len == 0 && !sides->at_end)
		sides->at_end = !cdc_sorter_next(sides->sorter, &sides->next_key, &sides->next_record);
	return !sides->at_end;
}

/* The source's record is a key's last, so it need not be copied. */
bool
cdc_sides_next(CdcSides *sides, CdcKeySides *key)
{
	uint64 target_hash = 0;
	uint64 flags = 0;

	if (!peek(sides))
		return false;
	if (sides->had_source && cdc_bytes_equal(sides->next_key, cdc_buffer_bytes(&sides->key)))
	{
		(void) cdc_get_raw(&sides->next_record, 1 + sizeof(uint64));
		refuse_repeated_key(sides, sides->next_record);
	}
	sides->key.len = sides->row.len = 0;
	cdc_put_raw(&sides->key, sides->next_key);
	*key = (CdcKeySides){cdc_buffer_bytes(&sides->key)};
	do
	{
		CdcBytes record = sides->next_record;
		Side side = (Side) cdc_get_byte(&record);
		uint64 hash = cdc_get_uint64(&record);

		sides->next_key = CDC_NO_BYTES;
		sides->had_source = side >= SIDE_SOURCE;
		key->has_state |= side == SIDE_STATE || side == SIDE_NEWER_STATE;
		key->newer |= side == SIDE_NEWER_STATE;
		if (side == SIDE_NEWER_STATE)
			flags = hash;
		else if (side == SIDE_TARGET)
		{
			target_hash = hash;
			cdc_put_raw(&sides->row, record);
			key->target = cdc_buffer_bytes(&sides->row);
		}
		else if (sides->had_source)
		{
			key->source = record;
			key->hash = side == SIDE_SOURCE ? hash : 0;
			key->equal = side == SIDE_SOURCE && key->target.len > 0 && hash == target_hash;
		}
	} while (!sides->had_source && peek(sides) && cdc_bytes_equal(sides->next_key, key->key));
	key->is_past = (flags & (sides->had_source ? PAST_A_ROW : PAST_AN_ABSENCE)) != 0;
	return true;
}

void
cdc_sides_end(CdcSides *sides)
{
	cdc_sorter_free(sides->sorter);
	cdc_spool_free(sides->without_key);
	MemoryContextDelete(sides->scratch);
}
