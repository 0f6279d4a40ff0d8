/*
 * rekey.c
 *	  Debezium sends a key change as a delete and an insert at one position, and they
 *	  may be delivered in either order.
 *
 * If the insert lacks a large value, it becomes a key change again, placed just before
 * the delete.  Otherwise the two stay apart, but swaps.c must know that a row has moved.
 */
#include "postgres.h"

#include "codec/json.h"
#include "ingest/inserts.h"
#include "ingest/rekey.h"
#include "message/decoded_row.h"
#include "message/notes.h"

/* The flags of a delete's note.  These numbers are stored. */
#define MAY_SWAP 0x01
#define NOT_AT_KEY 0x02 /* the target may have another row there */

static CdcBytes
delete_subject(const CdcDecodedRow *decoded)
{
	StringInfoData subject = cdc_desc_subject(decoded->desc, CDC_NOTE_DELETE);

	cdc_put_uint64(&subject, decoded->pair);
	return cdc_buffer_bytes(&subject);
}

/* MySQL leaves a value out of the new row only if it leaves it out of the old one too. */
static bool
may_need_note(const CdcDecodedRow *decoded)
{
	if (decoded->change->source_key != CDC_KEY_IMMEDIATE || !decoded->has_old_row)
		return true;
	for (cdc_each_child(value, decoded->change->old))
	{
		if (cdc_is_placeholder(&decoded->options->placeholder, value))
			return true;
	}
	return false;
}

/* Even for a delete that will be held.  Returns the subject of any note. */
CdcBytes
cdc_note_delete(const CdcDecodedRow *decoded, CdcWhichRow which)
{
	StringInfoData value;
	CdcBytes subject;

	decoded->desc->last_delete = decoded->pair;
	if (decoded->pair == 0 || decoded->data == NULL || !may_need_note(decoded))
		return CDC_NO_BYTES;
	subject = delete_subject(decoded);
	value = cdc_small_buffer();
	cdc_put_byte(&value, (cdc_may_swap(decoded) ? MAY_SWAP : 0) |
							 (which != CDC_ROW_AT_KEY ? NOT_AT_KEY : 0));
	cdc_put_uint64(&value, cdc_decoded_hash_key(decoded, false, 0));
	cdc_put_raw(&value, cdc_string_bytes(cdc_json_text(decoded->data)));
	cdc_notes_add_for(decoded->desc->reg, subject, cdc_buffer_bytes(&value));
	return subject;
}

/* Looks for an insert that came first.  False if the delete must be held. */
bool
cdc_pair_delete(const CdcDecodedRow *decoded, CdcObstacle *obstacle)
{
	uint64 key;

	if (decoded->pair == 0 || !cdc_may_swap(decoded) || !cdc_find_insert(decoded, &key) ||
		key == cdc_decoded_hash_key(decoded, false, 0))
		return true;
	return cdc_arrive_late(decoded, key, obstacle);
}

/* Empty if there is none. */
static CdcBytes
find_delete(const CdcDecodedRow *decoded)
{
	CdcBytes value = CDC_NO_BYTES;
	CdcScan scan;

	cdc_notes_scan(&scan, decoded->desc->reg->relid, delete_subject(decoded));
	(void) cdc_notes_next(&scan, &value);
	cdc_scan_close(&scan);
	return value;
}

/* Whether both halves have one version, and their neighbours the next ones. */
static bool
halves_tie(const CdcPosition *position)
{
	return position->log == CDC_LOG_BINLOG || (position->log == CDC_LOG_REDO && !position->coarse);
}

/* Unless it has placeholders, an insert matters only where a swap is possible. */
static bool
is_worth_searching(const CdcDecodedRow *decoded)
{
	CdcTargetDesc *desc = decoded->desc;

	if (decoded->has_placeholders || desc->last_delete == decoded->pair)
		return true;
	return decoded->change->source_key != CDC_KEY_IMMEDIATE && cdc_has_exits(desc);
}

/* False if the insert must be held. */
bool
cdc_pair_insert(CdcDecodedRow *decoded, CdcObstacle *obstacle)
{
	CdcPosition *position = &decoded->change->position;
	CdcPart *place = &position->parts[2];
	CdcBytes delete = CDC_NO_BYTES;
	bool moves = false;
	uint8 flags = 0;

	/* SQL Server can number both halves 1, and in a tie the delete would win. */
	if (position->log == CDC_LOG_SQLSERVER)
		place->small = Max(place->small, 2);

	if (decoded->pair != 0 && is_worth_searching(decoded))
		delete = find_delete(decoded);
	if (delete.len > 0)
	{
		flags = cdc_get_byte(&delete);
		moves = cdc_get_uint64(&delete) != cdc_decoded_hash_key(decoded, false, 0);
	}
	else if (decoded->pair != 0 && decoded->change->source_key != CDC_KEY_IMMEDIATE)
		cdc_remember_insert(decoded);
	decoded->has_arrived = moves && (flags & MAY_SWAP) != 0;

	/* The source's key has changed, but perhaps not the target's. */
	if (!moves && halves_tie(position) && decoded->pair != 0 &&
		(delete.len > 0 || decoded->desc->last_delete == decoded->pair))
		*place = cdc_part_plus(*place, "0.5");
	if (!decoded->has_placeholders)
		return true;

	if (moves && !(flags & NOT_AT_KEY))
	{
		decoded->change->op = CDC_OP_UPDATE;
		*place = cdc_part_plus(*place, halves_tie(position) ? "-0.5" : "-2");
		decoded->old_key_data = cdc_json_parse(delete);
		return true;
	}
	*obstacle = (CdcObstacle){
		CDC_REASON_MISSING_DELETE,
		"The insert lacks a large value, and is staged when the delete of the row's former key comes. "
		"If it is no key change, set option \"omitted\" to \"unchanged\" to go without the value.",
		decoded->pair != 0 ? delete_subject(decoded) : CDC_NO_BYTES};
	return false;
}
