/*
 * service.h
 *	  The outbox's share of the background processes.
 */
#ifndef CDC_OUTBOX_SERVICE_H
#define CDC_OUTBOX_SERVICE_H

#include "outbox/handler.h"

extern void cdc_outbox_init(void);
extern void cdc_outbox_wake(const CdcHandler *handler);
extern bool cdc_outbox_awaits_resume(const CdcHandler *handler);

#endif
