/*
 * object.h
 *	  Building an event's data, in a third of the time that pushJsonbValue takes.
 */
#ifndef CDC_INGEST_OBJECT_H
#define CDC_INGEST_OBJECT_H

#include "utils/jsonb.h"

#include "common/bytes.h"

typedef struct CdcPair
{
	CdcBytes name;
	JsonbValue value;
} CdcPair;

typedef struct CdcObject
{
	CdcPair *pairs;	  /* as they were added */
	CdcPair **sorted; /* in jsonb's order */
	int added;
	int count;
} CdcObject;

extern CdcObject cdc_begin_object(int room);
extern JsonbValue *cdc_add_pair(CdcObject *object, CdcBytes name);
extern Jsonb *cdc_finish_object(const CdcObject *object);

#endif
