/*
 * schedule_merge.c
 *	  cdc.schedule_merge(): cdc.merge(), again and again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "common/arguments.h"
#include "common/sql.h"
#include "input/source.h"
#include "worker/task.h"

PG_FUNCTION_INFO_V1(cdc_schedule_merge);

/* As text, each is $3 and onwards of the call. */
static const char *const argument_names[] = {"version", "event_id", "op", "deleted",
											 "ignore_columns", "filter", "consume", "max_held"};

static const char *const call =
	"SELECT pg_catalog.to_jsonb(m) OPERATOR(pg_catalog.-) 'target'::pg_catalog.text "
	"FROM cdc.merge($1, $2, $3, $4, $5, $6, $7, $8, $9::pg_catalog.bool, $10::pg_catalog.int8) m";

typedef struct Outcome
{
	MemoryContext context;
	Jsonb *counts;
} Outcome;

static void
keep_counts(TupleTableSlot *row, void *arg)
{
	Outcome *result = arg;
	MemoryContext old = MemoryContextSwitchTo(result->context);

	result->counts = DatumGetJsonbPCopy(row->tts_values[0]);
	MemoryContextSwitchTo(old);
}

static Jsonb *
run_merge(CdcScheduled *scheduled)
{
	ParamListInfo params = makeParamList(2 + lengthof(argument_names));
	Outcome result = {scheduled->context};

	params->params[0] =
		(ParamExternData){ObjectIdGetDatum(scheduled->target), .ptype = REGCLASSOID};
	params->params[1] =
		(ParamExternData){ObjectIdGetDatum(scheduled->source), .ptype = REGCLASSOID};
	for (int i = 0; i < (int) lengthof(argument_names); i++)
	{
		char *text = cdc_scheduled_argument(scheduled, argument_names[i]);

		params->params[2 + i] =
			(ParamExternData){cdc_text_or_zero(text), text == NULL, .ptype = TEXTOID};
	}
	cdc_sql_run(call, params, keep_counts, &result);
	return result.counts;
}

const CdcScheduleKind cdc_merge_schedule = {"merge", .run = run_merge};

/* Raises now what the first run would: wrong columns, a bad filter, missing privileges. */
static void
rehearse(FunctionCallInfo fcinfo)
{
	CdcMergeOptions options = {cdc_relation_argument(fcinfo, 1, "source"),
							   cdc_text_argument(fcinfo, 3),
							   cdc_text_argument(fcinfo, 4),
							   cdc_text_argument(fcinfo, 5),
							   cdc_text_argument(fcinfo, 6),
							   cdc_text_argument(fcinfo, 7),
							   cdc_text_argument(fcinfo, 8),
							   !PG_ARGISNULL(9) && PG_GETARG_BOOL(9)};
	Oid target = cdc_relation_argument(fcinfo, 0, "target");
	CdcRun *run;

	(void) cdc_limit_argument(fcinfo, 10, "max_held");
	cdc_check_right(target, CDC_OWN);
	run = cdc_session_begin(target, true);
	cdc_run_open(run);
	cdc_sql_run(psprintf("EXPLAIN %s", cdc_source_describe(run, &options).query), NULL, NULL, NULL);
	cdc_session_end(run->session);
}

Datum
cdc_schedule_merge(PG_FUNCTION_ARGS)
{
	rehearse(fcinfo);
	cdc_schedule_save(&cdc_merge_schedule, fcinfo);
	PG_RETURN_VOID();
}
