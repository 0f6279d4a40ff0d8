/*
 * rekey.c
 *	  Swaps under a deferrable key, and Debezium's delete and insert.
 *
 * While its key is deferred, a source can have two rows at one key, and the target
 * only the later one.  So we note each row that arrives at a key.  If the same
 * transaction then changes a row of that key that looks otherwise, it means the
 * earlier one, and must leave ours alone.  That takes whole old rows, which a
 * source with a deferrable key has to send.
 *
 * Debezium sends a key change as a delete and an insert at one position.  If the insert
 * lacks a large value, it becomes a key change again, placed just before the delete.
 */
#include "postgres.h"

#include "codec/json.h"
#include "ingest/draft.h"
#include "ingest/notes.h"
#include "ingest/rekey.h"

#define MAX_CANDIDATES 16

typedef struct Arrival
{
	bool moved;
	bool whole;		/* its own old row showed that the source sends whole ones */
	CdcBytes image; /* for each field, its name and a hash of its value */
} Arrival;

/* Stored in cdc.notes, as are the hashes of hash_value. */
static CdcBytes
key_subject(CdcNoteKind kind, const CdcDraft *draft, bool old)
{
	const CdcPosition *position = &draft->change->position;
	StringInfoData subject = cdc_note_subject(kind);
	uint64 transaction = position->parts[0].small;

	if (transaction == 0 || draft->message->rekeying == CDC_REKEY_BY_PAIR)
		transaction = position->transaction;
	if (transaction == (uint64) CDC_NO_TRANSACTION)
		transaction = cdc_hash(draft->message->text, 0);
	cdc_put_uint64(&subject, transaction);
	cdc_put_uint64(&subject, cdc_draft_hash_key(draft, old, 0));
	return cdc_buffer_bytes(&subject);
}

/* Bytes that compare as the changes of one transaction do. */
static CdcBytes
order_of(const CdcChange *change)
{
	StringInfoData order = cdc_small_buffer();

	cdc_put_uint64(&order, change->position.parts[1].small);
	cdc_put_uint64(&order, change->position.parts[2].small);
	return cdc_buffer_bytes(&order);
}

/* The last one before this change.  Repeats add them out of order, so we look at a few. */
static bool
find_arrival(const CdcDraft *draft, Arrival *arrival)
{
	bool by_arrival = draft->change->position.kind == CDC_POSITION_NONE;
	CdcBytes own = order_of(draft->change);
	CdcBytes best = CDC_NO_BYTES;
	int earlier = 0;
	CdcBytes value;
	CdcScan scan;

	cdc_notes_scan(&scan, draft->lane->reg->relid, key_subject(CDC_NOTE_ARRIVAL, draft, true));
	while (earlier < MAX_CANDIDATES && cdc_notes_next(&scan, &value))
	{
		CdcBytes order = cdc_get_raw(&value, own.len);

		if (!by_arrival && cdc_bytes_compare(order, own) >= 0)
			continue;
		earlier++;
		if (cdc_bytes_compare(order, best) <= 0)
			continue;
		best = order;
		arrival->moved = cdc_get_byte(&value) != 0;
		arrival->whole = cdc_get_byte(&value) != 0;
		arrival->image = value;
	}
	cdc_scan_close(&scan);
	return earlier > 0;
}

/* Most targets have none, which spares a search for each change. */
static bool
has_arrivals(CdcLane *lane)
{
	if (!lane->knows_arrivals)
		lane->has_arrivals |= cdc_has_notes(lane->reg->relid, CDC_NOTE_ARRIVAL);
	lane->knows_arrivals = true;
	return lane->has_arrivals;
}

static uint64
hash_value(const CdcNode *value)
{
	return value == NULL || value->kind == CDC_NODE_NULL ? 0 : cdc_node_hash(value, 0);
}

/* wal2json may leave nulls out of a whole old row. */
static bool
looks_the_same(const CdcDraft *draft, const CdcNode *row, Arrival arrival)
{
	while (arrival.image.len > 0)
	{
		const CdcNode *value = cdc_node_member(row, cdc_get_bytes(&arrival.image));

		if (cdc_get_uint64(&arrival.image) != hash_value(value) &&
			(value ? !cdc_is_placeholder(&draft->options->placeholder, value) : arrival.whole))
			return false;
	}
	return true;
}

