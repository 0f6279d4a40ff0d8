/*
 * sum.c
 *	  Sums are taken as numeric, so only the total has to fit the column.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "codec/sum.h"

static Datum
as_numeric(const CdcType *type, Datum datum)
{
	if (type->tag == CDC_TAG_NUMERIC)
		return datum;
	if (type->len == 8)
		return DirectFunctionCall1(int8_numeric, datum);
	return DirectFunctionCall1(type->len == 4 ? int4_numeric : int2_numeric, datum);
}

/* "deltas" points to values that are not null.  A null start counts as zero. */
Datum
cdc_sum_add(CdcType *type, Datum start, bool isnull, const List *deltas)
{
	Datum total = isnull ? NumericGetDatum(int64_to_numeric(0)) : as_numeric(type, start);
	ListCell *cell;

	foreach(cell, deltas)
	{
		CdcBytes value = *(const CdcBytes *) lfirst(cell);
		Datum delta = cdc_value_native(value);

		if (cdc_value_tag(value) == CDC_TAG_INT)
			delta = DirectFunctionCall1(int8_numeric, delta);
		total = DirectFunctionCall2(numeric_add, total, delta);
	}
	return cdc_type_from_numeric(type, total);
}
