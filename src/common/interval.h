/*
 * interval.h
 *	  Intervals as lengths of time, for timers.
 */
#ifndef CDC_INTERVAL_H
#define CDC_INTERVAL_H

#include "datatype/timestamp.h"

/* In microseconds, with months of 30 days; a thousand years at most. */
static inline int64
cdc_interval_length(const Interval *interval)
{
	double days = (double) interval->month * DAYS_PER_MONTH + interval->day;

	return (int64) Min(days * USECS_PER_DAY + (double) interval->time, 365000.0 * USECS_PER_DAY);
}

#endif
