/*
 * consume.c
 *	  Batches of records, each ingested and applied in the transaction that stores its offsets.
 *
 * Now and then, and for cdc.sync(), a survey asks where the partitions end.  Those offsets are
 * the goal, and once it is reached the tables are current as of the survey.
 */
#include "postgres.h"

#ifdef CDC_WITH_KAFKA

#include "miscadmin.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "codec/json.h"
#include "codec/options.h"
#include "kafka/consume.h"
#include "kafka/options.h"
#include "kafka/resume.h"
#include "kafka/targets.h"
#include "message/reread.h"

#define MAX_BATCH_RECORDS 50000
#define MAX_BATCH_BYTES (32 * 1024 * 1024)
#define SURVEY_MS 5000

/*
 * Records gather for so long between two batches that are not full: under a steady load, and
 * in a backlog.
 */
#define PACE_MS 4
#define BACKLOG_PACE_MS 100

typedef struct Taken
{
	CdcPartition *partition;
	int64 offset;
	CdcKafkaRecord record;
} Taken;

typedef struct Consumer
{
	CdcSubscription *sub; /* as it was when we began */
	Jsonb *secrets;
	const CdcFormat *format;
	CdcRecordReader *reader;
	CdcKafkaClient *client;
	List *known;
	List *partitions; /* those of them that are read */

	TimestampTz survey_at;
	TimestampTz goal_as_of; /* 0 while there is no goal */
	int64 goal_ask;
	int64 answered;

	TimestampTz batch_at;
	Taken *batch;
	int count;
	bool is_unsaved; /* the partitions have changed, and the batch is waiting for its transaction */
	bool has_more;
} Consumer;

static void
read_catalog(CdcRunner *runner, void *arg)
{
	MemoryContext old = MemoryContextSwitchTo(runner->context);
	Consumer *consumer = arg;

	consumer->sub = cdc_subscription_read(runner->id);
	consumer->secrets = cdc_subscription_secrets(consumer->sub);
	if (consumer->secrets == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the subscription's secrets are not in a dump"),
				 errhint("Give its options again with cdc.alter_subscription().")));
	consumer->format = cdc_find_format(cdc_string_bytes(consumer->sub->format));
	consumer->reader = cdc_record_reader(consumer->sub, consumer->secrets, true);
	consumer->known = cdc_partitions_read(runner->id);
	consumer->answered = consumer->sub->answered;
	MemoryContextSwitchTo(old);
}

/* Reading options can need the catalog. */
static void
describe_partitions(CdcRunner *runner, void *arg)
{
	Consumer *consumer = arg;
	CdcBytes common =
		cdc_string_bytes(cdc_json_text(cdc_kafka_ingest_options(consumer->sub->options)));
	const CdcPartition *before = NULL;
	ListCell *cell;

	foreach(cell, consumer->partitions)
	{
		CdcPartition *partition = lfirst(cell);

		partition->origin = cdc_string_bytes(psprintf("%s/%d", partition->at.topic, partition->at.number));
		if (before != NULL && strcmp(before->at.topic, partition->at.topic) == 0)
			partition->options = before->options;
		else
			partition->options = cdc_amend_options(common, cdc_json_object("topic", partition->at.topic));
		before = partition;
	}
}

/*
 * The ends of the partitions have been read since that time, and after that many calls of
 * cdc.sync().
 */
static void
set_goal(Consumer *consumer, TimestampTz as_of, int64 asked)
{
	ListCell *cell;

	consumer->survey_at = cdc_in_ms(SURVEY_MS);
	consumer->is_unsaved = true;
	if (consumer->goal_as_of != 0 &&
		(consumer->goal_ask > consumer->answered || asked == consumer->goal_ask))
		return;
	foreach(cell, consumer->partitions)
		((CdcPartition *) lfirst(cell))->goal = ((CdcPartition *) lfirst(cell))->end_offset;
	consumer->goal_as_of = as_of;
	consumer->goal_ask = asked;
}

