/*
 * swaps.c
 *	  Two rows of the source at one key.
 *
 * While its key is deferred, a source can have two rows at one key, and the target
 * only the later one.  So we note each row that arrives at a key.  If the same
 * transaction then changes a row of that key that looks otherwise, it means the
 * earlier one, and must leave ours alone.  That takes whole old rows, which a
 * source with a deferrable key has to send.
 *
 * The two changes may be delivered the other way round.  So we also note each row that
 * leaves a key at which none has arrived, and check every arrival against those exits.
 */
#include "postgres.h"

#include "ingest/swaps.h"
#include "message/decoded_row.h"
#include "message/notes.h"

#define MAX_CANDIDATES 16

typedef struct Arrival
{
	bool moved;
	bool whole;		/* its own old row showed that the source sends whole ones */
	CdcBytes image; /* for each field, its name and a hash of its value */
} Arrival;

static bool
may_share_keys(const CdcDecodedRow *decoded)
{
	return decoded->message->rekeying >= CDC_REKEY_IN_TRANSACTION &&
		   !decoded->desc->reg->options.keyless && decoded->change->source_key != CDC_KEY_IMMEDIATE;
}

/* SQL Server's and Oracle's can be too long for 64 bits. */
static bool
has_long_parts(const CdcChange *change)
{
	return change->source_key == CDC_KEY_STATEMENT;
}

/* Stored in cdc.notes, as are the hashes of hash_value. */
static CdcBytes
subject_of(CdcNoteKind kind, const CdcDecodedRow *decoded, uint64 key)
{
	const CdcPosition *position = &decoded->change->position;
	StringInfoData subject = cdc_desc_subject(decoded->desc, kind);
	uint64 transaction = position->parts[0].small;

	if (transaction == 0 || (decoded->message->rekeying == CDC_REKEY_BY_PAIR &&
							 position->transaction != CDC_NO_TRANSACTION))
		transaction = position->transaction;
	if (transaction == (uint64) CDC_NO_TRANSACTION)
		transaction = cdc_hash(decoded->message->text, 0);
	cdc_put_uint64(&subject, transaction);
	cdc_put_uint64(&subject, key);

	/* Such notes have another layout. */
	if (has_long_parts(decoded->change))
		cdc_put_byte(&subject, 0);
	return cdc_buffer_bytes(&subject);
}

static CdcBytes
key_subject(CdcNoteKind kind, const CdcDecodedRow *decoded, bool old)
{
	return subject_of(kind, decoded, cdc_decoded_hash_key(decoded, old, 0));
}

/* Bytes that compare as the changes of one transaction do.  Digits follow their length. */
static CdcBytes
order_of(const CdcChange *change)
{
	StringInfoData order = cdc_small_buffer();

	for (int i = 1; i < CDC_POSITION_PARTS; i++)
	{
		CdcPart part = change->position.parts[i];
		CdcBytes digits = cdc_string_bytes(part.digits);

		if (!has_long_parts(change))
			cdc_put_uint64(&order, part.digits ? strtoi64(part.digits, NULL, 10) : part.small);
		else if (part.digits != NULL)
			cdc_put_bytes(&order, cdc_bytes_split(&digits, '.'));
		else
			cdc_put_bytes(&order, cdc_string_bytes(psprintf(INT64_FORMAT, Max(part.small, 0))));
	}
	return cdc_buffer_bytes(&order);
}

static CdcBytes
get_order(const CdcChange *change, CdcBytes *note)
{
	const char *start = note->data;

	for (int i = 1; i < CDC_POSITION_PARTS; i++)
		(void) (has_long_parts(change) ? cdc_get_bytes(note) : cdc_get_raw(note, sizeof(uint64)));
	return cdc_bytes(start, (int) (note->data - start));
}

