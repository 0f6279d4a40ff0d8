/*
 * posts.h
 *	  The launcher's own memory: what each service of each database is waiting for.
 */
#ifndef CDC_WORKER_POSTS_H
#define CDC_WORKER_POSTS_H

#include "nodes/pg_list.h"

#include "worker/shared.h"

typedef struct CdcPost
{
	Oid database;
	CdcService service;
	NameData database_name;
	TimestampTz due;		/* of work that no process knows of */
	TimestampTz not_before; /* after a failure */
	int failures;
} CdcPost;

extern List *cdc_posts; /* by database and service */

extern void cdc_posts_refresh(void);
extern CdcPost *cdc_post_find(Oid database, CdcService service);
extern bool cdc_database_is_served(void);
extern bool cdc_database_is_locked(Oid database);

#endif
