/*
 * events_scan.c
 *	  cdc.events as a foreign table, which lets it see a query's conditions.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "views/events.h"

PG_FUNCTION_INFO_V1(cdc_events_handler);

#define ROWS_GUESSED 10000

typedef struct EventsScan
{
	List *values; /* ExprStates, one for each condition */
	MemoryContext context;
	MemoryContext row_context;
	CdcEventsReader *reader;
} EventsScan;

/* For "column = value", returns the column and sets *value; else -1. */
static int
match_condition(Expr *clause, Index relid, Node **value)
{
	OpExpr *op = (OpExpr *) clause;
	Oid function;

	if (!IsA(clause, OpExpr) || list_length(op->args) != 2)
		return -1;
	function = get_opcode(op->opno);
	if ((function != F_OIDEQ && function != F_TEXTEQ && function != F_JSONB_EQ) ||
		(OidIsValid(op->inputcollid) && !get_collation_isdeterministic(op->inputcollid)))
		return -1;
	for (int side = 0; side < 2; side++)
	{
		Node *column = list_nth(op->args, side);

		*value = list_nth(op->args, 1 - side);
		if (IsA(column, RelabelType))
			column = (Node *) ((RelabelType *) column)->arg;
		if (IsA(column, Var) && ((Var *) column)->varno == (int) relid &&
			!contain_var_clause(*value) && !contain_volatile_functions(*value) &&
			!contain_subplans(*value))
			return ((Var *) column)->varattno - 1;
	}
	return -1;
}

static void
guess_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	rel->rows = clamp_row_est(
		ROWS_GUESSED * clauselist_selectivity(root, rel->baserestrictinfo, 0, JOIN_INNER, NULL));
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	add_path(rel, (Path *) create_foreignscan_path(root, rel, NULL, rel->rows, 0, 0, ROWS_GUESSED,
												   NIL, rel->lateral_relids, NULL, NIL, NIL));
}

/* The private list has the columns that are read, then the column of each condition. */
static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *targets,
		  List *clauses, Plan *outer)
{
	Bitmapset *used = NULL;
	List *wanted = NIL;
	List *columns = NIL;
	List *values = NIL;
	ListCell *cell;

	clauses = extract_actual_clauses(clauses, false);
	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) clauses, rel->relid, &used);
	for (int i = 0; i < CDC_EVENTS_NATTS; i++)
	{
		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, used) ||
			bms_is_member(-FirstLowInvalidHeapAttributeNumber, used))
			wanted = lappend_int(wanted, i);
	}
	foreach(cell, clauses)
	{
		Node *value;
		int column = match_condition(lfirst(cell), rel->relid, &value);

		if (column < 0)
			continue;
		columns = lappend_int(columns, column);
		values = lappend(values, value);
	}
	return make_foreignscan(targets, clauses, rel->relid, values, list_make2(wanted, columns), NIL,
							NIL, outer);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	EventsScan *scan = palloc0(sizeof(EventsScan));

	if (RelationGetNumberOfAttributes(node->ss.ss_currentRelation) != CDC_EVENTS_NATTS)
		elog(ERROR, "the table does not have the columns of cdc.events");
	scan->values = ExecInitExprList(((ForeignScan *) node->ss.ps.plan)->fdw_exprs, &node->ss.ps);
	scan->context =
		AllocSetContextCreate(CurrentMemoryContext, "cdc events scan", ALLOCSET_DEFAULT_SIZES);
	scan->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "cdc events row", ALLOCSET_DEFAULT_SIZES);
	node->fdw_state = scan;
}

static CdcEventsReader *
start_reading(ForeignScanState *node, EventsScan *scan)
{
	List *private = ((ForeignScan *) node->ss.ps.plan)->fdw_private;
	CdcEventsQuery query = {.snapshot = node->ss.ps.state->es_snapshot};
	ListCell *cell;
	ListCell *expression;

	foreach(cell, (List *) linitial(private))
		query.wanted[lfirst_int(cell)] = true;
	forboth(cell, (List *) lsecond(private), expression, scan->values)
	{
		bool isnull;
		Datum value = ExecEvalExpr(lfirst(expression), node->ss.ps.ps_ExprContext, &isnull);

		if (isnull)
			continue;
		if (lfirst_int(cell) == CDC_EVENTS_TARGET)
			query.target = DatumGetObjectId(value);
		else if (lfirst_int(cell) == CDC_EVENTS_EVENT_ID)
			query.event_id = TextDatumGetCString(value);
		else if (lfirst_int(cell) == CDC_EVENTS_STATUS)
			query.status = TextDatumGetCString(value);
		else if (lfirst_int(cell) == CDC_EVENTS_KEY)
			query.key = DatumGetJsonbPCopy(value);
	}
	return cdc_events_begin(&query);
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	EventsScan *scan = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	MemoryContext old = MemoryContextSwitchTo(scan->context);

	if (scan->reader == NULL)
		scan->reader = start_reading(node, scan);
	MemoryContextReset(scan->row_context);
	MemoryContextSwitchTo(scan->row_context);
	(void) cdc_events_next(scan->reader, slot);
	MemoryContextSwitchTo(old);
	return slot;
}

static void
stop_reading(ForeignScanState *node)
{
	EventsScan *scan = node->fdw_state;

	if (scan->reader != NULL)
		cdc_events_end(scan->reader);
	scan->reader = NULL;
	MemoryContextReset(scan->context);
}

Datum
cdc_events_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = guess_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = stop_reading;
	routine->EndForeignScan = stop_reading;
	PG_RETURN_POINTER(routine);
}
