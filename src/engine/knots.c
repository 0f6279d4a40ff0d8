/*
 * knots.c
 *	  The graph of failed keys that wait for each other.
 */
#include "postgres.h"

#include "engine/knots.h"

/* A key whose failed events wait for other keys.  Collisions only make a group larger. */
typedef struct Knot
{
	uint64 hash;
	List *waits;		/* the Knots that it waits for */
	int waiters;		/* how many wait for it */
	int depth;			/* the longest chain that it waits for, outside circles */
	bool in_circle;		/* or waited for from one */
	struct Knot *group; /* another of its group, or itself */
} Knot;

bool
cdc_can_join(const CdcFailure *failure)
{
	return failure->retry != CDC_RETRY_NEVER && failure->event.op != CDC_OP_TRUNCATE &&
		   failure->event.seq >= 0 && !cdc_event_is_move(&failure->event);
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
		uint64 hash = cdc_hash(failure.event.key, failure.run->reg->relid);
		ListCell *cell;
		Knot *knot;
		bool known;

		if (!cdc_can_join(&failure) || failure.cause.waits == NIL)
			continue;
		knot = hash_search(knots, &hash, HASH_ENTER, &known);
		if (!known)
			*knot = (Knot){.hash = hash, .in_circle = true, .group = knot};
		foreach(cell, tie ? failure.cause.waits : NIL)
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
		list_free_deep(failure.cause.waits);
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
	for (int i = list_length(loose) - 1; i >= 0; i--)
	{
		knot = list_nth(loose, i);
		knot->depth = 1;
		foreach(cell, knot->waits)
			knot->depth = Max(knot->depth, ((Knot *) lfirst(cell))->depth + 1);
	}
	for (hash_seq_init(&scan, knots); (knot = hash_seq_search(&scan)) != NULL;)
	{
		foreach(cell, knot->in_circle ? knot->waits : NIL)
			group_of(lfirst(cell))->group = group_of(knot);
	}
}

/* The graph lasts as long as the context. */
HTAB *
cdc_tie_knots(CdcSession *session, CdcSpool *failures, MemoryContext context)
{
	MemoryContext old = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Knot), .hcxt = context};
	HTAB *knots = hash_create("cdc knots", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	read_waits(session, failures, knots, false);
	read_waits(session, failures, knots, true);
	find_circles(knots);
	MemoryContextSwitchTo(old);
	return knots;
}

/* The same for all keys of a circle, and otherwise the key's own. */
uint64
cdc_knot_group(HTAB *knots, const CdcRun *run, CdcBytes key)
{
	uint64 hash = cdc_hash(key, run->reg->relid);
	Knot *knot = hash_search(knots, &hash, HASH_FIND, NULL);

	return knot != NULL && knot->in_circle ? group_of(knot)->hash : hash;
}

/* Greater than that of every key that it waits for, unless they form a circle. */
int
cdc_knot_depth(HTAB *knots, const CdcRun *run, CdcBytes key)
{
	uint64 hash = cdc_hash(key, run->reg->relid);
	Knot *knot = hash_search(knots, &hash, HASH_FIND, NULL);

	return knot != NULL ? knot->depth : 0;
}
