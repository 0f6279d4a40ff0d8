/*
 * knots.h
 *	  Which failed events wait for which: chains, and circles.
 */
#ifndef CDC_KNOTS_H
#define CDC_KNOTS_H

#include "engine/failure.h"

extern bool cdc_can_join(const CdcFailure *failure);
extern HTAB *cdc_tie_knots(CdcSession *session, CdcSpool *failures, MemoryContext context);
extern uint64 cdc_knot_group(HTAB *knots, const CdcRun *run, CdcBytes key);
extern int cdc_knot_depth(HTAB *knots, const CdcRun *run, CdcBytes key);

#endif
