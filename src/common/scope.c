/*
 * scope.c
 *	  Acting as another role, and reading and writing text the same way in
 *	  every session.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/xml.h"

#include "common/scope.h"

void
cdc_scope_begin(CdcScope *scope)
{
	GetUserIdAndSecContext(&scope->user, &scope->security);
	scope->guc_level = 0;
}

void
cdc_scope_set(CdcScope *scope, const char *name, const char *value)
{
	if (scope->guc_level == 0)
		scope->guc_level = NewGUCNestLevel();
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

/* Becomes the role in a security-restricted operation.  The caller sets the search_path. */
void
cdc_scope_restrict(const CdcScope *scope, Oid role)
{
	SetUserIdAndSecContext(role, scope->security | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
}

/*
 * Becomes the role, unless it is the one calling.  Its code can neither regain the
 * caller's rights nor leave anything behind in the session, and it finds names
 * in the given schema and the default places, never on the caller's path.
 */
void
cdc_scope_become(CdcScope *scope, Oid role, Oid schema)
{
	if (role == GetUserId() && !InSecurityRestrictedOperation())
		return;
	cdc_scope_restrict(scope, role);
	cdc_scope_set(scope, "search_path",
				  psprintf("%s, \"$user\", public, pg_temp",
						   quote_identifier(get_namespace_name(schema))));
	cdc_scope_set(scope, "row_security", "on");
}

/* Enough for reading text that was written with all formats pinned. */
void
cdc_scope_pin_input(CdcScope *scope)
{
	if (!Array_nulls)
		cdc_scope_set(scope, "array_nulls", "on");
	if (xmloption != XMLOPTION_CONTENT)
		cdc_scope_set(scope, "xmloption", "content");
}

/* What an event means must not depend on the session that applies it. */
void
cdc_scope_pin_formats(CdcScope *scope)
{
	long offset;

	if (DateStyle != USE_ISO_DATES || DateOrder != DATEORDER_MDY)
		cdc_scope_set(scope, "datestyle", "ISO, MDY");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		cdc_scope_set(scope, "intervalstyle", "postgres");
	if (extra_float_digits < 1)
		cdc_scope_set(scope, "extra_float_digits", "1");
	if (bytea_output != BYTEA_OUTPUT_HEX)
		cdc_scope_set(scope, "bytea_output", "hex");
	cdc_scope_pin_input(scope);
	if (!pg_get_timezone_offset(session_timezone, &offset) || offset != 0)
		cdc_scope_set(scope, "timezone", "UTC");
}

void
cdc_scope_end(CdcScope *scope)
{
	if (scope->guc_level != 0)
		AtEOXact_GUC(false, scope->guc_level);
	SetUserIdAndSecContext(scope->user, scope->security);
}
