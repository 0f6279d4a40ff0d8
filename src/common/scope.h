/*
 * scope.h
 *	  Temporary changes of role and settings.  An error undoes them along with
 *	  the (sub)transaction; otherwise cdc_scope_end does.
 */
#ifndef CDC_SCOPE_H
#define CDC_SCOPE_H

typedef struct CdcScope
{
	Oid user;
	int security;
	int guc_level; /* 0 while no setting has changed */
} CdcScope;

extern void cdc_scope_begin(CdcScope *scope);
extern void cdc_scope_set(CdcScope *scope, const char *name, const char *value);
extern void cdc_scope_restrict(const CdcScope *scope, Oid role);
extern void cdc_scope_become(CdcScope *scope, Oid role, Oid schema);
extern void cdc_scope_pin_input(CdcScope *scope);
extern void cdc_scope_pin_formats(CdcScope *scope);
extern void cdc_scope_end(CdcScope *scope);

#endif
