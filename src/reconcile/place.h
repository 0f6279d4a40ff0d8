/*
 * place.h
 *	  Where in the order of events a repair goes, if it may go anywhere.
 *
 * The source had seen every event that a key had before the source was read, and
 * perhaps no other.  So its row belongs just after the key's stamp of that time.
 * The caller holds the applier lock, pins formats, and asks in key order.
 */
#ifndef CDC_PLACE_H
#define CDC_PLACE_H

#include "engine/call.h"
#include "reconcile/cursor.h"
#include "reconcile/finding.h"

typedef struct CdcPlacer CdcPlacer;

/* "before" is older than what the source showed. */
extern CdcPlacer *cdc_placer_open(CdcApplier *applier, const CdcPairing *pairing,
								  CdcSpool *findings, Snapshot before);
extern CdcBytes cdc_placer_stamp(CdcPlacer *placer, const CdcFinding *finding);
extern void cdc_placer_close(CdcPlacer *placer);

extern CdcCursor *cdc_read_locked(CdcApplier *applier, const CdcPairing *pairing,
								  const CdcSide *side, CdcSpool *findings);
extern bool cdc_state_is_erased(const CdcTarget *target, CdcBytes stored);
extern CdcBytes cdc_stamp_after_state(const CdcApplier *applier, CdcBytes key, CdcBytes stored);

#endif
