/*
 * engine.h
 *	  Running a session's events through: ledger, tables, log.
 */
#ifndef CDC_ENGINE_H
#define CDC_ENGINE_H

#include "engine/intake.h"

#define CDC_NO_LIMIT PG_INT64_MAX

extern int64 cdc_take_pending(CdcRun *run, int64 limit);
extern void cdc_engine_run(CdcSession *session);
extern void cdc_engine_adopt_rows(CdcRun *run);

#endif
