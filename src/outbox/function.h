/*
 * function.h
 *	  The users' functions that a handler names.
 *
 * One runs as the handler's owner, unless its own owner has fewer rights: whoever
 * can replace its body must gain nothing by that.  It then runs as its own owner
 * if the handler's owner could act as that role anyway, and else is refused.
 */
#ifndef CDC_OUTBOX_FUNCTION_H
#define CDC_OUTBOX_FUNCTION_H

#include "outbox/handler.h"
#include "outbox/queue.h"

extern char *cdc_function_name(const char *name);
extern Datum cdc_function_call(const CdcHandler *handler, const char *name,
							   const CdcCommand *command, Datum value, bool check_deferred);

#endif
