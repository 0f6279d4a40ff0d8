/*
 * handler.c
 *	  The tables of handlers and of their secrets.
 *
 * A handler is locked by name until the end of the transaction: AccessShareLock
 * to send to it, ShareUpdateExclusiveLock to change it, AccessExclusiveLock to
 * drop it.  So no command is ever left without its handler.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/tables.h"
#include "codec/json.h"
#include "outbox/cache.h"
#include "outbox/rights.h"

enum
{
	H_ID,
	H_MAX_ATTEMPTS,
	H_LEASE,
	H_BACKOFF,
	H_SET_AT,
	H_HAS_SECRETS,
	H_NAME,
	H_KIND,
	H_DESTINATION,
	H_OPTIONS,
	H_TOPICS,
	H_ON_RESULT,
	H_SEARCH_PATH,
	H_COLUMNS
};

enum
{
	SECRET_HANDLER = 1,
	SECRET_DESTINATION,
	SECRET_OPTIONS
};

const char *const cdc_kind_names[CDC_HANDLER_KINDS] = {"sql", "external", "http", "kafka"};

void
cdc_handler_lock(const char *name, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, cdc_relation("outbox_handlers"),
					   hash_bytes((const unsigned char *) name, (int) strlen(name)), 0);
	(void) LockAcquire(&tag, mode, false, false);
}

static void
scan_by_id(CdcScan *scan, const char *table, const char *index, int32 id)
{
	cdc_scan_open(scan, table, index, GetLatestSnapshot());
	cdc_scan_equal(scan, 1, F_INT4EQ, Int32GetDatum(id));
}

static void
scan_handler(CdcScan *scan, int32 id)
{
	scan_by_id(scan, "outbox_handlers", "outbox_handlers_pkey", id);
}

static void
scan_secrets(CdcScan *scan, int32 id)
{
	scan_by_id(scan, "outbox_secrets", "outbox_secrets_pkey", id);
}

static CdcHandler *
read_handler(CdcScan *scan)
{
	CdcHandler *handler = palloc0(sizeof(CdcHandler));
	Datum values[H_COLUMNS];
	bool nulls[H_COLUMNS];
	char *kind;

	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->table), values, nulls);
	handler->id = DatumGetInt32(values[H_ID]);
	handler->name = TextDatumGetCString(values[H_NAME]);
	handler->max_attempts = DatumGetInt32(values[H_MAX_ATTEMPTS]);
	handler->lease = *DatumGetIntervalP(values[H_LEASE]);
	handler->backoff = *DatumGetIntervalP(values[H_BACKOFF]);
	handler->set_at = DatumGetTimestampTz(values[H_SET_AT]);
	handler->has_secrets = DatumGetBool(values[H_HAS_SECRETS]);
	handler->shown.options = DatumGetJsonbPCopy(values[H_OPTIONS]);
	handler->topics = DatumGetArrayTypePCopy(values[H_TOPICS]);
	handler->search_path = TextDatumGetCString(values[H_SEARCH_PATH]);
	if (!nulls[H_DESTINATION])
		handler->shown.destination = TextDatumGetCString(values[H_DESTINATION]);
	if (!nulls[H_ON_RESULT])
		handler->on_result = TextDatumGetCString(values[H_ON_RESULT]);

	kind = TextDatumGetCString(values[H_KIND]);
	while (strcmp(kind, cdc_kind_names[handler->kind]) != 0)
	{
		if (++handler->kind == CDC_HANDLER_KINDS)
			elog(ERROR, "unknown kind of handler \"%s\"", kind);
	}
	return handler;
}

/* Closes the scan. */
static CdcHandler *
cache_if_found(CdcHandlerCache *cache, CdcScan *scan)
{
	CdcHandler *handler = NULL;

	if (cdc_scan_next(scan))
	{
		MemoryContext old = MemoryContextSwitchTo(cache->context);

		handler = read_handler(scan);
		cache->handlers = lappend(cache->handlers, handler);
		MemoryContextSwitchTo(old);
	}
	cdc_scan_close(scan);
	return handler;
}

