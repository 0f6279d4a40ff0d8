/*
 * rekey.h
 *	  Key changes that take more than one message to understand.
 */
#ifndef CDC_REKEY_H
#define CDC_REKEY_H

#include "ingest/parcel.h"

typedef enum CdcWhichRow
{
	CDC_ROW_AT_KEY,	   /* the one that the target has at the old key */
	CDC_ROW_DISPLACED, /* one that another row has replaced there already */
	CDC_ROW_UNCERTAIN
} CdcWhichRow;

extern CdcWhichRow cdc_which_row(CdcDraft *draft, CdcObstacle *obstacle);
extern CdcBytes cdc_note_arrival(const CdcDraft *draft);
extern CdcBytes cdc_note_delete(const CdcDraft *draft, int64 pair);
extern bool cdc_pair_insert(CdcDraft *draft, int64 pair, CdcObstacle *obstacle);

#endif
