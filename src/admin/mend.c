/*
 * mend.c
 *	  cdc.retry() and cdc.discard().
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "admin/mend.h"
#include "common/arguments.h"
#include "common/hooks.h"
#include "ingest/reread.h"
#include "ingest/retry.h"
#include "input/stager.h"
#include "store/holds.h"
#include "store/ledger.h"
#include "store/map.h"

PG_FUNCTION_INFO_V1(cdc_retry);
PG_FUNCTION_INFO_V1(cdc_discard);

typedef struct Request
{
	bool discard;
	Oid target;		/* InvalidOid for any */
	char *event_id; /* NULL for any */
	bool by_id;
	int64 id;
	HTAB *among;	/* ids; NULL for any */
	Jsonb *options; /* for reading messages again; NULL to keep theirs */
	int64 count;

	/* While discarding a target's events. */
	CdcBatchWriter writer;
	CdcSorter *entered; /* identities that the ledger has, and their new batch */
	CdcSorter *traces;	/* ledger entries by which cdc.events finds them */
	CdcStager *stager;
} Request;

typedef void (*Action)(Request *request, CdcScan *row, const CdcHold *hold);

/* Acts on the target's holds that the request names.  Returns whether there are any. */
static bool
for_each_hold(Request *request, Oid target, Action action)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cdc hold", ALLOCSET_DEFAULT_SIZES);
	StringInfoData id = cdc_small_buffer();
	bool found = false;
	MemoryContext old;
	CdcScan scan;
	bool more;

	cdc_put_id(&id, cdc_string_bytes(request->event_id));
	if (request->by_id)
		more = cdc_holds_find(&scan, request->id) && cdc_hold_target(&scan) == target;
	else
	{
		cdc_holds_scan(&scan, target, NULL);
		more = cdc_scan_next(&scan);
	}
	old = MemoryContextSwitchTo(scratch);
	for (; more && (action != NULL || !found);
		 MemoryContextReset(scratch), more = cdc_scan_next(&scan))
	{
		CdcHold hold = cdc_hold_read(&scan);

		if (hold.due == CDC_REQUEUED ||
			(request->among != NULL && !hash_search(request->among, &hold.id, HASH_FIND, NULL)) ||
			(request->event_id != NULL &&
			 (id.len == 0 || !cdc_bytes_equal(hold.event.id, cdc_buffer_bytes(&id)))))
			continue;
		found = true;
		if (action != NULL)
			action(request, &scan, &hold);
	}
	MemoryContextSwitchTo(old);
	cdc_scan_close(&scan);
	MemoryContextDelete(scratch);
	return found;
}

static CdcDelivery
amended(const Request *request, CdcDelivery event)
{
	if (event.message.len > 0)
		event.reading = cdc_amend_reading(event.reading, request->options);
	return event;
}

static void
requeue(Request *request, CdcScan *row, const CdcHold *hold)
{
	CdcHold changed = *hold;

	if (request->options != NULL && hold->event.message.len > 0)
	{
		changed.event = amended(request, hold->event);
		changed.due = CDC_REQUEUED;
		cdc_hold_update(row, &changed);
		cdc_announce_work();
	}
	else
		cdc_hold_set_due(row, CDC_REQUEUED);
	request->count++;
}

static void
discard(Request *request, CdcScan *row, const CdcHold *hold)
{
	CdcBatchWriter *writer = &request->writer;
	StringInfoData key = cdc_small_buffer();
	StringInfoData value = cdc_small_buffer();
	CdcLedgerEntry entry = {.discarded = true};

	if (writer->batch.number == 0 || writer->batch.received_at != hold->received_at ||
		cdc_batch_is_full(writer))
	{
		cdc_batch_insert(writer);
		writer->batch.number = cdc_next_batch_number();
		writer->batch.received_at = hold->received_at;
	}
	cdc_batch_add(writer, &(CdcLogged){.status = CDC_DISCARDED, .event = hold->event});
	entry.batch = writer->batch.number;
	(void) cdc_ledger_value(&value, entry);

	if (hold->identity.len > 0 && strcmp(hold->reason, CDC_REASON_ID_CONFLICT) != 0)
		cdc_sorter_put(request->entered, hold->identity, cdc_buffer_bytes(&value));
	if (hold->event.id.len > 0 && hold->event.id.len <= CDC_MAX_PACKED_ID_SIZE)
	{
		cdc_put_raw(&key, hold->event.id);
		cdc_put_uint64(&key, entry.batch);
		cdc_sorter_put(request->traces, cdc_buffer_bytes(&key), cdc_buffer_bytes(&value));
	}
	cdc_hold_delete(row);
	request->count++;
}

