/*
 * arguments.h
 *	  Arguments of SQL functions that may be null.
 */
#ifndef CDC_ARGUMENTS_H
#define CDC_ARGUMENTS_H

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/bytes.h"

static inline Datum
cdc_not_null_argument(FunctionCallInfo fcinfo, int n, const char *name, const char *hint)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("%s must not be null", name),
				 errhint("%s", hint)));
	return PG_GETARG_DATUM(n);
}

static inline Oid
cdc_relation_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	return DatumGetObjectId(cdc_not_null_argument(fcinfo, n, name, "Name a table."));
}

static inline char *
cdc_text_argument(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(n));
}

static inline CdcBytes
cdc_bytes_argument(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? CDC_NO_BYTES : cdc_datum_bytes(PG_GETARG_DATUM(n));
}

/* Null means false. */
static inline bool
cdc_flag_argument(FunctionCallInfo fcinfo, int n)
{
	return !PG_ARGISNULL(n) && PG_GETARG_BOOL(n);
}

/* Null means no limit. */
static inline int64
cdc_limit_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		return PG_INT64_MAX;
	if (PG_GETARG_INT64(n) < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must not be negative", name),
				 errhint("Use NULL for no limit.")));
	return PG_GETARG_INT64(n);
}

static inline Interval
cdc_interval_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	Interval zero = {0};

	if (PG_ARGISNULL(n) || DatumGetBool(DirectFunctionCall2(interval_lt, PG_GETARG_DATUM(n),
															IntervalPGetDatum(&zero))))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must not be %s", name, PG_ARGISNULL(n) ? "null" : "negative"),
				 errhint("Give an interval such as '1 hour'.")));
	return *PG_GETARG_INTERVAL_P(n);
}

#endif
