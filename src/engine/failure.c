/*
 * failure.c
 *	  Failures and notes as records for spools and sorts.
 */
#include "postgres.h"

#include "engine/failure.h"

#define NOTE_AGAIN 0x01
#define NOTE_SUSPECT 0x02
#define NOTE_WAITS_ON_KEY 0x04
#define NOTE_ALTERED 0x08

static void
put_string(StringInfo buf, const char *string)
{
	cdc_put_bytes(buf, string ? cdc_bytes(string, (int) strlen(string) + 1) : CDC_NO_BYTES);
}

static const char *
get_string(CdcBytes *in)
{
	CdcBytes string = cdc_get_bytes(in);

	return string.len > 0 ? string.data : NULL;
}

static void
put_note(StringInfo buf, const CdcNote *note)
{
	ListCell *cell;

	cdc_put_byte(buf, (note->again ? NOTE_AGAIN : 0) | (note->suspect ? NOTE_SUSPECT : 0) |
						  (note->waits_on_key ? NOTE_WAITS_ON_KEY : 0) | (note->altered ? NOTE_ALTERED : 0));
	cdc_put_varint(buf, note->batch);
	put_string(buf, note->reason);
	put_string(buf, note->detail);
	foreach(cell, note->waits)
	{
		const CdcWait *wait = lfirst(cell);

		cdc_put_varint(buf, wait->target);
		cdc_put_bytes(buf, wait->key);
	}
}

/* Consumes the rest of the record. */
CdcNote
cdc_get_note(CdcBytes *in)
{
	uint8 flags = cdc_get_byte(in);
	CdcNote note = {
		.again = (flags & NOTE_AGAIN) != 0, .suspect = (flags & NOTE_SUSPECT) != 0, .waits_on_key = (flags & NOTE_WAITS_ON_KEY) != 0, .altered = (flags & NOTE_ALTERED) != 0};

	note.batch = (int64) cdc_get_varint(in);
	note.reason = get_string(in);
	note.detail = get_string(in);
	while (in->len > 0)
	{
		CdcWait *wait = palloc0(sizeof(CdcWait));

		wait->target = (Oid) cdc_get_varint(in);
		wait->key = cdc_get_bytes(in);
		note.waits = lappend(note.waits, wait);
	}
	return note;
}

/* Marks the event as held.  An event gets one note at most. */
void
cdc_note_add(CdcRound *round, int64 seq, const CdcNote *note)
{
	StringInfoData record = cdc_small_buffer();
	CdcBytes rest;
	CdcBytes key;

	cdc_put_uint64(&record, seq);
	put_note(&record, note);
	rest = cdc_buffer_bytes(&record);
	key = cdc_get_raw(&rest, sizeof(uint64));
	cdc_sorter_put(round->notes, key, rest);
	cdc_set_outcome(round, seq, CDC_HELD);
	pfree(record.data);
}

void
cdc_put_failure(StringInfo buf, const CdcFailure *failure)
{
	cdc_put_event(buf, &failure->event);
	cdc_put_varint(buf, failure->run->order);
	cdc_put_byte(buf, failure->retry);
	cdc_put_uint64(buf, failure->state_hash);
	put_note(buf, &failure->note);
}

/* The failure points into the record. */
CdcFailure
cdc_get_failure(const CdcSession *session, CdcBytes record)
{
	CdcFailure failure;

	cdc_get_event(&record, &failure.event);
	failure.run = list_nth(session->runs, (int) cdc_get_varint(&record));
	failure.retry = (CdcRetry) cdc_get_byte(&record);
	failure.state_hash = cdc_get_uint64(&record);
	failure.note = cdc_get_note(&record);
	return failure;
}