static void
open_consumer(CdcRunner *runner)
{
	Consumer *consumer = MemoryContextAllocZero(runner->context, sizeof(Consumer));
	TimestampTz now = GetCurrentTimestamp();
	MemoryContext old;

	if (!cdc_runner_transaction(runner, CDC_NO_LOCK, read_catalog, consumer))
		return;
	old = MemoryContextSwitchTo(runner->context);
	consumer->client = cdc_client_open(consumer->sub->source, consumer->secrets);
	consumer->partitions = cdc_kafka_resume(consumer->client, consumer->sub, &consumer->known);
	consumer->batch = palloc(sizeof(Taken) * MAX_BATCH_RECORDS);
	(void) cdc_runner_transaction(runner, CDC_NO_LOCK, describe_partitions, consumer);
	MemoryContextSwitchTo(old);
	set_goal(consumer, now, consumer->sub->asked);
	runner->state = consumer;
}

/* Any change but growth is left to a fresh start. */
static void
survey(Consumer *consumer, int64 asked)
{
	TimestampTz now = GetCurrentTimestamp();
	List *present = cdc_client_partitions(consumer->client, cdc_topic_matches,
										  cdc_subscription_patterns(consumer->sub));
	const int64 *ends;
	ListCell *cell;

	if (list_length(present) != list_length(consumer->partitions))
		cdc_runner_restart();
	ends = cdc_client_offsets(consumer->client, present, CDC_OFFSET_END);
	foreach(cell, present)
	{
		const CdcTopicPartition *at = lfirst(cell);
		CdcPartition *partition = cdc_partition_find(consumer->partitions, at->topic, at->number);
		int64 end = ends[foreach_current_index(cell)];

		if (partition == NULL || end < partition->next_offset)
			cdc_runner_restart();
		partition->is_dirty |= end != partition->end_offset;
		partition->end_offset = end;
	}
	set_goal(consumer, now, asked);
}

/* Offsets have gaps, so only word of its end tells that a partition has been read. */
static void
take_batch(Consumer *consumer)
{
	CdcPartition *partition = NULL;
	CdcFetched fetched;
	int64 bytes = 0;

	cdc_client_poll(consumer->client);
	while (consumer->count < MAX_BATCH_RECORDS && bytes < MAX_BATCH_BYTES &&
		   cdc_client_next(consumer->client, &fetched))
	{
		if (partition == NULL || partition->at.number != fetched.partition ||
			strcmp(partition->at.topic, fetched.topic) != 0)
			partition = cdc_partition_find(consumer->partitions, fetched.topic, fetched.partition);
		if (partition == NULL || fetched.offset + !fetched.is_end <= partition->next_offset)
			continue;
		partition->next_offset = fetched.offset + !fetched.is_end;
		partition->end_offset = Max(partition->end_offset, partition->next_offset);
		partition->is_dirty = consumer->is_unsaved = true;
		if (fetched.is_end)
			continue;
		partition->last_offset = Max(partition->last_offset, fetched.offset);
		consumer->batch[consumer->count++] = (Taken){partition, fetched.offset, fetched.record};
		bytes += fetched.record.key.len + fetched.record.value.len;
		cdc_record_fetch_schemas(consumer->reader, consumer->format, &fetched.record);
	}
	consumer->has_more = consumer->count == MAX_BATCH_RECORDS || bytes >= MAX_BATCH_BYTES;
}

static void
ingest_batch(CdcSubscription *sub, Consumer *consumer)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cdc record", ALLOCSET_DEFAULT_SIZES);
	CdcKafkaTargets targets = cdc_kafka_targets(sub);
	CdcIngest *ingest = cdc_ingest_begin();

	if (cdc_option_flag(sub->options, "create_tables", false))
		cdc_ingest_make_targets(ingest, &targets.maker);
	MemoryContextSwitchTo(scratch);
	for (const Taken *taken = consumer->batch; taken < consumer->batch + consumer->count; taken++)
	{
		CdcPartition *partition = taken->partition;

		if (taken->offset == partition->last_offset)
			partition->last_hash = cdc_record_hash(&taken->record);
		cdc_record_ingest(
			consumer->reader, &taken->record, ingest,
			(CdcRawMessage){consumer->format,
							.seq = int64_to_numeric(cdc_partition_seq(partition, taken->offset)),
							.origin = partition->origin, .options = partition->options,
							.sender = sub->owner});
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(targets.context);
	(void) cdc_ingest_finish(ingest);
	cdc_kafka_apply(&targets, cdc_ingest_destinations(ingest));
	if (consumer->reader->registry != NULL)
		cdc_schemas_save(consumer->reader->registry);
}

