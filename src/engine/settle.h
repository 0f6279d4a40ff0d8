/*
 * settle.h
 *	  Records what became of a round's events: in the log, the holds and the counts.
 */
#ifndef CDC_SETTLE_H
#define CDC_SETTLE_H

#include "engine/session.h"

extern void cdc_settle(CdcRun *run);

#endif
