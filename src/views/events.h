/*
 * events.h
 *	  Produces the rows of cdc.events from the log and the holds.
 */
#ifndef CDC_EVENTS_H
#define CDC_EVENTS_H

#include "executor/tuptable.h"
#include "utils/jsonb.h"
#include "utils/snapshot.h"

/* The columns of cdc.events, from zero. */
typedef enum CdcEventsColumn
{
	CDC_EVENTS_TARGET,
	CDC_EVENTS_EVENT_ID,
	CDC_EVENTS_VERSION,
	CDC_EVENTS_OP,
	CDC_EVENTS_KEY,
	CDC_EVENTS_DATA,
	CDC_EVENTS_STATUS,
	CDC_EVENTS_RECEIVED_AT,
	CDC_EVENTS_OLD_KEY,
	CDC_EVENTS_VERSION_ORDER,
	CDC_EVENTS_NATTS
} CdcEventsColumn;

/* Rows that do not match may be left out.  The executor checks the others. */
typedef struct CdcEventsQuery
{
	Snapshot snapshot;
	bool wanted[CDC_EVENTS_NATTS];
	Oid target;
	const char *event_id;
	const char *status;
	Jsonb *key;
} CdcEventsQuery;

typedef struct CdcEventsReader CdcEventsReader;

extern CdcEventsReader *cdc_events_begin(const CdcEventsQuery *query);
extern bool cdc_events_next(CdcEventsReader *reader, TupleTableSlot *slot);
extern void cdc_events_end(CdcEventsReader *reader);

#endif
