/*
 * untangle.c
 *	  Tries failed events in groups: those of one key, and those of keys that wait
 *	  for each other in a circle.
 *
 * When two rows swap a unique value by way of a third value, and another row has
 * taken that one since, no order of single events works.  Their end state does.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/chunk.h"
#include "engine/failure.h"
#include "engine/untangle.h"

/* A key whose failed events wait for other keys.  Collisions only make a group larger. */
typedef struct Knot
{
	uint64 hash;
	List *waits;		/* the Knots that it waits for */
	int waiters;		/* how many wait for it */
	bool in_circle;		/* or waited for from one */
	struct Knot *group; /* another of its group, or itself */
} Knot;

static bool
can_join(const CdcFailure *failure)
{
	return failure->retry != CDC_RETRY_NEVER && failure->event.op != CDC_OP_TRUNCATE &&
		   failure->event.seq >= 0 && !cdc_event_is_move(&failure->event);
}

static uint64
hash_of(const CdcFailure *failure)
{
	return cdc_hash(failure->event.key, failure->run->reg->relid);
}

static Knot *
group_of(Knot *knot)
{
	while (knot->group != knot)
		knot = knot->group = knot->group->group;
	return knot;
}

/* The first pass makes the knots, and the second ties them. */
static void
read_waits(CdcSession *session, CdcSpool *failures, HTAB *knots, bool tie)
{
	CdcBytes record;

	for (cdc_spool_rewind(failures); cdc_spool_next(failures, &record);)
	{
		CdcFailure failure = cdc_get_failure(session, record);
		uint64 hash = hash_of(&failure);
		ListCell *cell;
		Knot *knot;
		bool known;

		if (!can_join(&failure) || failure.note.waits == NIL)
			continue;
		knot = hash_search(knots, &hash, HASH_ENTER, &known);
		if (!known)
			*knot = (Knot){.hash = hash, .in_circle = true, .group = knot};
		foreach(cell, tie ? failure.note.waits : NIL)
		{
			const CdcWait *wait = lfirst(cell);
			Knot *other;

			hash = cdc_hash(wait->key, wait->target);
			other = wait->key.len > 0 ? hash_search(knots, &hash, HASH_FIND, NULL) : NULL;
			if (other == NULL)
				continue;
			knot->waits = lappend(knot->waits, other);
			other->waiters++;
		}
		list_free_deep(failure.note.waits);
	}
}

/* Peels off the keys that nobody waits for, and groups those that remain. */
static void
find_circles(HTAB *knots)
{
	List *loose = NIL;
	HASH_SEQ_STATUS scan;
	ListCell *cell;
	Knot *knot;

	for (hash_seq_init(&scan, knots); (knot = hash_seq_search(&scan)) != NULL;)
	{
		if (knot->waiters == 0)
			loose = lappend(loose, knot);
	}
	for (int i = 0; i < list_length(loose); i++)
	{
		knot = list_nth(loose, i);
		knot->in_circle = false;
		foreach(cell, knot->waits)
		{
			if (--((Knot *) lfirst(cell))->waiters == 0)
				loose = lappend(loose, lfirst(cell));
		}
	}
	for (hash_seq_init(&scan, knots); (knot = hash_seq_search(&scan)) != NULL;)
	{
		foreach(cell, knot->in_circle ? knot->waits : NIL)
			group_of(lfirst(cell))->group = group_of(knot);
	}
}

/* By group, then run, key and order. */
static CdcSorter *
sort_failures(CdcSession *session, CdcSpool *failures, HTAB *knots)
{
	CdcSorter *sorter = cdc_sorter_create();
	StringInfoData order = cdc_small_buffer();
	CdcBytes record;

	for (cdc_spool_rewind(failures); cdc_spool_next(failures, &record);)
	{
		CdcFailure failure = cdc_get_failure(session, record);
		uint64 hash = hash_of(&failure);
		Knot *knot = hash_search(knots, &hash, HASH_FIND, NULL);

		list_free_deep(failure.note.waits);
		if (!can_join(&failure))
			continue;
		order.len = 0;
		cdc_put_uint64(&order, knot != NULL && knot->in_circle ? group_of(knot)->hash : hash);
		cdc_put_uint64(&order, failure.run->order);
		cdc_put_raw(&order, failure.event.key);
		cdc_put_order(&order, failure.run, &failure.event);
		cdc_sorter_put(sorter, cdc_buffer_bytes(&order), record);
	}
	return sorter;
}

/* Returns whether any group went through.  Their outcomes then say so. */
bool
cdc_untangle(CdcSession *session, CdcSpool *failures)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "cdc untangle", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Knot), .hcxt = context};
	HTAB *knots = hash_create("cdc knots", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	uint64 group = 0;
	int members = 0;
	CdcSorter *sorter;
	CdcChunk chunk;
	CdcBytes order;
	CdcBytes record;

	read_waits(session, failures, knots, false);
	read_waits(session, failures, knots, true);
	find_circles(knots);
	sorter = sort_failures(session, failures, knots);

	cdc_chunk_begin(&chunk, session, CDC_TOGETHER, NULL);
	for (bool more = true; more; members++)
	{
		uint64 next;

		more = cdc_sorter_next(sorter, &order, &record);
		next = more ? cdc_get_uint64(&order) : ~group;
		if (next != group)
		{
			/* One event alone has had its try. */
			if (members == 1)
				chunk.nsteps = 0;
			cdc_chunk_flush(&chunk);
			group = next;
			members = 0;
		}
		if (more)
			cdc_chunk_add(&chunk, list_nth(session->runs, (int) cdc_get_uint64(&order)), record,
						  false);
	}
	cdc_chunk_end(&chunk);
	cdc_sorter_free(sorter);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
	return chunk.succeeded > 0;
}
