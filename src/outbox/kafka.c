/*
 * kafka.c
 *	  Kafka messages, through librdkafka.  Each handler has its own producer.
 *
 * A broker accepts or refuses a whole batch, and the library reports that verdict
 * for each message in it.  So the messages of a refused batch are sent again, in
 * the same attempt, by a second client that puts one message in a batch.
 */
#include "postgres.h"

#include "outbox/transport.h"

#ifndef CDC_WITH_KAFKA

const CdcTransport *const cdc_kafka_transport = NULL;

#else

#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/rdkafka.h"
#include "outbox/options.h"
#include "outbox/wire.h"

#define PRODUCER_IDLE_TIME (60 * USECS_PER_SEC)

/* Older versions of librdkafka have no names for these errors. */
#define INVALID_RECORD 87
#define INVALID_DIFFERENT_RECORD (-138)

typedef struct Producer
{
	dlist_node node;
	int32 handler;
	TimestampTz set_at;
	rd_kafka_conf_t *conf;
	rd_kafka_t *client;
	rd_kafka_t *unbatched; /* NULL until a batch is refused */
	int flights;
	TimestampTz used_at;
	bool retired; /* takes no more messages */
	rd_kafka_resp_err_t last_error;
} Producer;

typedef struct Message
{
	Producer *producer;
	char *topic;
	char *key;
	char *idempotency_id;
	char *context;
	char error[256];
	char result[80];
} Message;

typedef struct Address
{
	char *brokers;
	char *topic;
} Address;

/* With these, a report would be missing or would not mean that a broker has the message. */
static const char *const reserved_properties[] = {
	"bootstrap.servers", "metadata.broker.list", "message.timeout.ms", "delivery.timeout.ms",
	"delivery.report.only.error", "transactional.id"};

static dlist_head producers = DLIST_STATIC_INIT(producers);
static int report_pipe[2] = {-1, -1};

static Address
parse_address(const char *destination)
{
	char *text = pstrdup(destination + (pg_strncasecmp(destination, "kafka://", 8) == 0 ? 8 : 0));
	char *slash = strchr(text, '/');

	if (slash == NULL || slash == text || strchr(text, '@') != NULL ||
		!cdc_is_topic_name(slash + 1))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid Kafka destination"),
				 errhint("Write it as host:port,host:port/topic. Credentials go in the option \"config\".")));
	*slash = '\0';
	return (Address){text, slash + 1};
}

static const char *
set_users_property(rd_kafka_conf_t *conf, const CdcProperty *property)
{
	const char *name = property->name + (strncmp(property->name, "topic.", 6) == 0 ? 6 : 0);

	for (int i = 0; i < (int) lengthof(reserved_properties); i++)
	{
		if (strcmp(name, reserved_properties[i]) == 0)
			return "The outbox sets it itself.";
	}
	if ((strcmp(name, "acks") == 0 || strcmp(name, "request.required.acks") == 0) &&
		pg_strcasecmp(property->value, "all") != 0 && strtol(property->value, NULL, 0) == 0)
		return "Without acknowledgements, messages could be lost.";
	return cdc_rdkafka_set(conf, property->name, property->value);
}

/* The partitioner is that of Java's producers, so that a key lands where theirs would. */
static rd_kafka_conf_t *
make_conf(const CdcHandlerSettings *settings)
{
	Address address = parse_address(settings->destination);
	List *properties = cdc_option_properties(settings->options, "config");
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	ListCell *cell;

	(void) cdc_rdkafka_set(conf, "bootstrap.servers", address.brokers);
	(void) cdc_rdkafka_set(conf, "client.id", "cdc_apply");
	(void) cdc_rdkafka_set(conf, "partitioner", "murmur2_random");
	(void) cdc_rdkafka_set(conf, "linger.ms", "1");
	foreach(cell, properties)
	{
		const CdcProperty *property = lfirst(cell);

		cdc_rdkafka_check(conf, property->name, set_users_property(conf, property));
	}
	return conf;
}

static char *
kafka_check(const CdcHandlerSettings *settings)
{
	rd_kafka_conf_destroy(make_conf(settings));
	return settings->destination;
}

