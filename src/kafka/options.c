/*
 * options.c
 *	  Checking them, and hiding their secrets.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "codec/json.h"
#include "codec/options.h"
#include "kafka/client.h"
#include "kafka/http.h"
#include "kafka/options.h"
#include "message/reread.h"

#define MAX_URL_BYTES 2000

static const CdcOptionSpec own_options[] = {
	{"config", 0, CDC_OPTION_PROPERTIES, 0, cdc_is_secret_property},
	{"create_tables", 0, CDC_OPTION_FLAG},
	{"start", 0, CDC_OPTION_TEXT, NAMEDATALEN},
	{"schema_registry", 0, CDC_OPTION_TEXT, MAX_URL_BYTES},
	{"framing", 0, CDC_OPTION_TEXT, NAMEDATALEN},
	{"registry_user", 0, CDC_OPTION_SECRET},
	{"registry_password", 0, CDC_OPTION_SECRET},
	{"registry_token", 0, CDC_OPTION_SECRET},
	{"registry_ca_file", 0, CDC_OPTION_TEXT, MAXPGPATH},
	{"", 0, CDC_OPTION_ANY},
	{NULL},
};

/* Those that are not the subscription's own. */
Jsonb *
cdc_kafka_ingest_options(Jsonb *options)
{
	Datum rest = JsonbPGetDatum(options);

	for (const CdcOptionSpec *own = own_options; own->name[0] != '\0'; own++)
		rest = DirectFunctionCall2(jsonb_delete, rest, CStringGetTextDatum(own->name));
	return DatumGetJsonbP(rest);
}

/* As cdc_client_offsets takes a time. */
int64
cdc_kafka_start(Jsonb *options)
{
	const char *start = cdc_option_text(options, "start");
	TimestampTz time;

	if (start == NULL || pg_strcasecmp(start, "earliest") == 0)
		return CDC_OFFSET_OLDEST;
	if (pg_strcasecmp(start, "latest") == 0)
		return CDC_OFFSET_END;
	if (!isdigit((unsigned char) start[0]))
		cdc_refuse_option("start", "\"earliest\", \"latest\" or a time such as \"2026-01-31 12:00+00\"");
	time = DatumGetTimestampTz(DirectFunctionCall3(
		timestamptz_in, CStringGetDatum(start), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	return Max(0, time / 1000 - SetEpochTimestamp() / 1000);
}

static void
name_own_options(void *arg)
{
	errcontext("options for cdc.ingest, which are all but config, create_tables, start, schema_registry, "
			   "framing and registry_*");
}

static void
check_ingest_options(Jsonb *options)
{
	ErrorContextCallback context = {error_context_stack, name_own_options};
	const CdcOptions *parsed;

	error_context_stack = &context;
	parsed = cdc_amend_options(CDC_NO_BYTES, cdc_kafka_ingest_options(options));
	error_context_stack = context.previous;
	if (parsed->key.len > 0 || parsed->topic.len > 0 || parsed->record != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a subscription takes the options key, topic and record from each record")));
}

static void
hide_registry_login(CdcSubscription *sub, Jsonb *options)
{
	char *shown = cdc_registry_check(options);
	Jsonb *change = cdc_json_object("schema_registry", shown);

	sub->has_secrets |= strstr(shown, CDC_HIDDEN) != NULL;
	sub->options = DatumGetJsonbP(
		DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(sub->options), JsonbPGetDatum(change)));
}

void
cdc_kafka_set_options(CdcSubscription *sub, Jsonb *options)
{
	sub->options = cdc_check_json_options(options, own_options, 0, "a subscription to Kafka", &sub->has_secrets);
	check_ingest_options(sub->options);
	(void) cdc_framing(options);
	(void) cdc_kafka_start(options);
	if (cdc_option_text(options, "schema_registry") != NULL)
		hide_registry_login(sub, options);
}
