/*
 * spool.c
 *	  A tuplestore of blocks of records.  The last block stays in our buffer,
 *	  so a small spool needs no tuplestore at all.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "common/spool.h"

#define BLOCK_SIZE (30 * 1024)

struct CdcSpool
{
	MemoryContext context;
	ResourceOwner owner;
	Tuplestorestate *blocks;
	TupleTableSlot *slot;
	StringInfoData last; /* a varlena header, then records */
	int64 count;
	CdcBytes unread; /* the rest of the block being read */
	bool in_last;
};

CdcSpool *
cdc_spool_create(void)
{
	CdcSpool *spool = palloc0(sizeof(CdcSpool));

	spool->context = CurrentMemoryContext;
	spool->owner = CurrentResourceOwner;
	initStringInfo(&spool->last);
	spool->last.len = VARHDRSZ;
	return spool;
}

static void
store_block(CdcSpool *spool)
{
	Datum block = PointerGetDatum(spool->last.data);
	bool isnull = false;

	if (spool->blocks == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(spool->context);
		ResourceOwner caller = CurrentResourceOwner;
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
		spool->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		CurrentResourceOwner = spool->owner;
		spool->blocks = tuplestore_begin_heap(false, false, work_mem);
		CurrentResourceOwner = caller;
		MemoryContextSwitchTo(old);
	}
	SET_VARSIZE(spool->last.data, spool->last.len);
	tuplestore_putvalues(spool->blocks, spool->slot->tts_tupleDescriptor, &block, &isnull);
	spool->last.len = VARHDRSZ;
}

void
cdc_spool_put(CdcSpool *spool, CdcBytes record)
{
	if (spool->last.len >= BLOCK_SIZE)
		store_block(spool);
	cdc_put_bytes(&spool->last, record);
	spool->count++;
}

/* Must precede each reading, the first too. */
void
cdc_spool_rewind(CdcSpool *spool)
{
	if (spool->blocks != NULL)
		tuplestore_rescan(spool->blocks);
	spool->unread = CDC_NO_BYTES;
	spool->in_last = false;
}

static void
read_block(CdcSpool *spool)
{
	MemoryContext old = MemoryContextSwitchTo(spool->context);
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	if (spool->blocks != NULL && tuplestore_gettupleslot(spool->blocks, true, false, spool->slot))
		spool->unread = cdc_datum_bytes(slot_getattr(spool->slot, 1, &isnull));
	else
	{
		spool->unread = cdc_bytes(spool->last.data + VARHDRSZ, spool->last.len - VARHDRSZ);
		spool->in_last = true;
	}
	MemoryContextSwitchTo(old);
}

bool
cdc_spool_next(CdcSpool *spool, CdcBytes *record)
{
	while (spool->unread.len == 0)
	{
		if (spool->in_last)
			return false;
		read_block(spool);
	}
	*record = cdc_get_bytes(&spool->unread);
	return true;
}

int64
cdc_spool_count(const CdcSpool *spool)
{
	return spool->count;
}

void
cdc_spool_free(CdcSpool *spool)
{
	if (spool->blocks != NULL)
	{
		ExecDropSingleTupleTableSlot(spool->slot);
		tuplestore_end(spool->blocks);
	}
	pfree(spool->last.data);
	pfree(spool);
}
