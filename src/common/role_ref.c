/*
 * role_ref.c
 *	  A stored role that may be missing where its dump is restored.
 *
 * A dropped role is written as "-": its number could be another role's there.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "common/sql.h"

PG_FUNCTION_INFO_V1(cdc_role_ref_in);
PG_FUNCTION_INFO_V1(cdc_role_ref_out);

Datum
cdc_role_ref_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	const char *name = strcmp(text, "-") != 0 ? cdc_sql_name(text, "role") : NULL;

	PG_RETURN_OID(name ? get_role_oid(name, true) : InvalidOid);
}

Datum
cdc_role_ref_out(PG_FUNCTION_ARGS)
{
	const char *name = GetUserNameFromId(PG_GETARG_OID(0), true);

	PG_RETURN_CSTRING(pstrdup(name ? quote_identifier(name) : "-"));
}
