/*
 * blame.h
 *	  What an error says about the step that caused it.
 */
#ifndef CDC_BLAME_H
#define CDC_BLAME_H

#include "engine/failure.h"
#include "engine/range.h"

extern bool cdc_is_clash(const CdcRun *run, const ErrorData *error);
extern bool cdc_lost_race(const CdcStep *step, const ErrorData *error);
extern CdcFailure cdc_blame(CdcStep *step, CdcMode mode, const ErrorData *error);
extern CdcFailure cdc_refusal(CdcRun *run, const CdcEvent *event, CdcVerdict verdict);

/* blockers.c */
extern List *cdc_find_blockers(CdcStep *step, const ErrorData *error);

#endif
