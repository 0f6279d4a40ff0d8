/*
 * launcher.h
 *	  The process that starts all the others.
 */
#ifndef CDC_WORKER_LAUNCHER_H
#define CDC_WORKER_LAUNCHER_H

#include "worker/shared.h"

extern void cdc_launcher_register(void);
extern PGDLLEXPORT void cdc_launcher_main(Datum arg);

/* service.c: what only this folder needs. */
extern const char *cdc_service_name(CdcService service);
extern bool cdc_service_is_dismissed(void);
extern PGDLLEXPORT void cdc_service_main(Datum slot);

#endif
