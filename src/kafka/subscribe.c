/*
 * subscribe.c
 *	  cdc.subscribe_kafka(), and this kind's part of the other commands.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "codec/options.h"
#include "common/arguments.h"
#include "common/guard.h"
#include "ingest/retry.h"
#include "kafka/consume.h"
#include "kafka/options.h"
#include "kafka/partitions.h"
#include "kafka/subscribe.h"
#include "subscription/commands.h"

PG_FUNCTION_INFO_V1(cdc_subscribe_kafka);

#ifndef CDC_WITH_KAFKA

static void
step(CdcRunner *runner)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("this build of cdc_apply cannot read from Kafka"),
			 errhint("Install librdkafka's development files, and build it again.")));
}

static void
configure(CdcSubscription *sub, Jsonb *options, bool source_changes)
{
	step(NULL);
}

#else

#include "common/rdkafka.h"

#define step cdc_kafka_step

typedef struct FirstLook
{
	const CdcSubscription *sub;
	Jsonb *secrets;
	int64 start;
} FirstLook;

static void
check_topics(const List *patterns)
{
	ListCell *cell;

	foreach(cell, patterns)
	{
		char *pattern = lfirst(cell);

		if (cdc_is_topic_pattern(pattern))
			(void) cdc_topic_matches("", list_make1(pattern));
		else if (!cdc_is_topic_name(pattern))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_NAME),
					 errmsg("\"%s\" is not the name of a topic", cdc_clip(cdc_string_bytes(pattern))),
					 errhint("Give each topic as an item of its own. A regular expression begins with ^.")));
	}
}

static char *
check_brokers(const char *given)
{
	CdcBytes brokers = cdc_bytes_trim(cdc_string_bytes(given));

	(void) cdc_bytes_skip(&brokers, CDC_NAME("kafka://"));
	if (brokers.len == 0 || cdc_bytes_find(brokers, '@') != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid list of brokers"),
				 errhint("Write it as host:port,host:port. Credentials go in the option \"config\".")));
	return cdc_bytes_string(brokers);
}

/* A connector makes a topic only when it has something to send. */
static void
warn_of_missing(const List *patterns, const List *present)
{
	ListCell *pattern;
	ListCell *cell;

	foreach(pattern, patterns)
	{
		bool matches = false;

		foreach(cell, present)
			matches |= cdc_topic_matches(((CdcTopicPartition *) lfirst(cell))->topic,
										 list_make1(lfirst(pattern)));
		if (!matches)
			ereport(WARNING,
					(errmsg("the brokers have no topic \"%s\" that may be read", (char *) lfirst(pattern)),
					 errdetail("It is read once it is there.")));
	}
}

/* Partitions that come later are read from their oldest record, wherever these start. */
static void
store_start(CdcKafkaClient *client, const FirstLook *look, const List *present)
{
	const int64 *ends = cdc_client_offsets(client, present, CDC_OFFSET_END);
	const int64 *starts = cdc_client_offsets(client, present, look->start);
	ListCell *cell;

	foreach(cell, present)
	{
		CdcPartition *partition =
			cdc_partition_create(look->sub->id, *(CdcTopicPartition *) lfirst(cell));
		int64 start = starts[foreach_current_index(cell)];

		partition->end_offset = Max(ends[foreach_current_index(cell)], start);
		partition->next_offset = start >= 0 ? start : partition->end_offset;
		cdc_partitions_save(list_make1(partition));
	}
}

static bool
look_at_brokers(void *arg)
{
	const FirstLook *look = arg;
	MemoryContext context = AllocSetContextCreate(CurTransactionContext, "cdc brokers", ALLOCSET_SMALL_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	CdcKafkaClient *client = cdc_client_open(look->sub->source, look->secrets);
	List *patterns = cdc_subscription_patterns(look->sub);
	List *present = cdc_client_partitions(client, cdc_topic_matches, patterns);

	warn_of_missing(patterns, present);
	if (look->start != CDC_OFFSET_OLDEST)
		store_start(client, look, present);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
	return true;
}

static void
configure(CdcSubscription *sub, Jsonb *options, bool source_changes)
{
	FirstLook look = {sub, options, CDC_OFFSET_OLDEST};
	ErrorData *error;

	if (!superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be superuser to subscribe to Kafka"),
				 errhint("Ask a superuser to make this call.")));
	sub->source = check_brokers(sub->source);
	check_topics(cdc_subscription_patterns(sub));
	cdc_kafka_set_options(sub, options);
	cdc_client_check(sub->source, options);
	if (sub->generation == 0)
		look.start = cdc_kafka_start(options);
	if (!source_changes || cdc_guard_all(look_at_brokers, &look, &error))
		return;
	if (error->sqlerrcode != ERRCODE_CONNECTION_FAILURE || look.start != CDC_OFFSET_OLDEST)
		ReThrowError(error);
	ereport(WARNING,
			(errcode(error->sqlerrcode),
			 errmsg_internal("%s", error->message),
			 errdetail("The subscription waits for the brokers.")));
}

#endif

/*
 * A table's messages may be in any topic, so all are read again.  The registry may be a new
 * one too.
 */
static void
resync(CdcSubscription *sub, Oid target)
{
	List *partitions = cdc_partitions_read(sub->id);
	ListCell *cell;

	foreach(cell, partitions)
	{
		((CdcPartition *) lfirst(cell))->next_offset = CDC_NO_OFFSET;
		((CdcPartition *) lfirst(cell))->is_dirty = true;
	}
	cdc_partitions_save(partitions);
	cdc_schemas_delete(sub->id);
	sub->caught_up = false;
}

static const CdcSourceKind kafka = {"kafka", configure, step, resync};

Datum
cdc_subscribe_kafka(PG_FUNCTION_ARGS)
{
	ErrorContextCallback context = {error_context_stack, cdc_keep_statement_out_of_log};
	CdcSubscription sub = {.kind = unconstify(char *, kafka.name)};

	error_context_stack = &context;
	(void) cdc_not_null_argument(fcinfo, 2, "topics", "Give names, or regular expressions that begin with ^.");
	sub.name = cdc_text_argument(fcinfo, 0);
	sub.source = cdc_text_argument(fcinfo, 1);
	sub.patterns = cdc_patterns_argument(fcinfo, 2, "topics");
	sub.format = pstrdup(cdc_find_format(cdc_bytes_argument(fcinfo, 3))->name);
	sub.schema = cdc_text_argument(fcinfo, 4);
	sub.history = cdc_flag_argument(fcinfo, 5);
	cdc_subscription_create(&sub, PG_ARGISNULL(6) ? NULL : PG_GETARG_JSONB_P(6));
	if (sub.history && !cdc_option_flag(sub.options, "create_tables", false))
		ereport(WARNING,
				(errmsg("history applies only to tables that the option create_tables makes"),
				 errhint("Give other targets a history with cdc.register().")));
	error_context_stack = context.previous;
	PG_RETURN_VOID();
}

void
cdc_kafka_init(void)
{
	cdc_define_source_kind(&kafka);
	cdc_record_hook = cdc_record_reread;
}
