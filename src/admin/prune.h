/*
 * prune.h
 *	  Enforcing retention.
 */
#ifndef CDC_PRUNE_H
#define CDC_PRUNE_H

#include "engine/session.h"

extern int64 cdc_prune_events(CdcRun *run);

#endif
