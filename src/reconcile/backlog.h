/*
 * backlog.h
 *	  The keys of a target's events that have not been applied.
 */
#ifndef CDC_BACKLOG_H
#define CDC_BACKLOG_H

#include "reconcile/cursor.h"
#include "reconcile/pairing.h"
#include "store/holds.h"

typedef struct CdcPending
{
	CdcCursor *keys;
	bool truncate; /* which concerns every key */
} CdcPending;

typedef uint8 (*CdcHoldMarker)(const CdcHold *hold, void *arg);

extern CdcPending cdc_pending_keys(const CdcPairing *pairing);
extern CdcCursor *cdc_held_keys(const CdcPairing *pairing, CdcHoldMarker marker, void *arg);

/* Keys must ascend. */
static inline bool
cdc_is_pending(CdcPending *pending, CdcBytes key)
{
	return pending->truncate || cdc_cursor_seek(pending->keys, key);
}

#endif