static bool
old_row_is_whole(const CdcChange *change)
{
	for (cdc_each_child(value, change->row))
	{
		if (value->kind != CDC_NODE_NULL && cdc_node_member(change->old, value->name) == NULL)
			return false;
	}
	return change->old != NULL;
}

static void
put_image(StringInfo buf, const CdcDraft *draft, const CdcNode *row, const CdcNode *except)
{
	for (cdc_each_child(value, row))
	{
		if (value->optional || cdc_node_member(except, value->name) != NULL ||
			cdc_is_placeholder(&draft->options->placeholder, value))
			continue;
		cdc_put_bytes(buf, value->name);
		cdc_put_uint64(buf, hash_value(value));
	}
}

static CdcBytes
add_arrival(const CdcDraft *draft)
{
	CdcBytes subject = key_subject(CDC_NOTE_ARRIVAL, draft, false);
	StringInfoData value = cdc_small_buffer();

	cdc_put_raw(&value, order_of(draft->change));
	cdc_put_byte(&value, draft->moves);
	cdc_put_byte(&value, old_row_is_whole(draft->change));
	put_image(&value, draft, draft->change->row, NULL);
	put_image(&value, draft, draft->change->old, draft->change->row);
	cdc_notes_add(draft->lane->reg->relid, subject, cdc_buffer_bytes(&value));
	draft->lane->has_arrivals = true;
	return subject;
}

/* An old row of a key and nulls looks like a key alone. */
static bool
may_have_old_row(const CdcDraft *draft)
{
	return draft->has_old_row ||
		   (draft->change->old != NULL && draft->change->source_key >= CDC_KEY_SUSPECT);
}

/*
 * A row also looks otherwise if a change in between has yet to come.  That is the
 * likelier cause for messages that travel singly, from a source with a primary key.
 */
static bool
trusts_order(const CdcDraft *draft)
{
	return draft->message->rekeying == CDC_REKEY_IN_TRANSACTION &&
		   draft->change->source_key != CDC_KEY_PRIMARY;
}

/* For a row that leaves a key at which we have seen none arrive. */
static void
add_exit(const CdcDraft *draft)
{
	StringInfoData value = cdc_small_buffer();

	cdc_put_raw(&value, order_of(draft->change));
	put_image(&value, draft, draft->change->old, NULL);
	cdc_notes_add(draft->lane->reg->relid, key_subject(CDC_NOTE_EXIT, draft, true),
				  cdc_buffer_bytes(&value));
}

/* Whether the later exit of another row came first, and so will take this one along. */
static bool
comes_too_late(const CdcDraft *draft)
{
	CdcBytes own = order_of(draft->change);
	bool late = false;
	CdcBytes value;
	CdcScan scan;

	cdc_notes_scan(&scan, draft->lane->reg->relid, key_subject(CDC_NOTE_EXIT, draft, false));
	for (int i = 0; i < MAX_CANDIDATES && !late && cdc_notes_next(&scan, &value); i++)
		late = cdc_bytes_compare(cdc_get_raw(&value, own.len), own) > 0 &&
			   !looks_the_same(draft, draft->change->row, (Arrival){.image = value});
	cdc_scan_close(&scan);
	return late;
}

CdcWhichRow
cdc_which_row(CdcDraft *draft, CdcObstacle *obstacle)
{
	const CdcChange *change = draft->change;
	bool leaves = draft->moves || change->op == CDC_OP_DELETE;
	int told = draft->options->key_swap;
	Arrival arrival = {0};
	bool same;
	bool twins;

	if (change->source_key == CDC_KEY_DEFERRABLE && told == 0 &&
		(draft->moves || change->op == CDC_OP_INSERT) && comes_too_late(draft))
	{
		*obstacle = (CdcObstacle){
			CDC_REASON_KEY_SWAP,
			"A later change of its transaction, which takes another row from this key, came first. "
			"Discard this one, and repair the table with cdc.reconcile()."};
		return CDC_ROW_UNCERTAIN;
	}
	if (draft->message->rekeying == CDC_REKEY_BY_UPDATE || !may_have_old_row(draft))
		return CDC_ROW_AT_KEY;
	if (!has_arrivals(draft->lane) || !find_arrival(draft, &arrival))
	{
		if (change->source_key == CDC_KEY_DEFERRABLE && leaves && draft->has_old_row)
			add_exit(draft);
		return CDC_ROW_AT_KEY;
	}
	draft->has_arrived = true;
	same = looks_the_same(draft, change->old, arrival);
	twins = same && leaves && arrival.moved && arrival.whole &&
			change->source_key == CDC_KEY_DEFERRABLE;
	if ((same && !twins) || told == CDC_SWAP_SAME_ROW)
		return CDC_ROW_AT_KEY;
	if (leaves && (told == CDC_SWAP_OTHER_ROW || (!same && trusts_order(draft))))
		return CDC_ROW_DISPLACED;
	*obstacle = (CdcObstacle){
		CDC_REASON_KEY_SWAP,
		"Its transaction has brought a row to this key, and the source may have had two rows there. "
		"Set option \"key_swap\" to \"same_row\" if this change is of the row that came, or to "
		"\"other_row\" if the one that was there leaves.",
		key_subject(CDC_NOTE_ARRIVAL, draft, true)};
	return CDC_ROW_UNCERTAIN;
}

