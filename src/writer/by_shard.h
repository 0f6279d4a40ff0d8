/*
 * by_shard.h
 *	  Running a set-based statement on a Citus table, one shard at a time.
 *
 * Left to itself, Citus sends all the given rows to every shard, and cannot lock
 * what it finds.  A statement that it can route to one shard has neither fault.
 * Constraints never span shards, so the parts do what the whole would.
 */
#ifndef CDC_BY_SHARD_H
#define CDC_BY_SHARD_H

#include "writer/rows.h"

/* The statement must have the first in its FROM list, and the second in its WHERE clause. */
extern char *cdc_by_shard_given(Relation rel);
extern char *cdc_by_shard_condition(Relation rel);

extern uint64 cdc_by_shard_run(Relation rel, const char *sql, List *rows, CdcRowCallback callback,
							   void *arg);

#endif
