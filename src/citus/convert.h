/*
 * convert.h
 *	  Following a target when Citus gives it a new OID.
 */
#ifndef CDC_CITUS_CONVERT_H
#define CDC_CITUS_CONVERT_H

#include "nodes/parsenodes.h"

extern void cdc_citus_on_drop(void);
extern void cdc_citus_on_rename(Oid relid, const RenameStmt *rename);
extern void cdc_citus_catch_up(void);

#endif
