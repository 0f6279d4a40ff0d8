/*
 * sorter.c
 *	  A tuplesort of bytea values: the key, the record, and the key's length.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/typcache.h"

#include "common/sorter.h"

struct CdcSorter
{
	MemoryContext context;
	ResourceOwner owner;
	Tuplesortstate *sort; /* started by the second record */
	StringInfoData item;  /* the record put last */
	int64 count;
	bool reading;
	void *returned; /* our copy of the record returned last */
};

CdcSorter *
cdc_sorter_create(void)
{
	CdcSorter *sorter = palloc0(sizeof(CdcSorter));

	sorter->context = CurrentMemoryContext;
	sorter->owner = CurrentResourceOwner;
	initStringInfo(&sorter->item);
	return sorter;
}

static void
feed(CdcSorter *sorter)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = sorter->owner;
	if (sorter->sort == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(sorter->context);
		Oid less = lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr;

		sorter->sort = tuplesort_begin_datum(BYTEAOID, less, InvalidOid, false, work_mem, NULL,
											 TUPLESORT_NONE);
		MemoryContextSwitchTo(old);
	}
	tuplesort_putdatum(sorter->sort, PointerGetDatum(sorter->item.data), false);
	CurrentResourceOwner = caller;
}

void
cdc_sorter_put(CdcSorter *sorter, CdcBytes key, CdcBytes record)
{
	StringInfo item = &sorter->item;

	Assert(!sorter->reading && key.len <= PG_UINT16_MAX);
	if (sorter->count++ > 0)
		feed(sorter);
	item->len = VARHDRSZ;
	cdc_put_raw(item, key);
	cdc_put_raw(item, record);
	cdc_put_byte(item, key.len >> 8);
	cdc_put_byte(item, key.len & 0xFF);
	SET_VARSIZE(item->data, item->len);
}

static bool
next_item(CdcSorter *sorter, Datum *item)
{
	bool first = !sorter->reading;
	MemoryContext old;
	bool isnull;
	bool found;

	sorter->reading = true;
	if (sorter->sort == NULL)
	{
		*item = PointerGetDatum(sorter->item.data);
		return first && sorter->count == 1;
	}
	if (first)
	{
		feed(sorter);
		tuplesort_performsort(sorter->sort);
	}
	if (sorter->returned != NULL)
		pfree(sorter->returned);
	old = MemoryContextSwitchTo(sorter->context);
	found = cdc_tuplesort_next(sorter->sort, item, &isnull);
	MemoryContextSwitchTo(old);
	sorter->returned = found && CDC_TUPLESORT_COPIES ? DatumGetPointer(*item) : NULL;
	return found;
}

bool
cdc_sorter_next(CdcSorter *sorter, CdcBytes *key, CdcBytes *record)
{
	Datum item;
	const uint8 *end;

	CHECK_FOR_INTERRUPTS();
	if (!next_item(sorter, &item))
		return false;
	*record = cdc_datum_bytes(item);
	record->len -= 2;
	end = (const uint8 *) record->data + record->len;
	*key = cdc_get_raw(record, end[0] << 8 | end[1]);
	return true;
}

int64
cdc_sorter_count(const CdcSorter *sorter)
{
	return sorter->count;
}

void
cdc_sorter_free(CdcSorter *sorter)
{
	if (sorter->sort != NULL)
		tuplesort_end(sorter->sort);
	if (sorter->returned != NULL)
		pfree(sorter->returned);
	pfree(sorter->item.data);
	pfree(sorter);
}
