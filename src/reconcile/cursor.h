/*
 * cursor.h
 *	  Records sorted by the target's key, for walking several such lists in step.
 */
#ifndef CDC_CURSOR_H
#define CDC_CURSOR_H

#include "common/sorter.h"

typedef struct CdcCursor
{
	CdcSorter *sorter; /* filled before the first move */
	bool started;
	bool ended;
	bool repeated; /* the record before this one has the same key */
	CdcBytes key;
	CdcBytes record;
	StringInfoData previous;
} CdcCursor;

extern CdcCursor *cdc_cursor_create(void);
extern bool cdc_cursor_next(CdcCursor *cursor);
extern bool cdc_cursor_seek(CdcCursor *cursor, CdcBytes key);
extern void cdc_cursor_free(CdcCursor *cursor);

#endif
