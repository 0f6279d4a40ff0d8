/*
 * compare.h
 *	  Comparing a member's target with a snapshot of its source, and making it equal.
 *
 * Copying into a table that exists is just that.  These run as the subscription's owner.
 */
#ifndef CDC_PGSOURCE_COMPARE_H
#define CDC_PGSOURCE_COMPARE_H

#include "pgsource/slot.h"
#include "reconcile/finding.h"

typedef struct CdcDifferences
{
	CdcPairing *pairing;
	CdcSpool *findings;
	int64 source_rows;
} CdcDifferences;

extern CdcDifferences cdc_compare_member(const CdcSubscription *sub, Oid target,
										 const CdcDefinition *table,
										 const CdcSourceSnapshot *theirs, Snapshot ours);

/* Returns why an event was held, or NULL if none was. */
extern const char *cdc_make_equal(const CdcSubscription *sub, CdcDifferences *differences,
								  const CdcSourceSnapshot *theirs, Snapshot ours, CdcSpool *erased);

#endif
