/*
 * function.c
 *	  Finding a handler's functions by name, and calling them as the right role.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/scope.h"
#include "outbox/function.h"
#include "outbox/rights.h"

static const Oid argument_types[] = {UUIDOID, JSONBOID, JSONBOID};

static Oid
look_up(const char *name)
{
	Oid function;

	if (strchr(name, '(') != NULL && name[strlen(name) - 1] == ')')
		return DatumGetObjectId(DirectFunctionCall1(regprocedurein, CStringGetDatum(name)));
	function = LookupFuncName(stringToQualifiedNameList(name, NULL), lengthof(argument_types),
							  argument_types, true);
	if (!OidIsValid(function))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FUNCTION),
				 errmsg("function %s(uuid, jsonb, jsonb) does not exist", name),
				 errhint("A handler's functions take an idempotency id, a payload or result, and a context.")));
	return function;
}

static void
check_signature(Form_pg_proc form)
{
	if (form->prokind != PROKIND_FUNCTION || form->proretset ||
		(form->prorettype != JSONBOID && form->prorettype != VOIDOID) ||
		form->pronargs != lengthof(argument_types) ||
		memcmp(form->proargtypes.values, argument_types, sizeof(argument_types)) != 0 ||
		isAnyTempNamespace(form->pronamespace))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				 errmsg("a handler cannot use %s", format_procedure(form->oid)),
				 errhint("Name a permanent function of (uuid, jsonb, jsonb) that returns jsonb or void.")));
}

/* Checks the function, and returns the role that it runs as. */
static Oid
choose_role(Oid function, Oid owner)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	check_signature(form);
	if (!cdc_may_execute(function, owner))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, NameStr(form->proname));

	if (has_privs_of_role(form->proowner, owner) &&
		(superuser_arg(form->proowner) || !superuser_arg(owner)))
		return owner;
	if (!form->prosecdef && !has_privs_of_role(owner, form->proowner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("function %s must not run as role \"%s\"", NameStr(form->proname),
						GetUserNameFromId(owner, false)),
				 errdetail("It belongs to role \"%s\", which lacks that role's rights.",
						   GetUserNameFromId(form->proowner, false)),
				 errhint("Set the handler as the function's owner, or make the function SECURITY DEFINER.")));
	return form->proowner;
}

/* Checks that the current role can use the function, and returns the name to store. */
char *
cdc_function_name(const char *name)
{
	Oid function = look_up(name);

	(void) choose_role(function, GetUserId());
	if (func_strict(function))
		ereport(WARNING,
				(errmsg("function %s is strict", get_func_name(function)),
				 errdetail("A command without a context will fail."),
				 errhint("Declare the function CALLED ON NULL INPUT.")));
	return quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
									  get_func_name(function));
}

/* SET CONSTRAINTS ALL IMMEDIATE */
static void
check_constraints_now(void)
{
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt};

	AfterTriggerSetState(&statement);
}

static Datum
invoke(Oid function, const CdcCommand *command, Datum value)
{
	LOCAL_FCINFO(fcinfo, lengthof(argument_types));
	PgStat_FunctionCallUsage usage;
	FmgrInfo info;
	Datum result;

	InvokeFunctionExecuteHook(function);
	fmgr_info(function, &info);
	if (info.fn_strict && (value == 0 || command->context == 0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("function %s is strict, and would skip this command", get_func_name(function)),
				 errdetail("The %s is null.", value == 0 ? "result" : "context"),
				 errhint("Declare the function CALLED ON NULL INPUT.")));

	InitFunctionCallInfoData(*fcinfo, &info, lengthof(argument_types), InvalidOid, NULL, NULL);
	fcinfo->args[0] = (NullableDatum){PointerGetDatum(&command->idempotency_id), false};
	fcinfo->args[1] = (NullableDatum){value, value == 0};
	fcinfo->args[2] = (NullableDatum){command->context, command->context == 0};
	pgstat_init_function_usage(fcinfo, &usage);
	result = FunctionCallInvoke(fcinfo);
	pgstat_end_function_usage(&usage, true);
	return fcinfo->isnull || get_func_rettype(function) == VOIDOID ? (Datum) 0 : result;
}

/*
 * Returns its result, or zero.  It finds names on the path that the handler was
 * set under, and the settings that it changes are put back.  check_deferred makes
 * what would fail the commit fail here.
 */
Datum
cdc_function_call(const CdcHandler *handler, const char *name, const CdcCommand *command,
				  Datum value, bool check_deferred)
{
	Oid owner = cdc_handler_owner(handler);
	Oid caller = GetUserId();
	CdcScope scope;
	Oid function;
	Datum result;
	Oid role;

	if (!OidIsValid(owner))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("the owner of handler \"%s\" no longer exists", handler->name),
				 errhint("Call cdc.set_handler() again.")));

	/* The caller need not be able to see the function's schema. */
	cdc_scope_begin(&scope);
	cdc_scope_restrict(&scope, owner);
	function = look_up(name);
	role = choose_role(function, owner);
	cdc_scope_end(&scope);

	/* A trigger deferred to the commit would run as the caller, so none can be. */
	if (role != caller)
		check_constraints_now();
	cdc_scope_begin(&scope);
	if (role != caller)
		cdc_scope_restrict(&scope, role);
	cdc_scope_set(&scope, "search_path", handler->search_path);
	cdc_scope_set(&scope, "row_security", "on");
	result = invoke(function, command, value);
	if (check_deferred)
		check_constraints_now();
	cdc_scope_end(&scope);
	return result;
}
