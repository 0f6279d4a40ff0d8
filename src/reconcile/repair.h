/*
 * repair.h
 *	  Comparing, and then making the target like the source by events.
 *
 * The applier lock is taken only once there is something to repair, so the
 * stream runs on while the source is read.
 */
#ifndef CDC_REPAIR_H
#define CDC_REPAIR_H

#include "reconcile/compare.h"

/* max_repairs, which the slices of a scheduled run share. */
typedef struct CdcBudget
{
	int64 limit;
	int64 spent;
} CdcBudget;

extern void cdc_check_repairable(const CdcPairing *pairing);
extern void cdc_budget_check(const CdcBudget *budget, Oid target, int64 repairs);
extern void cdc_repair(CdcComparison *comparison, CdcBudget *budget, CdcFindingSink sink,
					   void *arg);

#endif
