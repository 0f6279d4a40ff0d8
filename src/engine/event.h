/*
 * event.h
 *	  An event that has been checked against its target, and its form in spools
 *	  and sorts.  None of this is stored.
 */
#ifndef CDC_EVENT_H
#define CDC_EVENT_H

#include "codec/stamp.h"

/*
 * A truncate acts through "sweeps": copies of it that each name one key.  An
 * "adoption" is a sweep that changes nothing, to bring a row into history.
 */
typedef struct CdcEvent
{
	int64 seq;	  /* its place in the round; for a sweep the truncate's, or -1 */
	int64 number; /* its place in arrival order */
	CdcOp op;	  /* CDC_OP_UNKNOWN for an adoption */
	bool unversioned;
	bool repair; /* its stamp was given, and its row is the source's own */
	CdcStamp stamp;
	CdcBytes key;
	CdcBytes row;	  /* with the key's columns */
	CdcBytes old_key; /* empty unless the key changes */
	CdcBytes old_row;
} CdcEvent;

static inline bool
cdc_event_is_move(const CdcEvent *event)
{
	return event->old_key.len > 0;
}

/* The stamp comes first, so that it breaks ties in a sort by version. */
static inline void
cdc_put_event(StringInfo buf, const CdcEvent *event)
{
	cdc_put_stamp(buf, &event->stamp);
	cdc_put_varint(buf, event->seq + 1);
	cdc_put_varint(buf, event->number);
	cdc_put_byte(buf, event->op << 3 | event->repair << 2 | cdc_event_is_move(event) << 1 |
						  event->unversioned);
	cdc_put_bytes(buf, event->key);
	cdc_put_bytes(buf, event->row);
	if (cdc_event_is_move(event))
	{
		cdc_put_bytes(buf, event->old_key);
		cdc_put_bytes(buf, event->old_row);
	}
}

/* Returns the bytes it consumed, which the event points into. */
static inline CdcBytes
cdc_get_event(CdcBytes *in, CdcEvent *event)
{
	const char *start = in->data;
	uint8 flags;

	cdc_get_stamp(in, &event->stamp);
	event->seq = (int64) cdc_get_varint(in) - 1;
	event->number = (int64) cdc_get_varint(in);
	flags = cdc_get_byte(in);
	event->op = (CdcOp) (flags >> 3);
	event->repair = (flags & 4) != 0;
	event->unversioned = (flags & 1) != 0;
	event->key = cdc_get_bytes(in);
	event->row = cdc_get_bytes(in);
	event->old_key = flags & 2 ? cdc_get_bytes(in) : CDC_NO_BYTES;
	event->old_row = flags & 2 ? cdc_get_bytes(in) : CDC_NO_BYTES;
	return cdc_bytes(start, (int) (in->data - start));
}

#endif
