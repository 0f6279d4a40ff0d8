/*
 * record.h
 *	  cdc.findings, the table behind cdc.drift.
 *
 * A run writes drafts, which replace the findings of the run before only when it
 * is over.  A schedule's rows are changed by its one run, or behind its gate.
 */
#ifndef CDC_RECONCILE_RECORD_H
#define CDC_RECONCILE_RECORD_H

#include "reconcile/report.h"

typedef struct CdcScheduleName
{
	Oid target;
	const char *source;
} CdcScheduleName;

extern bool cdc_record_draft(CdcScheduleName schedule, CdcReporter *reporter,
							 const CdcFinding *finding, bool may_add);
extern void cdc_record_publish(CdcScheduleName schedule);
extern void cdc_record_clear(CdcScheduleName schedule, bool drafts);

#endif
