/*
 * inbox.c
 *	  cdc.inbox: a foreign table that takes INSERT and COPY, and stages its rows.
 *
 * Unlike a view with a trigger, it knows when a statement begins and ends, so it
 * can pack the rows into batches.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "codec/value.h"
#include "input/inbox.h"
#include "input/stager.h"

PG_FUNCTION_INFO_V1(cdc_inbox_handler);

/* The columns of cdc.inbox, from zero. */
enum
{
	I_TARGET,
	I_EVENT_ID,
	I_VERSION,
	I_OP,
	I_DATA,
	I_OLD_KEY,
	I_NATTS
};

static void
refuse_to_scan(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("\"%s\" takes only INSERT and COPY FROM", get_rel_name(relid)),
			 errhint("Staged events are in cdc.events, with status 'pending'.")));
}

static void
begin_copy(ModifyTableState *state, ResultRelInfo *info)
{
	if (RelationGetNumberOfAttributes(info->ri_RelationDesc) != I_NATTS)
		elog(ERROR, "the table does not have the columns of cdc.inbox");
	info->ri_FdwState = cdc_stager_create();
}

static void
begin_insert(ModifyTableState *state, ResultRelInfo *info, List *private, int subplan, int flags)
{
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		info->ri_FdwRoutine->BeginForeignInsert(state, info);
}

static CdcBytes
text_column(TupleTableSlot *row, int column)
{
	if (row->tts_isnull[column])
		return CDC_NO_BYTES;
	return cdc_without_mark(cdc_datum_bytes(row->tts_values[column]));
}

static Jsonb *
json_column(TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ? NULL : DatumGetJsonbP(row->tts_values[column]);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *info, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	MemoryContext old = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	StringInfoData version = cdc_small_buffer();
	CdcDelivery event;

	slot_getallattrs(row);
	if (row->tts_isnull[I_TARGET])
		ereport(ERROR,
				(errcode(ERRCODE_NOT_NULL_VIOLATION),
				 errmsg("target must not be null"),
				 errhint("Name the table that the event is for.")));
	if (!row->tts_isnull[I_VERSION])
		cdc_put_tagged(&version, CDC_TAG_TEXT, text_column(row, I_VERSION));
	event =
		cdc_delivery(text_column(row, I_EVENT_ID), cdc_buffer_bytes(&version),
					 text_column(row, I_OP), json_column(row, I_DATA), json_column(row, I_OLD_KEY));
	cdc_stager_add(info->ri_FdwState, DatumGetObjectId(row->tts_values[I_TARGET]), &event);
	MemoryContextSwitchTo(old);
	return row;
}

static void
end_insert(EState *estate, ResultRelInfo *info)
{
	if (info->ri_FdwState != NULL)
		cdc_stager_finish(info->ri_FdwState);
}

/* Under EXPLAIN, "end" is called without "begin". */
FdwRoutine *
cdc_insert_only_routine(BeginForeignInsert_function begin, ExecForeignInsert_function insert,
						EndForeignInsert_function end)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = refuse_to_scan;
	routine->BeginForeignModify = begin_insert;
	routine->BeginForeignInsert = begin;
	routine->ExecForeignInsert = insert;
	routine->EndForeignModify = end;
	routine->EndForeignInsert = end;
	return routine;
}

Datum
cdc_inbox_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(cdc_insert_only_routine(begin_copy, insert_row, end_insert));
}
