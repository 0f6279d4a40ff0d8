/*
 * wake.h
 *	  Marks held events for another try when what they wait for has changed.
 */
#ifndef CDC_WAKE_H
#define CDC_WAKE_H

#include "engine/failure.h"

extern bool cdc_has_waiters(const CdcRun *run);
extern void cdc_wake_waiters(CdcRun *run, List *keys);
extern HTAB *cdc_key_set(void);
extern bool cdc_is_entangled(const CdcFailure *failure, HTAB *calm);
extern void cdc_wake_entangled(CdcSession *session, List *holds);

#endif
