/*
 * rights.c
 *	  Reading and writing cdc.outbox_rights.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/tables.h"
#include "outbox/cache.h"
#include "outbox/rights.h"

PG_FUNCTION_INFO_V1(cdc_may_use_handler);

enum
{
	RIGHT_HANDLER = 1,
	RIGHT_PRIVILEGE,
	RIGHT_ROLE /* null for PUBLIC; zero for a role that a restore did not find */
};

static void
scan_rights(CdcScan *scan, int32 id)
{
	cdc_scan_open(scan, "outbox_rights", "outbox_rights_handler", GetLatestSnapshot());
	cdc_scan_equal(scan, RIGHT_HANDLER, F_INT4EQ, Int32GetDatum(id));
}

static void
scan_owner(CdcScan *scan, int32 id)
{
	scan_rights(scan, id);
	cdc_scan_equal(scan, RIGHT_PRIVILEGE, F_CHAREQ, CharGetDatum(CDC_MAY_OWN));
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

	scan_owner(&scan, handler->id);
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

void
cdc_handler_set_owner(int32 id, Oid role)
{
	CdcScan scan;

	scan_owner(&scan, id);
	cdc_scan_delete_all(&scan);
	cdc_handler_set_right(id, CDC_MAY_OWN, role, true);
}

void
cdc_handler_forget_rights(int32 id)
{
	CdcScan scan;

	scan_rights(&scan, id);
	cdc_scan_delete_all(&scan);
	cdc_handler_cache_invalidate();
}

Datum
cdc_may_use_handler(PG_FUNCTION_ARGS)
{
	CdcPrivilege privilege = cdc_privilege_named(text_to_cstring(PG_GETARG_TEXT_PP(1)));

	PG_RETURN_BOOL(cdc_handler_allows(PG_GETARG_INT32(0), privilege));
}
