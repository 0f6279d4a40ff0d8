/*
 * wake.c
 *	  Waking held events.
 *
 * Some can only go through together: the partial updates of one key, or rows
 * that wait for each other in a circle.  So an event that is tried again takes
 * along those that are held on its own key and on the keys it waits for.
 */
#include "postgres.h"

#include "engine/wake.h"
#include "store/holds.h"

/* Returns whether the hold was resting.  Only those of locked targets are ours to change. */
static bool
check_resting(CdcSession *session, int64 id, bool wake)
{
	CdcRun *run = NULL;
	CdcScan scan;

	if (cdc_holds_find(&scan, id) && cdc_hold_due(&scan) == CDC_RESTING)
		run = cdc_session_find(session, cdc_hold_target(&scan));
	if (run != NULL && wake)
	{
		cdc_hold_set_due(&scan, CDC_WOKEN);
		run->dirty = true;
	}
	cdc_scan_close(&scan);
	return run != NULL;
}

bool
cdc_has_waiters(const CdcRun *run)
{
	CdcScan scan;

	cdc_waits_open(&scan);
	cdc_waits_seek(&scan, run->reg->relid, BTGreaterEqualStrategyNumber, CDC_NO_BYTES);
	return cdc_scan_finds_any(&scan);
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	return cdc_bytes_compare(*(CdcBytes *) lfirst(a), *(CdcBytes *) lfirst(b));
}

/* Skips through both the keys and the waits, so the shorter of them sets the cost. */
void
cdc_wake_waiters(CdcRun *run, List *keys)
{
	CdcBytes any = CDC_NO_BYTES;
	CdcScan scan;
	int next = 0;

	keys = lappend(keys, &any);
	list_sort(keys, compare_keys);
	cdc_waits_open(&scan);
	while (next < list_length(keys))
	{
		CdcBytes key = *(CdcBytes *) list_nth(keys, next);
		CdcWait wait;
		bool found;

		cdc_waits_seek(&scan, run->reg->relid, BTGreaterEqualStrategyNumber, key);
		while ((found = cdc_scan_next(&scan)) &&
			   cdc_bytes_equal((wait = cdc_wait_read(&scan)).key, key))
			(void) check_resting(run->session, wait.hold, true);
		if (!found)
			break;
		while (next < list_length(keys) &&
			   cdc_bytes_compare(*(CdcBytes *) list_nth(keys, next), wait.key) < 0)
			next++;
	}
	cdc_scan_close(&scan);
}

/* The resting holds whose own key this is.  Unless it wakes them, it stops at one. */
static List *
resting_on(CdcSession *session, Oid target, CdcBytes key, bool wake)
{
	List *holds = NIL;
	CdcScan scan;

	if (key.len == 0)
		return NIL;
	cdc_waits_open(&scan);
	cdc_waits_seek_own(&scan, target, key);
	while ((wake || holds == NIL) && cdc_scan_next(&scan))
	{
		int64 id = cdc_wait_read(&scan).hold;

		if (check_resting(session, id, wake))
			holds = lappend(holds, DatumGetPointer(Int64GetDatum(id)));
	}
	cdc_scan_close(&scan);
	return holds;
}

/* An empty set of hashed keys. */
HTAB *
cdc_key_set(void)
{
	HASHCTL control = {
		.keysize = sizeof(uint64), .entrysize = sizeof(uint64), .hcxt = CurrentMemoryContext};

	return hash_create("cdc keys", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static bool
has_resting(CdcSession *session, Oid target, CdcBytes key, HTAB *calm)
{
	uint64 hash = cdc_hash(key, target);

	if (hash_search(calm, &hash, HASH_FIND, NULL) != NULL)
		return false;
	if (resting_on(session, target, key, false) != NIL)
		return true;
	(void) hash_search(calm, &hash, HASH_ENTER, NULL);
	return false;
}

/*
 * Whether events that were not in this round might go through along with it.
 * "calm" collects the keys that have none, since finding that out reads all their holds.
 */
bool
cdc_is_entangled(const CdcFailure *failure, HTAB *calm)
{
	CdcSession *session = failure->run->session;
	ListCell *cell;

	if (failure->retry == CDC_RETRY_NEVER)
		return false;
	foreach(cell, failure->cause.waits)
	{
		const CdcWait *wait = lfirst(cell);

		if (has_resting(session, wait->target, wait->key, calm))
			return true;
	}
	return has_resting(session, failure->run->reg->relid, failure->event.key, calm);
}

/* "holds" has ids, as Datums, of holds that are due. */
void
cdc_wake_entangled(CdcSession *session, List *holds)
{
	HTAB *seen = cdc_key_set();

	for (int i = 0; i < list_length(holds); i++)
	{
		List *waits = cdc_waits_of(DatumGetInt64(PointerGetDatum(list_nth(holds, i))));
		ListCell *cell;

		foreach(cell, waits)
		{
			const CdcWait *wait = lfirst(cell);
			uint64 hash = cdc_hash(wait->key, wait->target);
			bool known;

			(void) hash_search(seen, &hash, HASH_ENTER, &known);
			if (!known)
				holds = list_concat(holds, resting_on(session, wait->target, wait->key, true));
		}
		list_free_deep(waits);
	}
	hash_destroy(seen);
}
