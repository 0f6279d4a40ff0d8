/*
 * client.c
 *	  librdkafka's simple consumer.
 */
#include "postgres.h"

#ifdef CDC_WITH_KAFKA

#include "lib/ilist.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "codec/options.h"
#include "common/rdkafka.h"
#include "kafka/client.h"
#include "subscription/runner.h"

/* A request cannot be interrupted, so it is given ever more time, starting with little. */
#define FIRST_WAIT_MS 100
#define LAST_WAIT_MS 3200

typedef struct Started
{
	rd_kafka_topic_t *topic;
	int32 number;
} Started;

struct CdcKafkaClient
{
	dlist_node node;
	MemoryContext context;
	MemoryContextCallback callback;
	rd_kafka_t *handle;
	rd_kafka_queue_t *queue;
	int pipe[2];
	List *started;
	List *taken; /* of rd_kafka_message_t, with room for one more */
	const rd_kafka_metadata_t *metadata;
	rd_kafka_topic_partition_list_t *offsets;
	rd_kafka_resp_err_t last_error;
	bool is_cut_off; /* from all brokers */
};

/* Others load libraries, run commands, or could make us skip records.  A star ends a prefix. */
static const char *const allowed_properties[] = {
	"broker.address.family", "check.crcs", "client.id", "client.rack", "enable.ssl.certificate.verification",
	"fetch.max.bytes", "fetch.message.max.bytes", "fetch.min.bytes", "fetch.wait.max.ms", "isolation.level",
	"max.partition.fetch.bytes", "message.max.bytes", "queued.max.messages.kbytes", "queued.min.messages",
	"receive.message.max.bytes", "reconnect.backoff.*", "sasl.mechanism", "sasl.mechanisms",
	"sasl.kerberos.principal", "sasl.kerberos.service.name", "sasl.oauthbearer.client.*",
	"sasl.oauthbearer.extensions", "sasl.oauthbearer.method", "sasl.oauthbearer.scope",
	"sasl.oauthbearer.token.endpoint.url", "sasl.password", "sasl.username", "security.protocol",
	"socket.connection.setup.timeout.ms", "socket.keepalive.enable", "socket.timeout.ms", "ssl.ca.location",
	"ssl.ca.pem", "ssl.certificate.*", "ssl.cipher.suites", "ssl.crl.location", "ssl.curves.list",
	"ssl.endpoint.identification.algorithm", "ssl.key.*", "ssl.keystore.*", "ssl.sigalgs.list"};

/* A release that lacks one of these does without it. */
static const char *const our_properties[][2] = {
	{"client.id", "cdc_apply"},
	{"auto.offset.reset", "error"}, /* the default skips to the end */
	{"enable.partition.eof", "true"},
	{"enable.auto.commit", "false"},
	{"enable.auto.offset.store", "false"},
	{"topic.auto.commit.enable", "false"},
	{"sasl.kerberos.min.time.before.relogin", "0"}, /* or it runs kinit through the shell */
	{"socket.keepalive.enable", "true"},
	{"socket.nagle.disable", "true"},
	{"fetch.wait.max.ms", "100"},
	{"fetch.queue.backoff.ms", "10"},
};

static dlist_head clients = DLIST_STATIC_INIT(clients);

static const char *
set_users_property(rd_kafka_conf_t *conf, const CdcProperty *property)
{
	for (int i = 0; i < (int) lengthof(allowed_properties); i++)
	{
		if (cdc_wildcard_match(cdc_string_bytes(allowed_properties[i]),
							   cdc_string_bytes(property->name)))
			return cdc_rdkafka_set(conf, property->name, property->value);
	}
	return "Only properties for security, connections and fetching may be set. Offsets are kept in the "
		   "database, so there is no consumer group; the option \"start\" says where to begin.";
}

static rd_kafka_conf_t *
make_conf(const char *brokers, Jsonb *secrets)
{
	List *properties = cdc_option_properties(secrets, "config");
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	ListCell *cell;

	(void) cdc_rdkafka_set(conf, "bootstrap.servers", brokers);
	for (int i = 0; i < (int) lengthof(our_properties); i++)
		(void) cdc_rdkafka_set(conf, our_properties[i][0], our_properties[i][1]);
	foreach(cell, properties)
	{
		const CdcProperty *property = lfirst(cell);

		cdc_rdkafka_check(conf, property->name, set_users_property(conf, property));
	}
	return conf;
}

void
cdc_client_check(const char *brokers, Jsonb *secrets)
{
	rd_kafka_conf_destroy(make_conf(brokers, secrets));
}

/* The records that have been taken go. */
void
cdc_client_release(CdcKafkaClient *client)
{
	ListCell *cell;

	foreach(cell, client->taken)
	{
		if (lfirst(cell) != NULL)
			rd_kafka_message_destroy(lfirst(cell));
	}
	list_free(client->taken);
	client->taken = NIL;
}

