/*
 * finding.c
 *	  Spools of findings.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "reconcile/finding.h"

/* A sink. */
void
cdc_finding_spool(CdcFinding *finding, void *spool)
{
	StringInfoData record = cdc_small_buffer();

	cdc_put_bytes(&record, finding->key);
	cdc_put_bytes(&record, finding->rows[CDC_SOURCE]);
	cdc_put_bytes(&record, finding->rows[CDC_TARGET]);
	cdc_put_bytes(&record, finding->stamp);
	cdc_put_byte(&record, finding->pending);
	cdc_spool_put(spool, cdc_buffer_bytes(&record));
}

void
cdc_findings_visit(CdcSpool *spool, CdcFindingSink sink, void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cdc finding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	CdcBytes record;

	for (cdc_spool_rewind(spool); cdc_spool_next(spool, &record); MemoryContextReset(scratch))
	{
		CdcFinding finding = {.key = cdc_get_bytes(&record)};

		CHECK_FOR_INTERRUPTS();
		finding.rows[CDC_SOURCE] = cdc_get_bytes(&record);
		finding.rows[CDC_TARGET] = cdc_get_bytes(&record);
		finding.stamp = cdc_get_bytes(&record);
		finding.pending = cdc_get_byte(&record) != 0;
		sink(&finding, arg);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
}
