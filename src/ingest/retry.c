/*
 * retry.c
 *	  A message that has a target is the business of those who may mend its events.
 *	  Any other is its sender's, and is routed with its sender's rights.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/access.h"
#include "codec/json.h"
#include "ingest/held.h"
#include "ingest/ingest.h"
#include "ingest/reread.h"
#include "ingest/retry.h"
#include "store/log.h"

typedef struct Request
{
	Oid target;
	CdcRight right;
	Jsonb *options;
	CdcIngest *ingest;
} Request;

static bool
is_ours(Oid target, Oid sender, void *arg)
{
	const Request *request = arg;

	if (OidIsValid(target))
		return (!OidIsValid(request->target) || target == request->target) &&
			   cdc_has_right(target, request->right);
	return (!OidIsValid(request->target) || request->ingest != NULL) &&
		   (superuser() || (OidIsValid(sender) && has_privs_of_role(GetUserId(), sender)));
}

static int64
for_each_message(Request *request, int64 id, bool (*action)(Request *request, CdcParcel *parcel))
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "cdc held message", ALLOCSET_DEFAULT_SIZES);
	int64 count = 0;
	ListCell *cell;

	foreach(cell, cdc_held_messages(id, is_ours, request))
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		CdcParcel parcel;

		count += cdc_read_held_message(cdc_held_id(cell), &parcel) && action(request, &parcel);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return count;
}

static bool
retry(Request *request, CdcParcel *parcel)
{
	/* Its producer committed after the table was dropped. */
	if (!cdc_relation_exists(parcel->target))
		parcel->target = InvalidOid;
	parcel->options = cdc_amend_options(parcel->options->text, request->options);
	if ((OidIsValid(request->target) &&
		 cdc_ingest_destination(request->ingest, parcel) != request->target) ||
		!cdc_take_held_message(parcel->hold, true))
		return false;
	cdc_ingest_add(request->ingest, parcel);
	return true;
}

int64
cdc_retry_messages(Oid target, int64 id, Jsonb *options)
{
	Request request = {target, CDC_WRITE, options, cdc_ingest_begin()};
	int64 count = for_each_message(&request, id, retry);

	(void) cdc_ingest_finish(request.ingest);
	return count;
}

/* cdc.events shows it, with its text as its data. */
static void
log_discarded(const CdcParcel *parcel)
{
	JsonbValue text = cdc_json_string(parcel->text);
	CdcBatchWriter writer;

	cdc_batch_begin(&writer, parcel->target, false);
	writer.batch.received_at = parcel->received_at;
	cdc_batch_add(&writer,
				  &(CdcLogged){CDC_DISCARDED, {CDC_OP_UNKNOWN, .data = JsonbValueToJsonb(&text)}});
	cdc_batch_insert(&writer);
	cdc_batch_end(&writer);
}

static bool
discard(Request *request, CdcParcel *parcel)
{
	if (!cdc_take_held_message(parcel->hold, true))
		return false;
	if (cdc_is_registered(parcel->target))
		log_discarded(parcel);
	else
		ereport(LOG, (errmsg("held message " INT64_FORMAT " was discarded", parcel->hold)));
	return true;
}

int64
cdc_discard_messages(Oid target, int64 id)
{
	return for_each_message(&(Request){target, CDC_OWN}, id, discard);
}
