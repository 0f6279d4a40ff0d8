/*
 * draft.h
 *	  From a change's row images to an event's data.
 */
#ifndef CDC_DRAFT_H
#define CDC_DRAFT_H

#include "ingest/parcel.h"

extern bool cdc_attempt(void (*work)(void *arg), void *arg, ErrorData **error);
extern void cdc_draft_find_keys(CdcDraft *draft);
extern uint64 cdc_draft_hash_key(const CdcDraft *draft, bool old, uint64 seed);
extern void cdc_draft_read(CdcDraft *draft);

#endif
