/*
 * submit.c
 *	  Findings as events, which come in the way that cdc.merge's rows do.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/engine.h"
#include "reconcile/submit.h"

typedef struct Submitter
{
	CdcRun *run;
	const CdcPairing *pairing;
	int *numbers; /* by place in a row; -1 for a column that events do not set */

	/* Events that will make one batch. */
	MemoryContext block;
	CdcInput inputs[CDC_BATCH_EVENTS];
	int count;
	int64 batch;
	Size size;
} Submitter;

/* The pairing has its own numbers: the table may have been no target when it was made. */
static void
number_columns(Submitter *submitter)
{
	const CdcPairing *pairing = submitter->pairing;
	CdcRun *run = submitter->run;

	submitter->numbers = palloc(sizeof(int) * pairing->ncolumns);
	for (int i = 0; i < pairing->ncolumns; i++)
	{
		int number = cdc_name_position(run->reg->columns, cdc_paired_column(pairing, i)->name);
		const CdcColumn *column = &run->target->columns[number];
		const CdcType *type = &pairing->sides[CDC_SOURCE].types[i];

		submitter->numbers[i] = cdc_column_is_settable(column) ? number : -1;

		/* A foreign table's word for a domain's checks is not enough. */
		if (type->base != column->type.oid || type->typmod != column->type.typmod)
			run->unchecked = bms_add_member(run->unchecked, number);
	}
}

static void
submit_block(Submitter *submitter)
{
	MemoryContext old = MemoryContextSwitchTo(submitter->block);

	cdc_intake(submitter->run, submitter->inputs, submitter->count);
	MemoryContextSwitchTo(old);
	MemoryContextReset(submitter->block);
	submitter->count = 0;
	submitter->size = 0;
}

static CdcBytes
numbered_row(const Submitter *submitter, CdcBytes values, int count)
{
	StringInfoData row = cdc_small_buffer();

	for (int i = 0; i < count; i++)
	{
		CdcBytes value = cdc_get_bytes(&values);

		if (submitter->numbers[i] >= 0)
			cdc_row_put(&row, submitter->numbers[i], value);
	}
	return cdc_buffer_bytes(&row);
}

static CdcInput
make_event(const Submitter *submitter, const CdcFinding *finding)
{
	static const CdcOp ops[] = {[CDC_MISSING] = CDC_OP_INSERT,
								[CDC_EXTRA] = CDC_OP_DELETE,
								[CDC_DIFFERENT] = CDC_OP_UPDATE};
	CdcInput input = {CDC_FROM_MERGE,
					  {ops[cdc_finding_kind(finding)]},
					  submitter->batch,
					  submitter->batch + submitter->count};
	StringInfoData id = cdc_small_buffer();
	CdcBytes encoded = finding->stamp;
	CdcStamp stamp;

	cdc_put_id(&id, cdc_string_bytes(psprintf("cdc-repair-" INT64_FORMAT, input.number)));
	cdc_get_stamp(&encoded, &stamp);
	input.event.id = cdc_buffer_bytes(&id);
	input.event.version = cdc_version_given(submitter->run->reg->shape, stamp.version);
	input.event.stamp = cdc_bytes_copy(finding->stamp);
	if (input.event.op == CDC_OP_DELETE)
		input.row = numbered_row(submitter, finding->rows[CDC_TARGET], submitter->pairing->nkeys);
	else
		input.row =
			numbered_row(submitter, finding->rows[CDC_SOURCE], submitter->pairing->ncolumns);
	return input;
}

static void
add_finding(CdcFinding *finding, void *arg)
{
	Submitter *submitter = arg;
	MemoryContext old;

	if (finding->stamp.len == 0)
		return;
	if (submitter->count == 0)
		submitter->batch = cdc_next_batch_number();
	old = MemoryContextSwitchTo(submitter->block);
	submitter->inputs[submitter->count] = make_event(submitter, finding);
	MemoryContextSwitchTo(old);
	submitter->size += submitter->inputs[submitter->count++].row.len;
	if (submitter->count == CDC_BATCH_EVENTS || submitter->size >= CDC_BATCH_SIZE)
		submit_block(submitter);
}

void
cdc_submit_repairs(CdcRun *run, const CdcPairing *pairing, CdcSpool *findings)
{
	Submitter *submitter = palloc0(sizeof(Submitter));

	submitter->run = run;
	submitter->pairing = pairing;
	submitter->block =
		AllocSetContextCreate(CurrentMemoryContext, "cdc repairs", ALLOCSET_DEFAULT_SIZES);
	number_columns(submitter);
	run->keep_data = true;
	cdc_findings_visit(findings, add_finding, submitter);
	if (submitter->count > 0)
		submit_block(submitter);
	MemoryContextDelete(submitter->block);
	pfree(submitter);
	cdc_engine_run(run->session);
}
