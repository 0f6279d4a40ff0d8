/*
 * cache.h
 *	  The handlers that this backend has used, until any handler or grant changes.
 *
 * Only what was found is kept, never that something is missing, so the rows that
 * a restore loads need no announcing.  A handler that was returned stays readable
 * until the end of the transaction.
 */
#ifndef CDC_OUTBOX_CACHE_H
#define CDC_OUTBOX_CACHE_H

#include "outbox/rights.h"

typedef struct CdcGrant
{
	int32 handler;
	CdcPrivilege privilege;
	Oid role;
} CdcGrant;

typedef struct CdcHandlerCache
{
	MemoryContext context;
	List *handlers;
	List *grants;
} CdcHandlerCache;

extern CdcHandlerCache *cdc_handler_cache(void);
extern void cdc_handler_cache_invalidate(void);

#endif