/* The last one before this change.  Repeats add them out of order, so we look at a few. */
static bool
find_arrival(const CdcDecodedRow *decoded, Arrival *arrival)
{
	bool by_arrival = decoded->change->position.kind == CDC_POSITION_NONE;
	CdcBytes own = order_of(decoded->change);
	CdcBytes best = CDC_NO_BYTES;
	int earlier = 0;
	CdcBytes value;
	CdcScan scan;

	cdc_notes_scan(&scan, decoded->desc->reg->relid, key_subject(CDC_NOTE_ARRIVAL, decoded, true));
	while (earlier < MAX_CANDIDATES && cdc_notes_next(&scan, &value))
	{
		CdcBytes order = get_order(decoded->change, &value);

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
has_notes(const CdcTargetDesc *desc, CdcNoteKind kind, CdcPresence *presence)
{
	if (*presence == CDC_NOT_LOOKED)
		*presence = cdc_has_notes(desc->reg->relid, kind) ? CDC_PRESENT : CDC_ABSENT;
	return *presence == CDC_PRESENT;
}

bool
cdc_has_exits(CdcTargetDesc *desc)
{
	return has_notes(desc, CDC_NOTE_EXIT, &desc->exits);
}

static uint64
hash_value(const CdcNode *value)
{
	return value == NULL || value->kind == CDC_NODE_NULL ? 0 : cdc_node_hash(value, 0);
}

/* wal2json may leave nulls out of a whole old row. */
static bool
looks_the_same(const CdcDecodedRow *decoded, const CdcNode *row, Arrival arrival)
{
	while (arrival.image.len > 0)
	{
		const CdcNode *value = cdc_node_member(row, cdc_get_bytes(&arrival.image));

		if (cdc_get_uint64(&arrival.image) != hash_value(value) &&
			(value ? !cdc_is_placeholder(&decoded->options->placeholder, value) : arrival.whole))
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
put_image(StringInfo buf, const CdcDecodedRow *decoded, const CdcNode *row, const CdcNode *except)
{
	for (cdc_each_child(value, row))
	{
		if (value->optional || cdc_node_member(except, value->name) != NULL ||
			cdc_is_placeholder(&decoded->options->placeholder, value))
			continue;
		cdc_put_bytes(buf, value->name);
		cdc_put_uint64(buf, hash_value(value));
	}
}

static CdcBytes
add_arrival(const CdcDecodedRow *decoded)
{
	CdcBytes subject = key_subject(CDC_NOTE_ARRIVAL, decoded, false);
	StringInfoData value = cdc_small_buffer();

	cdc_put_raw(&value, order_of(decoded->change));
	cdc_put_byte(&value,
				 decoded->moves || (decoded->has_arrived && decoded->change->op == CDC_OP_INSERT));
	cdc_put_byte(&value, old_row_is_whole(decoded->change));
	put_image(&value, decoded, decoded->change->row, NULL);
	put_image(&value, decoded, decoded->change->old, decoded->change->row);
	cdc_notes_add_for(decoded->desc->reg, subject, cdc_buffer_bytes(&value));
	decoded->desc->arrivals = CDC_PRESENT;
	return subject;
}

/*
 * Whether an update or delete may be of a row that shares its key, and may tell which.
 * An old row of a key and nulls looks like a key alone.
 */
bool
cdc_may_swap(const CdcDecodedRow *decoded)
{
	return may_share_keys(decoded) &&
		   (decoded->has_old_row ||
			(decoded->change->old != NULL && decoded->change->source_key >= CDC_KEY_STATEMENT));
}

/*
 * A row also looks otherwise if a change in between has yet to come.  That is the
 * likelier cause for messages that travel singly, from a source with a primary key.
 */
static bool
trusts_order(const CdcDecodedRow *decoded)
{
	return decoded->message->rekeying == CDC_REKEY_IN_TRANSACTION &&
		   decoded->change->source_key != CDC_KEY_PRIMARY;
}

static CdcNode *
without_key(const CdcDecodedRow *decoded, const CdcNode *row)
{
	CdcNode *rest = cdc_object_create();

	for (cdc_each_child(field, row))
	{
		if (cdc_desc_field(decoded->desc, field->name)->key_part < 0)
			cdc_object_add(rest, field->name, field)->optional = field->optional;
	}
	return rest;
}

/* For a row that leaves a key at which we have seen none arrive. */
static void
add_exit(const CdcDecodedRow *decoded)
{
	StringInfoData value = cdc_small_buffer();

	cdc_put_raw(&value, order_of(decoded->change));
	put_image(&value, decoded, without_key(decoded, decoded->change->old), NULL);
	cdc_notes_add_for(decoded->desc->reg, key_subject(CDC_NOTE_EXIT, decoded, true),
					  cdc_buffer_bytes(&value));
	decoded->desc->exits = CDC_PRESENT;
}

/*
 * Finds the first later exit of another row from the key, among those already staged.
 * It would take along the row that arrives.  Empty if there is none.
 */
static CdcBytes
find_later_exit(const CdcDecodedRow *decoded, uint64 key, const CdcNode *row)
{
	CdcBytes own = order_of(decoded->change);
	CdcBytes first = CDC_NO_BYTES;
	bool holds_twins = decoded->change->source_key == CDC_KEY_STATEMENT ||
					   (decoded->change->source_key == CDC_KEY_DEFERRABLE && decoded->moves);
	CdcBytes value;
	CdcScan scan;

	if (!cdc_has_exits(decoded->desc))
		return first;
	cdc_notes_scan(&scan, decoded->desc->reg->relid, subject_of(CDC_NOTE_EXIT, decoded, key));
	for (int i = 0; i < MAX_CANDIDATES && cdc_notes_next(&scan, &value); i++)
	{
		CdcBytes order = get_order(decoded->change, &value);

		if (cdc_bytes_compare(order, own) > 0 &&
			(first.len == 0 || cdc_bytes_compare(order, first) < 0) &&
			(holds_twins || !looks_the_same(decoded, row, (Arrival){.image = value})))
			first = order;
	}
	cdc_scan_close(&scan);
	return first;
}

static CdcObstacle
too_late(void)
{
	return (CdcObstacle){
		CDC_REASON_KEY_SWAP,
		"A later change of its transaction, which takes a row from the new key, came first. If that was "
		"this same row, set option \"key_swap\" to \"same_row\". Otherwise repair the table with "
		"cdc.reconcile(), and discard this."};
}

static void
place_after(CdcChange *change, CdcBytes exit)
{
	CdcPart *parts = change->position.parts;

	/* Where Debezium names no commit, a PostgreSQL change's own LSN stands in for it. */
	bool own_lsn = change->position.commit_varies && parts[0].small == parts[1].small;

	for (int i = 1; i < CDC_POSITION_PARTS; i++)
		parts[i] = has_long_parts(change) ?
					   (CdcPart){.digits = cdc_bytes_string(cdc_get_bytes(&exit))} :
					   (CdcPart){(int64) cdc_get_uint64(&exit)};
	if (own_lsn)
		parts[0] = parts[1];
	parts[2] = cdc_part_plus(parts[2], "0.5");
}

/*
 * For an insert or key change, once it is known whether an insert is half of a key
 * change.  False if it must be held.
 */
bool
cdc_check_arrival(CdcDecodedRow *decoded, CdcObstacle *obstacle)
{
	CdcChange *change = decoded->change;
	bool inserts = change->op == CDC_OP_INSERT;
	CdcBytes exit;

	if (!may_share_keys(decoded) || decoded->options->key_swap == CDC_SWAP_SAME_ROW ||
		!(decoded->moves || (inserts && change->source_key == CDC_KEY_DEFERRABLE) ||
		  (decoded->has_arrived && (inserts || decoded->old_key_data != NULL))))
		return true;
	exit = find_later_exit(decoded, cdc_decoded_hash_key(decoded, false, 0), change->row);
	if (exit.len == 0)
		return true;
	if (!inserts)
	{
		*obstacle = too_late();
		return false;
	}
	if (decoded->options->key_swap == CDC_SWAP_OTHER_ROW)
	{
		place_after(change, exit);
		return true;
	}
	*obstacle = (CdcObstacle){
		CDC_REASON_KEY_SWAP,
		"Its transaction has deleted a row of this key at a later position, and the source may have had "
		"two rows there. Set option \"key_swap\" to \"other_row\" if the row that was there left and "
		"this one stays, or to \"same_row\" if this one left again."};
	return false;
}

/*
 * For Debezium's delete of a key change whose insert, at the given key, was staged as an
 * ordinary one.  The old row stands in for the new.  False if the delete must be held.
 */
bool
cdc_arrive_late(const CdcDecodedRow *decoded, uint64 key, CdcObstacle *obstacle)
{
	StringInfoData value = cdc_small_buffer();
	const CdcNode *row = without_key(decoded, decoded->change->old);

	if (decoded->options->key_swap != CDC_SWAP_SAME_ROW &&
		find_later_exit(decoded, key, row).len > 0)
	{
		*obstacle = too_late();
		return false;
	}
	cdc_put_raw(&value, order_of(decoded->change));
	cdc_put_byte(&value, true);
	cdc_put_byte(&value, false);
	put_image(&value, decoded, row, NULL);
	cdc_notes_add_for(decoded->desc->reg, subject_of(CDC_NOTE_ARRIVAL, decoded, key),
					  cdc_buffer_bytes(&value));
	decoded->desc->arrivals = CDC_PRESENT;
	return true;
}

/* Rows that look alike cannot be told apart, which matters where keys are known to be deferred. */
static bool
may_be_twins(const CdcChange *change, const Arrival *arrival)
{
	return arrival->moved && (change->source_key == CDC_KEY_STATEMENT ||
							  (change->source_key == CDC_KEY_DEFERRABLE && arrival->whole));
}

CdcWhichRow
cdc_which_row(CdcDecodedRow *decoded, CdcObstacle *obstacle)
{
	const CdcChange *change = decoded->change;
	bool leaves = decoded->moves || change->op == CDC_OP_DELETE;
	int told = decoded->options->key_swap;
	Arrival arrival = {0};
	bool same;

	if (!cdc_may_swap(decoded))
		return CDC_ROW_AT_KEY;
	if (!has_notes(decoded->desc, CDC_NOTE_ARRIVAL, &decoded->desc->arrivals) ||
		!find_arrival(decoded, &arrival))
	{
		/* A transaction in one message is always in order. */
		if (leaves && decoded->message->lists[0] == NULL &&
			(decoded->has_old_row || change->source_key == CDC_KEY_STATEMENT))
			add_exit(decoded);
		return CDC_ROW_AT_KEY;
	}
	decoded->has_arrived = true;
	same = looks_the_same(decoded, change->old, arrival);
	if (told == CDC_SWAP_SAME_ROW ||
		(leaves ? same && !may_be_twins(change, &arrival) :
				  same || change->source_key == CDC_KEY_STATEMENT))
		return CDC_ROW_AT_KEY;
	if (leaves && (told == CDC_SWAP_OTHER_ROW || (!same && trusts_order(decoded))))
		return CDC_ROW_DISPLACED;
	*obstacle = (CdcObstacle){
		CDC_REASON_KEY_SWAP,
		"Its transaction has brought a row to this key, and the source may have had two rows there. "
		"Set option \"key_swap\" to \"same_row\" if this change is of the row that came, or to "
		"\"other_row\" if the one that was there leaves.",
		key_subject(CDC_NOTE_ARRIVAL, decoded, true)};
	return CDC_ROW_UNCERTAIN;
}

/* For an insert or update that is about to be staged.  Returns the subject of any note. */
CdcBytes
cdc_note_arrival(const CdcDecodedRow *decoded)
{
	const CdcChange *change = decoded->change;
	bool wanted = decoded->has_arrived || (decoded->moves && cdc_may_swap(decoded));

	if (change->op == CDC_OP_INSERT)
		wanted |= change->source_key >= CDC_KEY_SUSPECT;
	return wanted && may_share_keys(decoded) ? add_arrival(decoded) : CDC_NO_BYTES;
}