/* For an insert or update that is about to be staged.  Returns the subject of any note. */
CdcBytes
cdc_note_arrival(const CdcDraft *draft)
{
	const CdcChange *change = draft->change;
	bool wanted = draft->has_arrived || (draft->moves && may_have_old_row(draft));

	if (change->op == CDC_OP_INSERT)
		wanted |= change->source_key >= CDC_KEY_SUSPECT;
	if (!wanted || draft->message->rekeying == CDC_REKEY_BY_UPDATE)
		return CDC_NO_BYTES;
	return add_arrival(draft);
}

static CdcBytes
delete_subject(int64 pair)
{
	StringInfoData subject = cdc_note_subject(CDC_NOTE_DELETE);

	cdc_put_uint64(&subject, pair);
	return cdc_buffer_bytes(&subject);
}

/* Returns the subject of the note. */
CdcBytes
cdc_note_delete(const CdcDraft *draft, int64 pair)
{
	StringInfoData value = cdc_small_buffer();
	CdcBytes subject = delete_subject(pair);

	cdc_put_byte(&value, draft->has_old_row);
	cdc_put_uint64(&value, cdc_draft_hash_key(draft, false, 0));
	cdc_put_raw(&value, cdc_string_bytes(cdc_json_text(draft->data)));
	cdc_notes_add(draft->lane->reg->relid, subject, cdc_buffer_bytes(&value));
	draft->lane->last_delete = pair;
	return subject;
}

/* Empty if there is none. */
static CdcBytes
find_delete(const CdcDraft *draft, int64 pair)
{
	CdcBytes value = CDC_NO_BYTES;
	CdcScan scan;

	cdc_notes_scan(&scan, draft->lane->reg->relid, delete_subject(pair));
	(void) cdc_notes_next(&scan, &value);
	cdc_scan_close(&scan);
	return value;
}

/* "pair" is that of the insert's position. */
bool
cdc_pair_insert(CdcDraft *draft, int64 pair, CdcObstacle *obstacle)
{
	CdcLane *lane = draft->lane;
	CdcBytes delete = CDC_NO_BYTES;

	/* An ordinary insert is worth a search only after a delete, or as a statement's first. */
	if (pair != 0 &&
		(draft->has_placeholders || lane->last_delete == pair || lane->last_delete == 0))
		delete = find_delete(draft, pair);
	if (lane->last_delete == 0)
		lane->last_delete = -1;
	draft->has_arrived = delete.len > 0 && cdc_get_byte(&delete) != 0;
	if (!draft->has_placeholders)
		return true;

	if (delete.len > 0 && cdc_get_uint64(&delete) != cdc_draft_hash_key(draft, false, 0))
	{
		draft->change->op = CDC_OP_UPDATE;
		draft->change->position.parts[2].small -= 2;
		draft->old_key_data = cdc_json_parse(delete);
		return true;
	}
	*obstacle = (CdcObstacle){
		CDC_REASON_MISSING_DELETE,
		"The insert lacks a large value, and is staged when the delete of the row's former key comes. "
		"If it is no key change, set option \"omitted\" to \"unchanged\" to go without the value.",
		pair != 0 ? delete_subject(pair) : CDC_NO_BYTES};
	return false;
}