static bool
has_reached_goal(const Consumer *consumer)
{
	ListCell *cell;

	foreach(cell, consumer->partitions)
	{
		const CdcPartition *partition = lfirst(cell);

		if (partition->next_offset < partition->goal)
			return false;
	}
	return consumer->goal_as_of != 0;
}

static bool
has_backlog(const Consumer *consumer)
{
	ListCell *cell;

	foreach(cell, consumer->partitions)
	{
		const CdcPartition *partition = lfirst(cell);

		if (partition->next_offset < partition->end_offset)
			return true;
	}
	return false;
}

static void
save(CdcRunner *runner, void *arg)
{
	CdcSubscription *sub = runner->sub;
	Consumer *consumer = arg;

	if (consumer->count > 0)
		ingest_batch(sub, consumer);
	cdc_partitions_save(consumer->known);
	if (consumer->count > 0 || has_reached_goal(consumer))
		cdc_runner_succeeded(runner);
	if (has_reached_goal(consumer))
	{
		cdc_kafka_apply_failed(sub, consumer->goal_ask > consumer->answered);
		sub->current_as_of = consumer->goal_as_of;
		sub->answered = consumer->answered = consumer->goal_ask;
		consumer->goal_as_of = 0;
	}
	sub->caught_up = !has_backlog(consumer) && !consumer->has_more;
}

/* False if it has to wait for its turn. */
static bool
commit(CdcRunner *runner, Consumer *consumer)
{
	bool answers = consumer->goal_ask > consumer->answered && has_reached_goal(consumer);

	if (consumer->is_unsaved &&
		!cdc_runner_transaction(runner, answers ? CDC_DURABLE : 0, save, consumer))
		return false;
	cdc_client_release(consumer->client);
	consumer->count = 0;
	consumer->is_unsaved = false;
	return true;
}

static void
read_row_only(CdcRunner *runner, void *arg)
{
}

/* A call of cdc.sync() that is being answered keeps its goal, or later ones could starve it. */
static bool
is_survey_due(const CdcRunner *runner, const Consumer *consumer)
{
	return consumer->survey_at <= GetCurrentTimestamp() ||
		   (runner->sub->asked > consumer->goal_ask && consumer->goal_ask <= consumer->answered);
}

void
cdc_kafka_step(CdcRunner *runner)
{
	bool is_idle = false;
	Consumer *consumer;

	if (runner->state == NULL)
		open_consumer(runner);
	else if (runner->is_woken && !cdc_runner_transaction(runner, CDC_NO_LOCK, read_row_only, NULL))
		return;
	consumer = runner->state;
	runner->is_woken = false;
	if (consumer == NULL || !commit(runner, consumer))
		return;
	if (is_survey_due(runner, consumer))
		survey(consumer, runner->sub->asked);

	/* The lag is to be seen even if the next batch fails. */
	if (!commit(runner, consumer))
		return;
	if (consumer->batch_at <= GetCurrentTimestamp())
	{
		take_batch(consumer);
		is_idle = consumer->count == 0;
	}
	if (consumer->count > 0 && !consumer->has_more)
		consumer->batch_at = cdc_in_ms(has_backlog(consumer) ? BACKLOG_PACE_MS : PACE_MS);
	runner->socket = is_idle ? cdc_client_socket(consumer->client) : PGINVALID_SOCKET;
	if (!commit(runner, consumer))
		return;
	if (is_survey_due(runner, consumer))
		cdc_runner_due(runner, 0);
	else
		cdc_runner_due(runner, is_idle ? consumer->survey_at : consumer->batch_at);
}

#endif
