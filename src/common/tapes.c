/*
 * tapes.c
 *	  A merge of the server's logical tapes, one for each series.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#include "common/radix.h"
#include "common/tapes.h"

#define READ_BUFFER_SIZE (4 * BLCKSZ)
#define MIN_MERGE_WIDTH 6

/* A tape being merged. */
typedef struct Input
{
	CdcHandle head;
	LogicalTape *tape;
	StringInfoData string;
} Input;

struct CdcTapes
{
	MemoryContext context;
	LogicalTapeSet *set;
	LogicalTape *writing;
	List *waiting;		/* tapes that have been written and not yet merged */
	binaryheap *inputs; /* NULL until the first reading */
	bool returned;		/* the first input's head has been */
};

CdcTapes *
cdc_tapes_create(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "cdc tapes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	CdcTapes *tapes = palloc0(sizeof(CdcTapes));

	tapes->context = context;
	tapes->set = LogicalTapeSetCreate(false, NULL, -1);
	MemoryContextSwitchTo(old);
	return tapes;
}

/* The string has a four-byte header, and is not less than the one before in its series. */
void
cdc_tapes_put(CdcTapes *tapes, const bytea *string)
{
	MemoryContext old = MemoryContextSwitchTo(tapes->context);

	if (tapes->writing == NULL)
		tapes->writing = LogicalTapeCreate(tapes->set);
	LogicalTapeWrite(tapes->writing, unconstify(bytea *, string), VARSIZE(string));
	MemoryContextSwitchTo(old);
}

/* A series has at least one string. */
void
cdc_tapes_end_series(CdcTapes *tapes)
{
	MemoryContext old = MemoryContextSwitchTo(tapes->context);

	LogicalTapeRewindForRead(tapes->writing, READ_BUFFER_SIZE);
	tapes->waiting = lappend(tapes->waiting, tapes->writing);
	tapes->writing = NULL;
	MemoryContextSwitchTo(old);
}

/* At the end of its tape, frees the input and returns false. */
static bool
advance(Input *input)
{
	Size size;

	if (LogicalTapeRead(input->tape, input->string.data, VARHDRSZ) == 0)
	{
		LogicalTapeClose(input->tape);
		pfree(input->string.data);
		pfree(input);
		return false;
	}
	size = VARSIZE(input->string.data) - VARHDRSZ;
	input->string.len = VARHDRSZ;
	if (LogicalTapeRead(input->tape, cdc_reserve(&input->string, (int) size), size) != size)
		elog(ERROR, "unexpected end of tape");
	input->head = cdc_handle((bytea *) input->string.data, 0);
	return true;
}

/* Backwards, since a binaryheap has its greatest first. */
static int
compare_inputs(Datum a, Datum b, void *arg)
{
	return cdc_compare_handles(&((Input *) DatumGetPointer(b))->head,
							   &((Input *) DatumGetPointer(a))->head);
}

static void
start_merge(CdcTapes *tapes, int width)
{
	binaryheap_reset(tapes->inputs);
	for (; width > 0 && tapes->waiting != NIL; width--)
	{
		Input *input = palloc(sizeof(Input));

		*input = (Input){.tape = linitial(tapes->waiting), .string = cdc_small_buffer()};
		tapes->waiting = list_delete_first(tapes->waiting);
		if (advance(input))
			binaryheap_add(tapes->inputs, PointerGetDatum(input));
	}
	tapes->returned = false;
}

static const bytea *
merge_next(CdcTapes *tapes)
{
	if (tapes->returned)
	{
		Datum first = binaryheap_first(tapes->inputs);

		if (advance((Input *) DatumGetPointer(first)))
			binaryheap_replace_first(tapes->inputs, first);
		else
			(void) binaryheap_remove_first(tapes->inputs);
	}
	tapes->returned = !binaryheap_empty(tapes->inputs);
	if (!tapes->returned)
		return NULL;
	return ((Input *) DatumGetPointer(binaryheap_first(tapes->inputs)))->head.string;
}

/* Merges tapes into longer ones, until work_mem has a buffer for each. */
static void
start_reading(CdcTapes *tapes)
{
	int width = Max(work_mem / (READ_BUFFER_SIZE / 1024), MIN_MERGE_WIDTH);

	width = Min(width, list_length(tapes->waiting));
	tapes->inputs = binaryheap_allocate(width, compare_inputs, NULL);
	while (list_length(tapes->waiting) > width)
	{
		const bytea *string;

		start_merge(tapes, Min(width, list_length(tapes->waiting) - width + 1));
		while ((string = merge_next(tapes)) != NULL)
		{
			CHECK_FOR_INTERRUPTS();
			cdc_tapes_put(tapes, string);
		}
		cdc_tapes_end_series(tapes);
	}
	LogicalTapeSetForgetFreeSpace(tapes->set);
	start_merge(tapes, width);
}

/* Returns the strings of all series in order, each until the next call; then NULL. */
const bytea *
cdc_tapes_next(CdcTapes *tapes)
{
	MemoryContext old = MemoryContextSwitchTo(tapes->context);
	const bytea *string;

	if (tapes->inputs == NULL)
		start_reading(tapes);
	string = merge_next(tapes);
	MemoryContextSwitchTo(old);
	return string;
}

void
cdc_tapes_free(CdcTapes *tapes)
{
	LogicalTapeSetClose(tapes->set);
	MemoryContextDelete(tapes->context);
}
