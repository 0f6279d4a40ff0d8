/*
 * targets.c
 *	  Names come from the source, so each is cut to length and quoted.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/match.h"
#include "codec/options.h"
#include "common/execute.h"
#include "history/history.h"
#include "subscription/targets.h"

static char *
cut_to_length(const char *name)
{
	return cdc_fold_name(cdc_string_bytes(name), false);
}

char *
cdc_target_schema(const CdcSubscription *sub, const char *source_schema)
{
	return cut_to_length(strcmp(source_schema, "public") == 0 ?
							 sub->schema :
							 psprintf("%s_%s", sub->schema, source_schema));
}

/* InvalidOid if there is none. */
Oid
cdc_find_table(const char *schema, const char *name)
{
	return get_relname_relid(cut_to_length(name), get_namespace_oid(schema, true));
}

/* Unlike IF NOT EXISTS, this needs no right to create one that is there. */
void
cdc_create_schema(const char *schema)
{
	if (!OidIsValid(get_namespace_oid(schema, true)))
		cdc_execute("CREATE SCHEMA %s", quote_identifier(schema));
}

Oid
cdc_create_table(const char *schema, const char *name, const char *columns)
{
	cdc_create_schema(schema);
	cdc_execute("CREATE TABLE %s (%s)", quote_qualified_identifier(schema, cut_to_length(name)), columns);
	return cdc_find_table(schema, name);
}

/* A history needs some names for columns of its own. */
static bool
can_have_history(Oid target)
{
	const char *name;

	for (AttrNumber attnum = 1; (name = get_attname(target, attnum, true)) != NULL; attnum++)
	{
		if (cdc_is_period_name(name, true))
			return false;
	}
	return true;
}

/*
 * The key is a list of quoted names, or NULL for none.  "more" has further arguments of
 * cdc.register.
 */
void
cdc_register_member(const CdcSubscription *sub, Oid target, const char *key, const char *more)
{
	const CdcRegistration *reg = cdc_registration_read(target, NULL);
	Oid schema = get_rel_namespace(target);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT cdc.register(%u::pg_catalog.regclass, keyless => %s, key => %s, "
						   "version_type => 'numeric, numeric, numeric'%s",
					 target, key ? "false" : "true", key ? quote_literal_cstr(key) : "NULL", more);
	if (sub->history && key != NULL && can_have_history(target) &&
		(reg == NULL || !OidIsValid(reg->options.history)))
		appendStringInfo(&sql, ", history_time => 'commit', history => %s",
						 quote_literal_cstr(
							 quote_qualified_identifier(get_namespace_name(schema),
														ChooseRelationName(get_rel_name(target),
																		   NULL, "history", schema,
																		   false))));
	cdc_execute("%s)", sql.data);
}

/*
 * The copy of a PostgreSQL table takes no messages meant for a namesake.  Nor do two
 * subscriptions that make their tables in different schemas share any, except as feeds.
 */
bool
cdc_target_is_reserved(Oid target, const char *own_schema)
{
	ListCell *cell;

	foreach(cell, cdc_members_with_target(target))
	{
		const CdcMember *member = lfirst(cell);
		const CdcSubscription *sub =
			own_schema ? cdc_subscription_read(member->subscription) : NULL;

		if (member->definition != NULL ||
			(sub != NULL && cdc_option_flag(sub->options, "create_tables", false) &&
			 strcmp(sub->schema, own_schema) != 0 &&
			 get_rel_namespace(target) == get_namespace_oid(sub->schema, true)))
		{
			const CdcRegistration *reg = cdc_registration_read(target, GetLatestSnapshot());

			return reg == NULL || reg->options.feed_column == NULL;
		}
	}
	return false;
}
