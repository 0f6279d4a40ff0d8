/*
 * cache.c
 *	  Changes are announced as invalidations of the table of handlers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "catalog/tables.h"
#include "outbox/cache.h"

static CdcHandlerCache cache;
static Oid table = InvalidOid; /* that the cache is valid for */

static void
note_change(Datum arg, Oid relid)
{
	if (relid == table || !OidIsValid(relid))
		table = InvalidOid;
}

/* A change that arrives while the caller is adding to it is seen by the next call. */
CdcHandlerCache *
cdc_handler_cache(void)
{
	MemoryContext fresh;

	AcceptInvalidationMessages();
	if (OidIsValid(table))
		return &cache;

	fresh = AllocSetContextCreate(TopMemoryContext, "cdc handlers", ALLOCSET_SMALL_SIZES);
	if (cache.context == NULL)
		CacheRegisterRelcacheCallback(note_change, (Datum) 0);
	else
		MemoryContextSetParent(cache.context, TopTransactionContext);
	cache = (CdcHandlerCache){fresh};
	table = cdc_relation("outbox_handlers");
	return &cache;
}

/* For this backend at once, and for the others at commit. */
void
cdc_handler_cache_invalidate(void)
{
	CacheInvalidateRelcacheByRelid(cdc_relation("outbox_handlers"));
	CommandCounterIncrement();
}
