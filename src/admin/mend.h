/*
 * mend.h
 *	  Giving up on held events.
 */
#ifndef CDC_MEND_H
#define CDC_MEND_H

#include "engine/session.h"

/* The table's keys are the int64 ids of holds. */
extern void cdc_discard_holds(CdcRun *run, HTAB *ids);

#endif
