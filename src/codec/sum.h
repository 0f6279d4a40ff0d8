/*
 * sum.h
 *	  Adding movements to a column, exactly.
 */
#ifndef CDC_SUM_H
#define CDC_SUM_H

#include "nodes/pg_list.h"

#include "codec/value.h"

extern Datum cdc_sum_add(CdcType *type, Datum start, bool isnull, const List *deltas);

#endif
