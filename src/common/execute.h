/*
 * execute.h
 *	  Running SQL that has no parameters, and whose rows are not wanted.
 */
#ifndef CDC_EXECUTE_H
#define CDC_EXECUTE_H

#include "common/sql.h"

/* These take psprintf's arguments, so names and literals must be quoted already. */
#define cdc_execute(...) ((void) cdc_sql_run(psprintf(__VA_ARGS__), NULL, NULL, NULL))
#define cdc_finds_rows(...) (cdc_sql_run(psprintf(__VA_ARGS__), NULL, NULL, NULL) > 0)

/* That the current role can see. */
static inline bool
cdc_has_rows(Oid relid)
{
	return cdc_finds_rows("SELECT FROM %s LIMIT 1", cdc_sql_relation(relid));
}

#endif
