/*
 * posts.c
 *	  Following pg_database.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "worker/launcher.h"
#include "worker/posts.h"

/* Marks a database whose drop was interrupted. */
#define INVALID_CONNECTION_LIMIT (-2)

List *cdc_posts;

static int
compare_posts(const void *a, const void *b)
{
	const CdcPost *left = lfirst((const ListCell *) a);
	const CdcPost *right = lfirst((const ListCell *) b);

	if (left->database != right->database)
		return left->database < right->database ? -1 : 1;
	return (int) left->service - (int) right->service;
}

/* NULL if the database is not to be served. */
CdcPost *
cdc_post_find(Oid database, CdcService service)
{
	CdcPost wanted = {database, service};
	ListCell key = {.ptr_value = &wanted};
	ListCell *found = cdc_posts == NIL ? NULL :
										 bsearch(&key, cdc_posts->elements, list_length(cdc_posts),
												 sizeof(ListCell), compare_posts);

	return found ? lfirst(found) : NULL;
}

static bool
is_served(Form_pg_database database)
{
	return database->datallowconn && !database->datistemplate &&
		   database->datconnlimit != INVALID_CONNECTION_LIMIT;
}

/* For a session, about its own. */
bool
cdc_database_is_served(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	bool served = is_served((Form_pg_database) GETSTRUCT(tuple));

	ReleaseSysCache(tuple);
	return served;
}

static List *
add_posts(List *posts, Form_pg_database database, TimestampTz now)
{
	MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);

	for (int service = 0; service < CDC_SERVICES; service++)
	{
		CdcPost *known = cdc_post_find(database->oid, (CdcService) service);
		CdcPost *post;

		if (cdc_service_name((CdcService) service) == NULL)
			continue;
		post = palloc(sizeof(CdcPost));
		*post = known ? *known : (CdcPost){database->oid, (CdcService) service, .due = now};
		post->database_name = database->datname;
		posts = lappend(posts, post);
	}
	MemoryContextSwitchTo(old);
	return posts;
}

/* A database not seen before is due at once.  Pointers to posts do not outlive this. */
void
cdc_posts_refresh(void)
{
	MemoryContext context = CurrentMemoryContext;
	TimestampTz now = GetCurrentTimestamp();
	List *posts = NIL;
	TableScanDesc scan;
	HeapTuple tuple;
	Relation rel;

	StartTransactionCommand();
	rel = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(rel, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (is_served(database))
			posts = add_posts(posts, database, now);
	}
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);

	if (posts != NIL)
		qsort(posts->elements, list_length(posts), sizeof(ListCell), compare_posts);
	list_free_deep(cdc_posts);
	cdc_posts = posts;
}

/* While it is being dropped or copied, a process could only sit and wait to connect. */
bool
cdc_database_is_locked(Oid database)
{
	MemoryContext context = CurrentMemoryContext;
	LOCKTAG tag;
	bool locked;

	StartTransactionCommand();
	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	locked = LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	return locked;
}