/* A repeat of a discarded event stays a duplicate, so its fingerprint stays. */
static void
mark_discarded(Request *request, CdcRun *run)
{
	CdcMap *ledger = cdc_map_open(CDC_LEDGER, run->reg->id, NULL);
	StringInfoData buf = cdc_small_buffer();
	CdcBytes identity;
	CdcBytes value;

	while (cdc_sorter_next(request->entered, &identity, &value))
	{
		CdcLedgerEntry entry = cdc_ledger_entry(value);
		CdcMapEntry *place;

		cdc_map_flush_if_full(ledger, identity);
		place = cdc_map_seek(ledger, identity);
		if (place->value.len == 0 || cdc_ledger_entry(place->value).batch != 0)
			continue;
		entry.fingerprint = cdc_ledger_entry(place->value).fingerprint;
		cdc_map_set(ledger, place, cdc_ledger_value(&buf, entry));
	}
	cdc_sorter_free(request->entered);
	cdc_map_apply(ledger, request->traces);
	cdc_map_close(ledger);
}

static void
discard_holds(Request *request, CdcRun *run)
{
	cdc_batch_begin(&request->writer, run->reg->relid, false);
	request->entered = cdc_sorter_create();
	request->traces = cdc_sorter_create();
	run->dirty |= for_each_hold(request, run->reg->relid, discard);
	cdc_batch_insert(&request->writer);
	mark_discarded(request, run);
}

void
cdc_discard_holds(CdcRun *run, HTAB *ids)
{
	discard_holds(&(Request){.discard = true, .among = ids}, run);
}

static void
mend_target(Request *request, Oid target)
{
	CdcRun *run = cdc_session_begin_as(target, request->discard ? CDC_OWN : CDC_WRITE);

	if (request->discard)
		discard_holds(request, run);
	else
		run->dirty = for_each_hold(request, target, requeue);
	cdc_session_end(run->session);
}

/* It goes to the table that now has its target's name, if there is one. */
static void
mend_orphan(Request *request, CdcScan *row, const CdcHold *hold)
{
	CdcDelivery event = amended(request, hold->event);
	Oid target;

	if (!superuser() && !(OidIsValid(hold->owner) && has_privs_of_role(GetUserId(), hold->owner)))
		return;
	if (request->discard)
		ereport(LOG,
				(errmsg("held event " INT64_FORMAT " for %s was discarded", hold->id,
						hold->former_target)));
	else
	{
		target = RangeVarGetRelid(
			makeRangeVarFromNameList(stringToQualifiedNameList(hold->former_target, NULL)), NoLock,
			true);

		/* Whoever has taken the name since must not be handed the data. */
		if (!OidIsValid(target) || (OidIsValid(request->target) && target != request->target) ||
			(cdc_relation_owner(target) != hold->owner && !OidIsValid(request->target)))
			return;
		cdc_stager_add(request->stager, target, &event);
	}
	cdc_hold_delete(row);
	request->count++;
}

static int64
mend(FunctionCallInfo fcinfo, bool discarding)
{
	Request request = {discarding, PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0),
					   cdc_text_argument(fcinfo, 1), !PG_ARGISNULL(2),
					   PG_ARGISNULL(2) ? 0 : PG_GETARG_INT64(2)};
	CdcRight right = discarding ? CDC_OWN : CDC_WRITE;
	ListCell *cell;

	if (!discarding && !PG_ARGISNULL(3))
		(void) cdc_amend_options(CDC_NO_BYTES, request.options = PG_GETARG_JSONB_P(3));
	request.stager = cdc_stager_create();
	if (!PG_ARGISNULL(0))
		cdc_check_right(request.target, right);
	foreach(cell, PG_ARGISNULL(0) ? cdc_registered_targets(NULL) : list_make1_oid(request.target))
	{
		if (cdc_has_right(lfirst_oid(cell), right) &&
			for_each_hold(&request, lfirst_oid(cell), NULL))
			mend_target(&request, lfirst_oid(cell));
	}

	/* They have no target whose lock would do. */
	if ((PG_ARGISNULL(0) || !discarding) && for_each_hold(&request, InvalidOid, NULL) &&
		cdc_lock_target(InvalidOid, true))
		(void) for_each_hold(&request, InvalidOid, mend_orphan);
	cdc_stager_finish(request.stager);

	/* A held message has no event id yet. */
	if (request.event_id == NULL && (!request.by_id || request.id > 0))
		request.count += discarding ? cdc_discard_messages(request.target, request.id) :
									  cdc_retry_messages(request.target, request.id,
														 request.options);
	return request.count;
}

Datum
cdc_retry(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(mend(fcinfo, false));
}

Datum
cdc_discard(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) && PG_ARGISNULL(1) && PG_ARGISNULL(2))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cdc.discard() needs a target, an event_id or an id"),
				 errhint("To discard everything, use SELECT cdc.discard(id => id) FROM cdc.held.")));
	PG_RETURN_INT64(mend(fcinfo, true));
}
