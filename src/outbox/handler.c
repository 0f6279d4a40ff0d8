/*
 * handler.c
 *	  The tables of handlers, their secrets and their privileges.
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
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/tables.h"
#include "codec/json.h"
#include "outbox/cache.h"

PG_FUNCTION_INFO_V1(cdc_may_use_handler);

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

enum
{
	RIGHT_HANDLER = 1,
	RIGHT_PRIVILEGE,
	RIGHT_ROLE /* null for PUBLIC; zero for a role that a restore did not find */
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

static void
scan_rights(CdcScan *scan, int32 id)
{
	scan_by_id(scan, "outbox_rights", "outbox_rights_handler", id);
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
	CdcScan scan;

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

	scan_rights(&scan, handler->id);
	cdc_scan_equal(&scan, RIGHT_PRIVILEGE, F_CHAREQ, CharGetDatum(CDC_MAY_OWN));
	cdc_scan_delete_all(&scan);
	cdc_handler_set_right(handler->id, CDC_MAY_OWN, GetUserId(), true);
}

void
cdc_handler_remove(const CdcHandler *handler)
{
	CdcScan scan;

	delete_definition(handler->id);
	scan_rights(&scan, handler->id);
	cdc_scan_delete_all(&scan);
	cdc_handler_cache_invalidate();
}

CdcPrivilege
cdc_privilege_named(const char *name)
{
	if (pg_strcasecmp(name, "send") == 0)
		return CDC_MAY_SEND;
	if (pg_strcasecmp(name, "claim") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unknown privilege \"%s\"", name),
				 errhint("Use 'send' or 'claim'.")));
	return CDC_MAY_CLAIM;
}

/* InvalidOid if the role has been dropped. */
Oid
cdc_handler_owner(const CdcHandler *handler)
{
	Datum role = ObjectIdGetDatum(InvalidOid);
	CdcScan scan;

	scan_rights(&scan, handler->id);
	cdc_scan_equal(&scan, RIGHT_PRIVILEGE, F_CHAREQ, CharGetDatum(CDC_MAY_OWN));
	if (cdc_scan_next(&scan))
		role = cdc_scan_datum(&scan, RIGHT_ROLE);
	cdc_scan_close(&scan);
	return SearchSysCacheExists1(AUTHOID, role) ? DatumGetObjectId(role) : InvalidOid;
}

static bool
grant_allows(const CdcGrant *grant, int32 id, CdcPrivilege privilege)
{
	return grant->handler == id &&
		   (grant->privilege == privilege || grant->privilege == CDC_MAY_OWN) &&
		   (grant->role == ACL_ID_PUBLIC || has_privs_of_role(GetUserId(), grant->role));
}

/* Caches the grant that it finds. */
static bool
find_grant(CdcHandlerCache *cache, int32 id, CdcPrivilege privilege)
{
	bool found = false;
	CdcGrant grant;
	CdcScan scan;

	scan_rights(&scan, id);
	while (!found && cdc_scan_next(&scan))
	{
		bool is_public = heap_attisnull(scan.tuple, RIGHT_ROLE, RelationGetDescr(scan.table));

		grant = (CdcGrant){id, DatumGetChar(cdc_scan_datum(&scan, RIGHT_PRIVILEGE)),
						   DatumGetObjectId(cdc_scan_datum(&scan, RIGHT_ROLE))};
		found = (is_public || OidIsValid(grant.role)) && grant_allows(&grant, id, privilege);
	}
	cdc_scan_close(&scan);
	if (found)
	{
		MemoryContext old = MemoryContextSwitchTo(cache->context);
		CdcGrant *kept = palloc(sizeof(CdcGrant));

		*kept = grant;
		cache->grants = lappend(cache->grants, kept);
		MemoryContextSwitchTo(old);
	}
	return found;
}

bool
cdc_handler_allows(int32 id, CdcPrivilege privilege)
{
	CdcHandlerCache *cache;
	ListCell *cell;

	if (superuser())
		return true;
	cache = cdc_handler_cache();
	foreach(cell, cache->grants)
	{
		if (grant_allows(lfirst(cell), id, privilege))
			return true;
	}
	return find_grant(cache, id, privilege);
}

void
cdc_handler_check(const CdcHandler *handler, CdcPrivilege privilege)
{
	if (cdc_handler_allows(handler->id, privilege))
		return;
	if (privilege == CDC_MAY_OWN)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be owner of handler \"%s\"", handler->name),
				 errhint("Ask its owner or a superuser to make this call.")));
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied for handler \"%s\"", handler->name),
			 errhint("A superuser can allow it: cdc.grant_handler(%s, '%s', %s).",
					 quote_literal_cstr(handler->name), privilege == CDC_MAY_SEND ? "send" : "claim",
					 quote_literal_cstr(GetUserNameFromId(GetUserId(), false)))));
}

void
cdc_handler_set_right(int32 id, CdcPrivilege privilege, Oid role, bool granted)
{
	Datum values[] = {Int32GetDatum(id), CharGetDatum(privilege), ObjectIdGetDatum(role)};
	bool nulls[] = {false, false, role == ACL_ID_PUBLIC};
	CdcScan scan;

	scan_rights(&scan, id);
	cdc_scan_equal(&scan, RIGHT_PRIVILEGE, F_CHAREQ, values[1]);
	while (cdc_scan_next(&scan))
	{
		if (DatumGetObjectId(cdc_scan_datum(&scan, RIGHT_ROLE)) == role)
			cdc_scan_delete(&scan);
	}
	cdc_scan_close(&scan);
	if (granted)
		cdc_table_insert("outbox_rights", values, nulls);
	cdc_handler_cache_invalidate();
}

Datum
cdc_may_use_handler(PG_FUNCTION_ARGS)
{
	CdcPrivilege privilege = cdc_privilege_named(text_to_cstring(PG_GETARG_TEXT_PP(1)));

	PG_RETURN_BOOL(cdc_handler_allows(PG_GETARG_INT32(0), privilege));
}
