/*
 * dedupe.c
 *	  One pass over the ledger, in the order of identities.
 *
 * An event whose id is known with another fingerprint is never applied.  It is
 * only a suspect, though: its fingerprint also changes when the table does.  The
 * recorded JSON then decides between a duplicate and a conflict, or if there is
 * none and the table has changed, the key, op and version.
 */
#include "postgres.h"

#include "catalog/present.h"
#include "codec/json.h"
#include "common/guard.h"
#include "engine/dedupe.h"
#include "engine/failure.h"
#include "store/ledger.h"
#include "store/map.h"

/* Past this many rivals for one id, a repeat of one of them is held again. */
#define MAX_RIVALS 64

void
cdc_dedupe_add(CdcRound *round, int64 seq, const CdcReceipt *receipt, const CdcHold *hold,
			   StringInfo scratch)
{
	CdcBytes item;

	/* A held event is in the ledger already, unless it is there as another's rival. */
	bool entered = hold != NULL && cdc_bytes_equal(hold->identity, receipt->identity) &&
				   strcmp(hold->reason, CDC_REASON_ID_CONFLICT) != 0;

	scratch->len = 0;
	cdc_put_uint64(scratch, seq);
	cdc_put_uint64(scratch, receipt->fingerprint);
	cdc_put_varint(scratch, hold ? entered : receipt->place);
	item = cdc_buffer_bytes(scratch);
	cdc_sorter_put(round->identities, receipt->identity, item);
}

static void
check_ledger(CdcRun *run)
{
	CdcRound *round = run->round;
	StringInfoData value = cdc_small_buffer();
	CdcBytes identity;
	CdcBytes item;
	CdcMap *ledger = cdc_map_open(CDC_LEDGER, run->reg->id, NULL);

	while (cdc_sorter_next(round->identities, &identity, &item))
	{
		int64 seq = (int64) cdc_get_uint64(&item);
		CdcLedgerEntry new = {.fingerprint = cdc_get_uint64(&item)};
		int64 place = (int64) cdc_get_varint(&item);
		CdcLedgerEntry old = {0};
		CdcMapEntry *entry;

		/* No batch is numbered 0 or 1. */
		new.batch = place > 1 ? place : 0;
		cdc_map_flush_if_full(ledger, identity);
		entry = cdc_map_seek(ledger, identity);
		if (entry->value.len > 0)
			old = cdc_ledger_entry(entry->value);

		if (entry->value.len == 0 || (place == 1 && old.batch == 0 && entry->tag == 0) ||
			(old.discarded && !cdc_same_content(old.fingerprint, new.fingerprint)))
		{
			cdc_map_set(ledger, entry, cdc_ledger_value(&value, new));
			entry->tag = 1;
		}
		else if (cdc_same_content(old.fingerprint, new.fingerprint))
		{
			cdc_set_outcome(round, seq, CDC_DUPLICATE);
			round->duplicates++;
		}
		else
		{
			CdcCause cause = {.suspect = true, .batch = old.batch};

			cause.altered = !cdc_same_layout(old.fingerprint, new.fingerprint);
			cdc_cause_add(round, seq, &cause);
		}
	}
	cdc_map_close(ledger);
}

void
cdc_dedupe(CdcRun *run)
{
	if (cdc_sorter_count(run->round->identities) > 0)
		check_ledger(run);
	cdc_sorter_free(run->round->identities);
}

static bool
same_json(Jsonb *a, Jsonb *b)
{
	return a == b || (a != NULL && b != NULL && compareJsonbContainers(&a->root, &b->root) == 0);
}

static bool
same_but_for_version(const CdcDelivery *a, const CdcDelivery *b)
{
	return a->op == b->op && cdc_bytes_equal(a->op_text, b->op_text) &&
		   cdc_bytes_equal(a->id, b->id) && same_json(a->data, b->data) &&
		   same_json(a->old_key, b->old_key);
}

typedef struct Spelling
{
	CdcShape *shape;
	CdcBytes given;
	CdcBytes version;
} Spelling;

static bool
spells_version(void *arg)
{
	const Spelling *spelling = arg;
	StringInfoData version = cdc_small_buffer();

	cdc_version_resolve(spelling->shape, spelling->given, &version);
	return cdc_bytes_equal(cdc_buffer_bytes(&version), spelling->version);
}

/* A hold keeps its version as given, and '5' is the same version as 5. */
static bool
repeats_held(CdcRun *run, const CdcDelivery *held, const CdcDelivery *event, CdcBytes version)
{
	Spelling spelling = {run->reg->shape, held->version, version};
	ErrorData *error;

	return same_but_for_version(held, event) &&
		   (cdc_bytes_equal(held->version, event->version) ||
			(version.len > 0 && held->version.len > 0 &&
			 cdc_guard(spells_version, &spelling, &error)));
}

static bool
repeats_logged(CdcRun *run, const CdcHold *hold, CdcBytes version, const CdcCause *cause)
{
	const CdcDelivery *event = &hold->event;
	CdcBatch batch = {0};
	CdcScan scan;

	if (cdc_log_find(&scan, run->reg->relid, false, cause->batch, NULL))
		batch = cdc_log_read(&scan, true);
	cdc_scan_close(&scan);
	for (int i = 0; i < batch.count; i++)
	{
		const CdcLogged *logged = &batch.events[i];
		CdcDelivery first = logged->event;

		if ((logged->status != CDC_APPLIED && logged->status != CDC_STALE) ||
			!cdc_bytes_equal(first.id, event->id) || !cdc_bytes_equal(first.version, version))
			continue;
		if (first.data == NULL && cause->altered &&
			same_json(cdc_row_json(run->reg, logged->key, false), hold->key))
			first.data = event->data;
		if (same_but_for_version(&first, event))
			return true;
	}
	return false;
}

/*
 * Whether a suspect says just what the event in the ledger's batch said, or a
 * held one with its id.  "version" is its resolved version.
 */
bool
cdc_is_repeat(CdcRun *run, const CdcHold *event, CdcBytes version, const CdcCause *cause)
{
	bool found = false;
	CdcScan scan;

	cdc_holds_scan_identity(&scan, run->reg->relid, event->identity, NULL);
	for (int i = 0; i < MAX_RIVALS && !found && cdc_scan_next(&scan); i++)
	{
		CdcHold other = cdc_hold_read(&scan);

		found = other.id != event->id && repeats_held(run, &other.event, &event->event, version);
	}
	cdc_scan_close(&scan);
	return found || (cause->batch != 0 && repeats_logged(run, event, version, cause));
}
