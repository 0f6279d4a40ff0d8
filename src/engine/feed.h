/*
 * feed.h
 *	  Lists what a run has to apply: its new events, and the sweeps of its
 *	  truncates.  They come in no useful order.
 */
#ifndef CDC_FEED_H
#define CDC_FEED_H

#include "engine/session.h"

/* "record" is the event as cdc_put_event writes it. */
typedef void (*CdcSink)(CdcRun *run, const CdcEvent *event, CdcBytes record, void *arg);

extern void cdc_feed(CdcRun *run, CdcSink sink, void *arg);
extern List *cdc_live_truncates(const CdcRun *run);
extern void cdc_commit_truncates(CdcRun *run);

#endif