static void
drop_answers(CdcKafkaClient *client)
{
	if (client->metadata != NULL)
		rd_kafka_metadata_destroy(client->metadata);
	if (client->offsets != NULL)
		rd_kafka_topic_partition_list_destroy(client->offsets);
	client->metadata = NULL;
	client->offsets = NULL;
}

static void
stop(const Started *started)
{
	(void) rd_kafka_consume_stop(started->topic, started->number);
	rd_kafka_topic_destroy(started->topic);
}

static void
close_client(void *arg)
{
	CdcKafkaClient *client = arg;
	ListCell *cell;

	if (client->pipe[0] < 0)
		return;
	dlist_delete(&client->node);
	drop_answers(client);
	cdc_client_release(client);
	foreach(cell, client->started)
		stop(lfirst(cell));
	if (client->handle != NULL)
	{
		rd_kafka_queue_destroy(client->queue);
		rd_kafka_destroy(client->handle);
	}
	cdc_wake_pipe_close(client->pipe);
}

/* Their threads must not be running while the process exits. */
static void
close_all(int code, Datum arg)
{
	while (!dlist_is_empty(&clients))
		close_client(dlist_head_element(CdcKafkaClient, node, &clients));
}

static void
note_error(rd_kafka_t *handle, int code, const char *reason, void *arg)
{
	CdcKafkaClient *client = arg;

	client->is_cut_off |= code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
	cdc_rdkafka_note_error(&client->last_error, code);
}

static CdcKafkaClient *
create_client(void)
{
	static bool closes_at_exit;
	CdcKafkaClient *client = palloc0(sizeof(CdcKafkaClient));

	if (!closes_at_exit)
		on_proc_exit(close_all, 0);
	closes_at_exit = true;
	cdc_wake_pipe_open(client->pipe);
	client->context = CurrentMemoryContext;
	client->callback = (MemoryContextCallback){close_client, client};
	MemoryContextRegisterResetCallback(client->context, &client->callback);
	dlist_push_tail(&clients, &client->node);
	return client;
}

/* It is closed when the current memory context is reset. */
CdcKafkaClient *
cdc_client_open(const char *brokers, Jsonb *secrets)
{
	CdcKafkaClient *client = create_client();
	rd_kafka_conf_t *conf = make_conf(brokers, secrets);
	char reason[256];

	rd_kafka_conf_set_log_cb(conf, NULL);
	rd_kafka_conf_set_error_cb(conf, note_error);
	rd_kafka_conf_set_opaque(conf, client);
	client->handle = rd_kafka_new(RD_KAFKA_CONSUMER, conf, reason, sizeof(reason));
	if (client->handle == NULL)
	{
		rd_kafka_conf_destroy(conf);
		ereport(ERROR,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("could not create a Kafka consumer: %.*s", (int) strcspn(reason, ":\"'"), reason)));
	}
	client->queue = rd_kafka_queue_new(client->handle);
	rd_kafka_queue_io_event_enable(client->queue, client->pipe[1], "", 1);
	cdc_wake_pipe_attach(client->pipe, client->handle);
	return client;
}

/* It becomes readable when there is a record or an error, after there has been none. */
pgsocket
cdc_client_socket(const CdcKafkaClient *client)
{
	return client->pipe[0];
}

static void
report(const char *what, rd_kafka_resp_err_t code)
{
	ereport(ERROR,
			(errcode(ERRCODE_CONNECTION_FAILURE),
			 errmsg("could not %s: %s", what, rd_kafka_err2str(code))));
}

/*
 * The library would connect again by itself, but the topics might not be the same ones by
 * then.  After an error we start afresh, and check.
 */
void
cdc_client_poll(CdcKafkaClient *client)
{
	cdc_wake_pipe_drain(client->pipe);
	while (rd_kafka_poll(client->handle, 0) > 0)
		;
	if (client->is_cut_off)
		report("reach a Kafka broker", client->last_error);
}

