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
	return cdc_not_null_argument(fcinfo, n, name, "Check the expression that supplies it.");
}

static inline char *
cdc_required_text(FunctionCallInfo fcinfo, int n, const char *name)
{
	return TextDatumGetCString(cdc_required_argument(fcinfo, n, name));
}

#endif
