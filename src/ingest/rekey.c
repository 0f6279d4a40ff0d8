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
 * Debezium sends a key change as a delete and an insert at one LSN.  If the insert
 * lacks a large value, it becomes a key change again, placed just before the delete.
 */
#include "postgres.h"

#include "codec/json.h"
#include "ingest/draft.h"
#include "ingest/notes.h"
#include "ingest/rekey.h"

typedef struct Arrival
{
	bool moved;
	CdcBytes image; /* for each field, its name and a hash of its value */
} Arrival;

static bool
may_share_keys(const CdcDraft *draft)
{
	return draft->message->rekeying != CDC_REKEY_BY_UPDATE &&
		   draft->change->source_key != CDC_KEY_UNIQUE;
}

static CdcBytes
arrival_subject(const CdcDraft *draft, bool old)
{
	const CdcPosition *position = &draft->change->position;
	StringInfoData subject = cdc_note_subject(CDC_NOTE_ARRIVAL);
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

/* The last one before this change.  A redelivery finds later ones too. */
static bool
find_arrival(const CdcDraft *draft, Arrival *arrival)
{
	bool by_arrival = draft->change->position.kind == CDC_POSITION_NONE;
	CdcBytes own = order_of(draft->change);
	CdcBytes best = CDC_NO_BYTES;
	CdcBytes value;
	CdcScan scan;

	cdc_notes_scan(&scan, draft->lane->reg->relid, arrival_subject(draft, true));
	while (cdc_notes_next(&scan, &value))
	{
		CdcBytes order = cdc_get_raw(&value, own.len);

		if (cdc_bytes_compare(order, best) <= 0 ||
			(!by_arrival && cdc_bytes_compare(order, own) >= 0))
			continue;
		best = order;
		arrival->moved = cdc_get_byte(&value) != 0;
		arrival->image = value;
	}
	cdc_scan_close(&scan);
	return best.len > 0;
}

/* wal2json leaves nulls out of an old row. */
static uint64
hash_value(const CdcNode *value)
{
	return value == NULL || value->kind == CDC_NODE_NULL ? 0 : cdc_node_hash(value, 0);
}

static bool
looks_the_same(const CdcDraft *draft, CdcBytes image)
{
	while (image.len > 0)
	{
		const CdcNode *value = cdc_node_member(draft->change->old, cdc_get_bytes(&image));

		if (cdc_get_uint64(&image) != hash_value(value))
			return false;
	}
	return true;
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

static void
add_arrival(const CdcDraft *draft, bool moved)
{
	StringInfoData value = cdc_small_buffer();

	cdc_put_raw(&value, order_of(draft->change));
	cdc_put_byte(&value, moved);
	put_image(&value, draft, draft->change->row, NULL);
	put_image(&value, draft, draft->change->old, draft->change->row);
	cdc_notes_add(draft->lane->reg->relid, arrival_subject(draft, false), cdc_buffer_bytes(&value));
}

/* Where all is null but the key, only the source's word says that an old row is whole. */
static bool
has_whole_old_row(const CdcDraft *draft)
{
	return draft->has_old_row ||
		   (draft->change->old != NULL && draft->change->source_key == CDC_KEY_DEFERRABLE);
}

CdcWhichRow
cdc_which_row(CdcDraft *draft, CdcObstacle *obstacle)
{
	const CdcChange *change = draft->change;
	bool leaves = draft->moves || change->op == CDC_OP_DELETE;
	int told = draft->options->key_swap;
	Arrival arrival = {0};
	bool same;

	if (!may_share_keys(draft) || !has_whole_old_row(draft) ||
		(!leaves && draft->message->rekeying == CDC_REKEY_BY_PAIR) ||
		!find_arrival(draft, &arrival))
		return CDC_ROW_AT_KEY;
	same = looks_the_same(draft, arrival.image);
	draft->has_arrived = true;
	if (same && !(leaves && arrival.moved && change->source_key == CDC_KEY_DEFERRABLE))
		return CDC_ROW_AT_KEY;
	if (leaves && (!same || told == CDC_SWAP_OTHER_ROW))
		return CDC_ROW_DISPLACED;
	if (told == CDC_SWAP_SAME_ROW)
		return CDC_ROW_AT_KEY;
	*obstacle = (CdcObstacle){
		CDC_REASON_KEY_SWAP,
		"Its transaction has brought a row to this key, and the source may have had two rows there. "
		"Set option \"key_swap\" to \"same_row\" if this change is of the row that came, or to "
		"\"other_row\" if the one that was there leaves."};
	return CDC_ROW_UNCERTAIN;
}

/* For an insert or update that is about to be staged. */
void
cdc_note_arrival(const CdcDraft *draft)
{
	const CdcChange *change = draft->change;

	if (!may_share_keys(draft))
		return;
	if (change->op == CDC_OP_INSERT ? change->source_key >= CDC_KEY_SUSPECT :
									  draft->has_arrived ||
										  (draft->moves && has_whole_old_row(draft)))
		add_arrival(draft, draft->moves);
}

static CdcBytes
delete_subject(int64 lsn)
{
	StringInfoData subject = cdc_note_subject(CDC_NOTE_DELETE);

	cdc_put_uint64(&subject, lsn);
	return cdc_buffer_bytes(&subject);
}

/* Returns the subject of the note. */
CdcBytes
cdc_note_delete(const CdcDraft *draft, int64 lsn)
{
	StringInfoData value = cdc_small_buffer();
	CdcBytes subject = delete_subject(lsn);

	cdc_put_byte(&value, draft->has_old_row);
	cdc_put_uint64(&value, cdc_draft_hash_key(draft, false, 0));
	cdc_put_raw(&value, cdc_string_bytes(cdc_json_text(draft->data)));
	cdc_notes_add(draft->lane->reg->relid, subject, cdc_buffer_bytes(&value));
	draft->lane->last_delete = lsn;
	return subject;
}

/* Empty if there is none. */
static CdcBytes
find_delete(const CdcDraft *draft, int64 lsn)
{
	CdcBytes value = CDC_NO_BYTES;
	CdcScan scan;

	cdc_notes_scan(&scan, draft->lane->reg->relid, delete_subject(lsn));
	(void) cdc_notes_next(&scan, &value);
	cdc_scan_close(&scan);
	return value;
}

/* "lsn" is 0 if the insert has none. */
bool
cdc_pair_insert(CdcDraft *draft, int64 lsn, CdcObstacle *obstacle)
{
	CdcLane *lane = draft->lane;
	CdcBytes delete = CDC_NO_BYTES;

	/* An ordinary insert is worth a search only after a delete, or as a statement's first. */
	if (lsn != 0 && (draft->has_placeholders || lane->last_delete == lsn || lane->last_delete == 0))
		delete = find_delete(draft, lsn);
	if (lane->last_delete == 0)
		lane->last_delete = -1;
	if (delete.len > 0 && cdc_get_byte(&delete) != 0)
		add_arrival(draft, true);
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
		"The insert is half of a key change, and lacks a large value that only the old row has. It is "
		"staged when the delete of another key with the same LSN comes. With REPLICA IDENTITY FULL "
		"the source would send the value.",
		lsn != 0 ? delete_subject(lsn) : CDC_NO_BYTES};
	return false;
}