/* Raises the error unless another try is worth while. */
static void
before_next_try(CdcKafkaClient *client, const char *what, rd_kafka_resp_err_t code, int waited_ms)
{
	bool is_slow = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT;

	cdc_client_poll(client);
	if (waited_ms >= LAST_WAIT_MS || code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
		report(what, is_slow && client->last_error ? client->last_error : code);
	cdc_nap(is_slow ? 0 : waited_ms);
}

/* Of CdcTopicPartition.  Asking for all topics creates none, as asking for one by name might. */
List *
cdc_client_partitions(CdcKafkaClient *client, CdcTopicFilter filter, void *arg)
{
	List *partitions = NIL;
	rd_kafka_resp_err_t code;

	for (int ms = FIRST_WAIT_MS;
		 (code = rd_kafka_metadata(client->handle, true, NULL, &client->metadata, ms)); ms *= 2)
		before_next_try(client, "list Kafka's topics", code, ms);
	for (int t = 0; t < client->metadata->topic_cnt; t++)
	{
		const rd_kafka_metadata_topic_t *topic = &client->metadata->topics[t];
		char *name = filter(topic->topic, arg) ? pstrdup(topic->topic) : NULL;

		if (name != NULL && topic->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
			topic->err != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
			report(psprintf("describe topic \"%s\"", name), topic->err);
		for (int p = 0; name != NULL && p < topic->partition_cnt; p++)
		{
			partitions = lappend(partitions, palloc(sizeof(CdcTopicPartition)));
			*(CdcTopicPartition *) llast(partitions) =
				(CdcTopicPartition){name, topic->partitions[p].id};
		}
	}
	drop_answers(client);
	return partitions;
}

static rd_kafka_resp_err_t
ask_offsets(CdcKafkaClient *client, const List *partitions, int64 time, int wait_ms, int64 *offsets)
{
	rd_kafka_resp_err_t code;
	ListCell *cell;

	client->offsets = rd_kafka_topic_partition_list_new(list_length(partitions));
	foreach(cell, partitions)
	{
		const CdcTopicPartition *partition = lfirst(cell);

		rd_kafka_topic_partition_list_add(client->offsets, partition->topic, partition->number)
			->offset = time;
	}
	code = rd_kafka_offsets_for_times(client->handle, client->offsets, wait_ms);
	for (int i = 0; i < client->offsets->cnt; i++)
	{
		const CdcTopicPartition *partition = list_nth(partitions, i);
		const rd_kafka_topic_partition_t *answer = rd_kafka_topic_partition_list_find(
			client->offsets, partition->topic, partition->number);

		offsets[i] = answer->offset;
		code = code ? code : answer->err;
		if (code == RD_KAFKA_RESP_ERR_NO_ERROR && time < 0 && answer->offset < 0)
			code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
	}
	drop_answers(client);
	return code;
}

/* For each partition, its first offset from that time on, in ms since 1970; or CDC_OFFSET_END. */
int64 *
cdc_client_offsets(CdcKafkaClient *client, const List *partitions, int64 time)
{
	int64 *offsets = palloc0(sizeof(int64) * list_length(partitions));
	rd_kafka_resp_err_t code;

	for (int ms = FIRST_WAIT_MS;
		 partitions != NIL && (code = ask_offsets(client, partitions, time, ms, offsets)); ms *= 2)
		before_next_try(client, "read Kafka's offsets", code, ms);
	return offsets;
}

void
cdc_client_start(CdcKafkaClient *client, CdcTopicPartition partition, int64 offset)
{
	MemoryContext old = MemoryContextSwitchTo(client->context);
	Started *started = palloc(sizeof(Started));

	client->started = lappend(client->started, started);
	MemoryContextSwitchTo(old);
	*started =
		(Started){rd_kafka_topic_new(client->handle, partition.topic, NULL), partition.number};
	if (started->topic == NULL)
		client->started = list_delete_last(client->started);
	if (started->topic == NULL ||
		rd_kafka_consume_start_queue(started->topic, partition.number, offset, client->queue) != 0)
		report(psprintf("read topic \"%s\"", partition.topic), rd_kafka_last_error());
}

/* What has been fetched of it and not yet taken is dropped. */
void
cdc_client_stop(CdcKafkaClient *client, CdcTopicPartition partition)
{
	ListCell *cell;

	foreach(cell, client->started)
	{
		const Started *started = lfirst(cell);

		if (started->number != partition.number ||
			strcmp(rd_kafka_topic_name(started->topic), partition.topic) != 0)
			continue;
		stop(started);
		client->started = foreach_delete_current(client->started, cell);
	}
}

static CdcBytes
bytes_of(const void *data, size_t len)
{
	return cdc_bytes(data, data ? (int) len : 0);
}

static void
read_headers(const rd_kafka_message_t *message, CdcKafkaRecord *record)
{
	rd_kafka_headers_t *headers;
	const void *value;
	size_t size;

	if (rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	for (int i = 0; i < CDC_SCHEMA_HEADERS; i++)
	{
		if (rd_kafka_header_get_last(headers, cdc_schema_headers[i], &value, &size) ==
			RD_KAFKA_RESP_ERR_NO_ERROR)
			record->headers[i] = bytes_of(value, size);
	}
}

/* Does not wait.  What it gives lasts until cdc_client_release. */
bool
cdc_client_next(CdcKafkaClient *client, CdcFetched *fetched)
{
	MemoryContext old = MemoryContextSwitchTo(client->context);
	rd_kafka_message_t *message;

	client->taken = lappend(client->taken, NULL);
	MemoryContextSwitchTo(old);
	message = llast(client->taken) = rd_kafka_consume_queue(client->queue, 0);
	if (message == NULL)
		return false;
	*fetched = (CdcFetched){message->rkt ? rd_kafka_topic_name(message->rkt) : "", message->partition,
							message->offset, message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF};
	if (fetched->is_end)
		return true;
	if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
		report(psprintf("read partition %d of topic \"%s\"", fetched->partition, fetched->topic), message->err);
	fetched->record.time = rd_kafka_message_timestamp(message, NULL);
	fetched->record.key = bytes_of(message->key, message->key_len);
	fetched->record.value = bytes_of(message->payload, message->len);
	read_headers(message, &fetched->record);
	return true;
}

#endif
