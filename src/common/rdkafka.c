/*
 * rdkafka.c
 *	  Configuring a client of librdkafka, and being woken by it.
 */
#include "postgres.h"

#ifdef CDC_WITH_KAFKA

#include <fcntl.h>
#include <unistd.h>

#include "common/rdkafka.h"

#define MAX_TOPIC_BYTES 249
#define TOPIC_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool
cdc_is_topic_name(const char *name)
{
	size_t length = strlen(name);

	return length > 0 && length <= MAX_TOPIC_BYTES && strspn(name, TOPIC_LETTERS) == length;
}

/* Returns why the property cannot be set, or NULL if it has been. */
const char *
cdc_rdkafka_set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char unused[1];

	switch (rd_kafka_conf_set(conf, name, value, unused, sizeof(unused)))
	{
		case RD_KAFKA_CONF_OK:
			return NULL;
		case RD_KAFKA_CONF_UNKNOWN:
			return "librdkafka has no such property.";
		default:
			return "librdkafka does not accept its value.";
	}
}

/*
 * If there was a problem with a property, frees the configuration and reports it.  A user may
 * have written a name and its value together, so the name is cut where a value would begin.
 */
void
cdc_rdkafka_check(rd_kafka_conf_t *conf, const char *name, const char *problem)
{
	if (problem == NULL)
		return;
	rd_kafka_conf_destroy(conf);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("cannot set Kafka property \"%.*s\"", (int) strcspn(name, "=: "), name),
			 errdetail_internal("%s", problem)));
}

/* That all brokers are down follows any other error, and says less. */
void
cdc_rdkafka_note_error(rd_kafka_resp_err_t *last, int code)
{
	if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || !*last)
		*last = code;
}

void
cdc_wake_pipe_open(int ends[2])
{
	if (pipe(ends) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not create pipe: %m")));
	for (int i = 0; i < 2; i++)
	{
		(void) pg_set_noblock(ends[i]);
		(void) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
	}
}

/* To the client's main queue, which has its errors and its reports of delivery. */
void
cdc_wake_pipe_attach(const int ends[2], rd_kafka_t *client)
{
	rd_kafka_queue_t *queue = rd_kafka_queue_get_main(client);

	rd_kafka_queue_io_event_enable(queue, ends[1], "", 1);
	rd_kafka_queue_destroy(queue);
}

void
cdc_wake_pipe_drain(const int ends[2])
{
	char bytes[64];

	while (read(ends[0], bytes, sizeof(bytes)) > 0)
		;
}

void
cdc_wake_pipe_close(int ends[2])
{
	for (int i = 0; i < 2; i++)
	{
		(void) close(ends[i]);
		ends[i] = -1;
	}
}

#endif
