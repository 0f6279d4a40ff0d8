/*
 * arguments.h
 *	  Arguments that the outbox's SQL functions share.
 */
#ifndef CDC_OUTBOX_ARGUMENTS_H
#define CDC_OUTBOX_ARGUMENTS_H

#include "common/arguments.h"

/* The functions are not strict: a null must not pass for a command sent or done. */
static inline Datum
cdc_required_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("%s must not be null", name),
				 errhint("Check the expression that supplies it.")));
	return PG_GETARG_DATUM(n);
}

static inline char *
cdc_required_text(FunctionCallInfo fcinfo, int n, const char *name)
{
	return TextDatumGetCString(cdc_required_argument(fcinfo, n, name));
}

#endif
