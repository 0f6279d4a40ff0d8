/*
 * rdkafka.h
 *	  What the outbox's producers and the subscriptions' consumers share.  Include it only if
 *	  the build has librdkafka.
 *
 * The library's threads block all signals and call nothing of ours.  They write to a pipe when
 * there is something to take, which we then do on our own thread.  Its messages can quote its
 * configuration, passwords too, so they are cut short or left out.
 */
#ifndef CDC_RDKAFKA_H
#define CDC_RDKAFKA_H

#include <librdkafka/rdkafka.h>

extern bool cdc_is_topic_name(const char *name);

extern const char *cdc_rdkafka_set(rd_kafka_conf_t *conf, const char *name, const char *value);
extern void cdc_rdkafka_check(rd_kafka_conf_t *conf, const char *name, const char *problem);
extern void cdc_rdkafka_note_error(rd_kafka_resp_err_t *last, int code);

extern void cdc_wake_pipe_open(int ends[2]);
extern void cdc_wake_pipe_attach(const int ends[2], rd_kafka_t *client);
extern void cdc_wake_pipe_drain(const int ends[2]);
extern void cdc_wake_pipe_close(int ends[2]);

#endif