static void
land(CdcFlight *flight, rd_kafka_resp_err_t code)
{
	Message *message = flight->state;
	Producer *producer = message->producer;

	flight->landed = true;
	if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		producer->last_error = code;
		return;
	}
	if (code == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT && producer->last_error)
		snprintf(message->error, sizeof(message->error), "%s, after: %s", rd_kafka_err2str(code),
				 rd_kafka_err2str(producer->last_error));
	else
		strlcpy(message->error, rd_kafka_err2str(code), sizeof(message->error));
	flight->outcome.error = message->error;

	/* A new producer reads its secrets' files again. */
	producer->retired |= code == RD_KAFKA_RESP_ERR__FATAL ||
						 producer->last_error == RD_KAFKA_RESP_ERR__AUTHENTICATION;
}

static bool
is_too_large(rd_kafka_resp_err_t code)
{
	return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
		   code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

/* One record can spoil a batch too, as one without a key does in a compacted topic. */
static bool
may_be_fault_of_batch(rd_kafka_resp_err_t code)
{
	return is_too_large(code) || code == RD_KAFKA_RESP_ERR_INVALID_MSG ||
		   (int) code == INVALID_RECORD || (int) code == INVALID_DIFFERENT_RECORD;
}

/* Takes over the configuration.  Returns NULL, and a reason, if it fails. */
static rd_kafka_t *
start_client(rd_kafka_conf_t *conf, char *reason, size_t size)
{
	rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, reason, size);

	if (client == NULL)
		rd_kafka_conf_destroy(conf);
	else
		cdc_wake_pipe_attach(report_pipe, client);
	return client;
}

static void
produce(rd_kafka_t *client, CdcFlight *flight)
{
	Message *message = flight->state;
	rd_kafka_headers_t *headers = rd_kafka_headers_new(2);
	rd_kafka_resp_err_t code;

	(void) rd_kafka_header_add(headers, "Idempotency-Key", -1, message->idempotency_id, -1);
	if (message->context != NULL)
		(void) rd_kafka_header_add(headers, "Cdc-Context", -1, message->context, -1);
	code = rd_kafka_producev(client, RD_KAFKA_V_TOPIC(message->topic),
							 RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
							 RD_KAFKA_V_VALUE(flight->body, flight->size),
							 RD_KAFKA_V_KEY(message->key, message->key ? strlen(message->key) : 0),
							 RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(flight),
							 RD_KAFKA_V_END);
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		rd_kafka_headers_destroy(headers);
		land(flight, code);
		flight->outcome.permanent = is_too_large(code);
	}
}

/* Returns false if there is no client to do it. */
static bool
produce_alone(Producer *producer, CdcFlight *flight)
{
	if (producer->unbatched == NULL)
	{
		rd_kafka_conf_t *conf = rd_kafka_conf_dup(producer->conf);
		char unused[256];

		(void) cdc_rdkafka_set(conf, "batch.num.messages", "1");
		producer->unbatched = start_client(conf, unused, sizeof(unused));
	}
	if (producer->unbatched != NULL)
		produce(producer->unbatched, flight);
	return producer->unbatched != NULL;
}

static void
report_delivery(rd_kafka_t *client, const rd_kafka_message_t *report, void *arg)
{
	Producer *producer = arg;
	CdcFlight *flight = report->_private;
	Message *message = flight->state;
	bool was_alone = client == producer->unbatched;

	if (!was_alone && may_be_fault_of_batch(report->err) && produce_alone(producer, flight))
		return;
	snprintf(message->result, sizeof(message->result), "{\"partition\": %d, \"offset\": %lld}",
			 (int) report->partition, (long long) report->offset);
	flight->response = cdc_string_bytes(message->result);
	land(flight, report->err);
	flight->outcome.permanent = was_alone && is_too_large(report->err);
}

static void
report_error(rd_kafka_t *client, int code, const char *reason, void *arg)
{
	cdc_rdkafka_note_error(&((Producer *) arg)->last_error, code);
}

static void
drain_pipe(pgsocket socket, int events)
{
	cdc_wake_pipe_drain(report_pipe);
}