CdcHandler *
cdc_handler_find(const char *name)
{
	CdcHandlerCache *cache = cdc_handler_cache();
	ListCell *cell;
	CdcScan scan;

	foreach(cell, cache->handlers)
	{
		if (strcmp(((CdcHandler *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	cdc_scan_open(&scan, "outbox_handlers", "outbox_handlers_name_key", GetLatestSnapshot());
	cdc_scan_equal(&scan, H_NAME + 1, F_TEXTEQ, CStringGetTextDatum(name));
	return cache_if_found(cache, &scan);
}

CdcHandler *
cdc_handler_get(const char *name)
{
	CdcHandler *handler = cdc_handler_find(name);

	if (handler == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("handler \"%s\" does not exist", name),
				 errhint("Create it with cdc.set_handler(); cdc.handlers lists those there are.")));
	return handler;
}

/* NULL if it has been dropped. */
CdcHandler *
cdc_handler_by_id(int32 id)
{
	CdcHandlerCache *cache = cdc_handler_cache();
	ListCell *cell;
	CdcScan scan;

	foreach(cell, cache->handlers)
	{
		if (((CdcHandler *) lfirst(cell))->id == id)
			return lfirst(cell);
	}
	scan_handler(&scan, id);
	return cache_if_found(cache, &scan);
}

/* In the order of their ids. */
List *
cdc_handlers(void)
{
	List *handlers = NIL;
	CdcScan scan;

	cdc_scan_open(&scan, "outbox_handlers", "outbox_handlers_pkey", GetLatestSnapshot());
	while (cdc_scan_next(&scan))
		handlers = lappend(handlers, read_handler(&scan));
	cdc_scan_close(&scan);
	return handlers;
}

bool
cdc_handler_subscribes(const CdcHandler *handler, const char *topic)
{
	Datum *topics;
	int count;

	deconstruct_array(handler->topics, TEXTOID, -1, false, TYPALIGN_INT, &topics, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		if (cdc_bytes_equal(cdc_datum_bytes(topics[i]), cdc_string_bytes(topic)))
			return true;
	}
	return false;
}

/* With their secrets.  Returns false if those are gone, as after a restore. */
bool
cdc_handler_settings(const CdcHandler *handler, CdcHandlerSettings *settings)
{
	CdcScan scan;
	bool found;

	*settings = handler->shown;
	if (!handler->has_secrets)
		return true;
	scan_secrets(&scan, handler->id);
	found = cdc_scan_next(&scan);
	if (found)
	{
		settings->destination = TextDatumGetCString(cdc_scan_datum(&scan, SECRET_DESTINATION));
		settings->options = cdc_json_parse(cdc_datum_bytes(cdc_scan_datum(&scan, SECRET_OPTIONS)));
	}
	cdc_scan_close(&scan);
	return found;
}

static void
delete_definition(int32 id)
{
	CdcScan scan;

	scan_handler(&scan, id);
	cdc_scan_delete_all(&scan);
	scan_secrets(&scan, id);
	cdc_scan_delete_all(&scan);
}

/* Makes the current role its owner.  Grants stay. */
void
cdc_handler_save(CdcHandler *handler, const CdcHandlerSettings *secret)
{
	Datum values[H_COLUMNS];
	bool nulls[H_COLUMNS] = {0};

	if (handler->id == 0)
		handler->id = (int32) cdc_next_number("outbox_handlers_id");
	delete_definition(handler->id);

	values[H_ID] = Int32GetDatum(handler->id);
	values[H_MAX_ATTEMPTS] = Int32GetDatum(handler->max_attempts);
	values[H_LEASE] = IntervalPGetDatum(&handler->lease);
	values[H_BACKOFF] = IntervalPGetDatum(&handler->backoff);
	values[H_SET_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	values[H_HAS_SECRETS] = BoolGetDatum(handler->has_secrets);
	values[H_NAME] = CStringGetTextDatum(handler->name);
	values[H_KIND] = CStringGetTextDatum(cdc_kind_names[handler->kind]);
	values[H_DESTINATION] = cdc_text_or_zero(handler->shown.destination);
	values[H_OPTIONS] = JsonbPGetDatum(handler->shown.options);
	values[H_TOPICS] = PointerGetDatum(handler->topics);
	values[H_ON_RESULT] = cdc_text_or_zero(handler->on_result);
	values[H_SEARCH_PATH] = CStringGetTextDatum(handler->search_path);
	nulls[H_DESTINATION] = handler->shown.destination == NULL;
	nulls[H_ON_RESULT] = handler->on_result == NULL;
	cdc_table_insert("outbox_handlers", values, nulls);

	if (handler->has_secrets)
		cdc_table_insert("outbox_secrets",
						 (Datum[]){values[H_ID], CStringGetTextDatum(secret->destination),
								   CStringGetTextDatum(cdc_json_text(secret->options))},
						 (bool[]){false, false, false});

	cdc_handler_set_owner(handler->id, GetUserId());
}

void
cdc_handler_remove(const CdcHandler *handler)
{
	delete_definition(handler->id);
	cdc_handler_forget_rights(handler->id);
}
