/*
 * rights.h
 *	  Who owns each handler, and who may send to it or claim from it.
 */
#ifndef CDC_OUTBOX_RIGHTS_H
#define CDC_OUTBOX_RIGHTS_H

#include "outbox/handler.h"

/* As stored.  The owner has the other two as well. */
typedef enum CdcPrivilege
{
	CDC_MAY_OWN = 'o',
	CDC_MAY_SEND = 's',
	CDC_MAY_CLAIM = 'c'
} CdcPrivilege;

extern CdcPrivilege cdc_privilege_named(const char *name);
extern Oid cdc_handler_owner(const CdcHandler *handler);
extern bool cdc_handler_allows(int32 id, CdcPrivilege privilege);
extern void cdc_handler_check(const CdcHandler *handler, CdcPrivilege privilege);

/* For these the caller has locked the handler.  Each invalidates the cache of handlers. */
extern void cdc_handler_set_right(int32 id, CdcPrivilege privilege, Oid role, bool granted);
extern void cdc_handler_set_owner(int32 id, Oid role);
extern void cdc_handler_forget_rights(int32 id);

#endif