static Producer *
create_producer(const CdcHandler *handler, const CdcHandlerSettings *settings)
{
	char *timeout = psprintf("%d", Max(2, cdc_option_timeout_ms(handler)));
	rd_kafka_conf_t *conf;
	Producer *producer;
	char reason[256];

	if (report_pipe[0] < 0)
		cdc_wake_pipe_open(report_pipe);
	(void) cdc_watch_socket(report_pipe[0], WL_SOCKET_READABLE, drain_pipe);
	conf = make_conf(settings);
	producer = MemoryContextAllocZero(TopMemoryContext, sizeof(Producer));
	(void) cdc_rdkafka_set(conf, "message.timeout.ms", timeout);
	rd_kafka_conf_set_log_cb(conf, NULL);
	rd_kafka_conf_set_dr_msg_cb(conf, report_delivery);
	rd_kafka_conf_set_error_cb(conf, report_error);
	rd_kafka_conf_set_opaque(conf, producer);

	producer->client = start_client(rd_kafka_conf_dup(conf), reason, sizeof(reason));
	if (producer->client == NULL)
	{
		rd_kafka_conf_destroy(conf);
		pfree(producer);
		ereport(ERROR,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("could not create a Kafka producer: %.*s", (int) strcspn(reason, ":\"'"),
						reason)));
	}
	producer->conf = conf;
	producer->handler = handler->id;
	producer->set_at = handler->set_at;
	dlist_push_tail(&producers, &producer->node);
	return producer;
}

static Producer *
producer_for(const CdcHandler *handler, const CdcHandlerSettings *settings)
{
	dlist_iter iter;

	dlist_foreach(iter, &producers)
	{
		Producer *producer = dlist_container(Producer, node, iter.cur);

		if (producer->handler != handler->id)
			continue;
		producer->retired |= producer->set_at != handler->set_at;
		if (!producer->retired)
			return producer;
	}
	return create_producer(handler, settings);
}

static void
kafka_prepare(CdcFlight *flight, const CdcCommand *command, const CdcHandler *handler,
			  const CdcHandlerSettings *settings)
{
	Message *message = palloc0(sizeof(Message));

	message->topic = parse_address(settings->destination).topic;
	message->idempotency_id = cdc_wire_uuid(&command->idempotency_id);
	message->key = command->key ? cdc_wire_text(command->key) : NULL;
	message->context = command->context ? cdc_wire_json(command->context) : NULL;
	message->producer = producer_for(handler, settings);
	message->producer->flights++;
	flight->state = message;
}

static void
kafka_launch(CdcFlight *flight)
{
	produce(((Message *) flight->state)->producer->client, flight);
}

/* Reports that have not been taken go with it. */
static void
stop_client(rd_kafka_t *client)
{
	(void) rd_kafka_purge(client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
									  RD_KAFKA_PURGE_F_NON_BLOCKING);
	rd_kafka_destroy(client);
}

static void
destroy_producer(Producer *producer)
{
	dlist_delete(&producer->node);
	stop_client(producer->client);
	if (producer->unbatched != NULL)
		stop_client(producer->unbatched);
	rd_kafka_conf_destroy(producer->conf);
	pfree(producer);
}

static TimestampTz
kafka_tend(void)
{
	TimestampTz next = DT_NOEND;
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &producers)
	{
		Producer *producer = dlist_container(Producer, node, iter.cur);

		while (rd_kafka_poll(producer->client, 0) > 0)
			;
		while (producer->unbatched != NULL && rd_kafka_poll(producer->unbatched, 0) > 0)
			;
		if (producer->flights > 0)
			continue;
		if (producer->retired || producer->used_at + PRODUCER_IDLE_TIME <= GetCurrentTimestamp())
			destroy_producer(producer);
		else
			next = Min(next, producer->used_at + PRODUCER_IDLE_TIME);
	}
	return next;
}

static void
kafka_release(CdcFlight *flight)
{
	Producer *producer = ((Message *) flight->state)->producer;

	producer->flights--;
	producer->used_at = GetCurrentTimestamp();
}

static void
kafka_close(void)
{
	while (!dlist_is_empty(&producers))
		destroy_producer(dlist_head_element(Producer, node, &producers));
	if (report_pipe[0] < 0)
		return;
	(void) cdc_watch_socket(report_pipe[0], 0, NULL);
	cdc_wake_pipe_close(report_pipe);
}

static const CdcTransport transport = {.default_in_flight = 1000,
									   .check = kafka_check,
									   .prepare = kafka_prepare,
									   .launch = kafka_launch,
									   .tend = kafka_tend,
									   .release = kafka_release,
									   .close = kafka_close};

const CdcTransport *const cdc_kafka_transport = &transport;

#endif
