/*
 * remote.h
 *	  What lies behind a query: foreign servers, and what they are sent.
 */
#ifndef CDC_REMOTE_H
#define CDC_REMOTE_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef struct CdcRemotes
{
	List *servers;		/* of postgres_fdw, as OIDs */
	bool other_wrapper; /* some table has another */
} CdcRemotes;

extern CdcRemotes cdc_remotes_of(const char *query);
extern bool cdc_is_aggregated_remotely(const char *query);
extern void cdc_expect_repair(const CdcRemotes *remotes);
extern Snapshot cdc_snapshot_before(const CdcRemotes *remotes);

#endif
