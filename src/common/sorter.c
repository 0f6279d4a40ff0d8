/*
 * sorter.c
 *	  Sorts items: a key, its record, and the key's length, compared as one string.
 *
 * What fits in work_mem is packed into blocks and sorted there, in a third of
 * the time that a tuplesort takes.  Past work_mem, all items move to a tuplesort.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/typcache.h"

#include "common/radix.h"
#include "common/sorter.h"

#define MIN_BLOCK_SIZE 500
#define MAX_BLOCK_SIZE (96 * 1024) /* small enough for malloc to use again */
#define READ_AHEAD 16
#define CACHE_LINE 64

#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address)
#else
#define prefetch(address) ((void) (address))
#endif

/* Items are bytea values, one after another. */
typedef struct SortBlock
{
	struct SortBlock *next;
	Size used;
	Size size;
	char items[FLEXIBLE_ARRAY_MEMBER];
} SortBlock;

struct CdcSorter
{
	MemoryContext context;
	ResourceOwner owner;
	int64 count;
	bool reading;

	/* In memory. */
	SortBlock *first;
	SortBlock *last;
	Size size;
	int shared; /* how many bytes all items begin with alike */
	CdcHandle *handles;
	int64 next;

	/* Past work_mem. */
	Tuplesortstate *sort;
	void *returned; /* our copy of the item returned last */
};

CdcSorter *
cdc_sorter_create(void)
{
	CdcSorter *sorter = palloc0(sizeof(CdcSorter));

	sorter->context = CurrentMemoryContext;
	sorter->owner = CurrentResourceOwner;
	sorter->shared = INT_MAX;
	return sorter;
}

/* Moves the items in memory to the tuplesort, and keeps the last block for more. */
static void
spill(CdcSorter *sorter)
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
	for (SortBlock *block = sorter->first; block->used > 0; block = sorter->first)
	{
		for (Size at = 0; at < block->used; at += INTALIGN(VARSIZE(block->items + at)))
			tuplesort_putdatum(sorter->sort, PointerGetDatum(block->items + at), false);
		block->used = 0;
		if (block == sorter->last)
			break;
		sorter->first = block->next;
		pfree(block);
	}
	CurrentResourceOwner = caller;
}

/* Leaves at least that much room in the last block. */
static void
make_room(CdcSorter *sorter, Size needed)
{
	Size limit = (Size) work_mem * 1024;
	Size size = Max(Min(sorter->size + MIN_BLOCK_SIZE, Min(MAX_BLOCK_SIZE, limit / 4)), needed);
	SortBlock *block;

	if (sorter->count > 0 &&
		(sorter->sort != NULL || sorter->size + size + sorter->count * sizeof(CdcHandle) > limit))
	{
		spill(sorter);
		if (sorter->last->size >= needed)
			return;
		pfree(sorter->last);
		sorter->last = NULL;
	}
	block = MemoryContextAllocHuge(sorter->context, offsetof(SortBlock, items) + size);
	block->next = NULL;
	block->used = 0;
	block->size = size;
	if (sorter->last != NULL)
		sorter->last->next = block;
	else
		sorter->first = block;
	sorter->last = block;
	sorter->size += size;
}

void
cdc_sorter_put(CdcSorter *sorter, CdcBytes key, CdcBytes record)
{
	Size size = VARHDRSZ + (Size) key.len + record.len + 2;
	char *item;

	Assert(!sorter->reading && key.len <= PG_UINT16_MAX);
	if (sorter->last == NULL || sorter->last->size - sorter->last->used < INTALIGN(size))
		make_room(sorter, INTALIGN(size));
	item = sorter->last->items + sorter->last->used;
	sorter->last->used += INTALIGN(size);
	sorter->count++;

	SET_VARSIZE(item, size);
	if (key.len > 0)
		memcpy(VARDATA(item), key.data, key.len);
	if (record.len > 0)
		memcpy(VARDATA(item) + key.len, record.data, record.len);
	item[size - 2] = (char) (key.len >> 8);
	item[size - 1] = (char) key.len;

	sorter->shared =
		cdc_bytes_shared(key, cdc_bytes(VARDATA(sorter->first->items), sorter->shared));
}

static void
sort_in_memory(CdcSorter *sorter)
{
	CdcHandle *handle = MemoryContextAllocHuge(sorter->context, sizeof(CdcHandle) * sorter->count);

	sorter->handles = handle;
	for (SortBlock *block = sorter->first; block != NULL; block = block->next)
	{
		for (Size at = 0; at < block->used; at += INTALIGN(VARSIZE(block->items + at)))
			*handle++ = cdc_handle((bytea *) (block->items + at), sorter->shared);
	}
	cdc_sort_handles(sorter->handles, sorter->count);
}

static const bytea *
next_in_memory(CdcSorter *sorter)
{
	/* In bursts, so that the processor looks up several pages at once. */
	if (sorter->next % READ_AHEAD == 0 && sorter->next + READ_AHEAD * 2 <= sorter->count)
	{
		const CdcHandle *ahead = &sorter->handles[sorter->next + READ_AHEAD];
		int size = (int) (sorter->size / sorter->count);

		for (int at = 0; at < Min(size + CACHE_LINE - 1, CACHE_LINE * 4); at += CACHE_LINE)
		{
			for (int i = 0; i < READ_AHEAD; i++)
				prefetch((const char *) ahead[i].string + Min(at, size - 1));
		}
	}
	return sorter->next < sorter->count ? sorter->handles[sorter->next++].string : NULL;
}

static const bytea *
next_spilled(CdcSorter *sorter)
{
	MemoryContext old = MemoryContextSwitchTo(sorter->context);
	Datum item;
	bool isnull;
	bool found;

	if (sorter->returned != NULL)
		pfree(sorter->returned);
	found = cdc_tuplesort_next(sorter->sort, &item, &isnull);
	sorter->returned = found && CDC_TUPLESORT_COPIES ? DatumGetPointer(item) : NULL;
	MemoryContextSwitchTo(old);
	return found ? (bytea *) DatumGetPointer(item) : NULL;
}

bool
cdc_sorter_next(CdcSorter *sorter, CdcBytes *key, CdcBytes *record)
{
	const uint8 *end;
	const bytea *item;

	CHECK_FOR_INTERRUPTS();
	if (!sorter->reading && sorter->sort != NULL)
	{
		spill(sorter);
		tuplesort_performsort(sorter->sort);
	}
	else if (!sorter->reading && sorter->count > 0)
		sort_in_memory(sorter);
	sorter->reading = true;

	item = sorter->sort != NULL ? next_spilled(sorter) : next_in_memory(sorter);
	if (item == NULL)
		return false;
	*record = cdc_handle_bytes(item);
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
	if (sorter->handles != NULL)
		pfree(sorter->handles);
	for (SortBlock *block = sorter->first, *next; block != NULL; block = next)
	{
		next = block->next;
		pfree(block);
	}
	pfree(sorter);
}
