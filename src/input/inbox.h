/*
 * inbox.h
 *	  Foreign tables that only take rows.
 */
#ifndef CDC_INBOX_H
#define CDC_INBOX_H

#include "foreign/fdwapi.h"

extern FdwRoutine *cdc_insert_only_routine(BeginForeignInsert_function begin,
										   ExecForeignInsert_function insert,
										   EndForeignInsert_function end);

#endif
