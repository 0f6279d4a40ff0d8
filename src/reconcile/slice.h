/*
 * slice.h
 *	  Dividing a table into ranges of its key, to be compared one at a time.
 *
 * The target's rows give the bounds.  The source may order keys otherwise, but
 * each of its rows is still in some slice, and a row that one side has in another
 * slice is found when the finding is confirmed.  A key may then be reported twice.
 */
#ifndef CDC_SLICE_H
#define CDC_SLICE_H

#include "reconcile/compare.h"

/* Starts as zeroes but for its context, and outlives transactions. */
typedef struct CdcSlicer
{
	MemoryContext context;
	List *bound; /* of the last slice, as SQL constants */
	bool nulls_next;
	bool ended;
} CdcSlicer;

extern int cdc_reconcile_slice_rows;

extern CdcExtent cdc_next_slice(CdcSlicer *slicer, const CdcComparison *comparison);

#endif
