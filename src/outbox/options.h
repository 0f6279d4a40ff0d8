/*
 * options.h
 *	  A handler's options, and the secrets among them.
 *
 * No message here or in a transport quotes a value that may be a secret.
 */
#ifndef CDC_OUTBOX_OPTIONS_H
#define CDC_OUTBOX_OPTIONS_H

#include "outbox/handler.h"

/* Stands for a secret in views and dumps. */
#define CDC_HIDDEN "(secret)"

/* Requests that one process has open, for all its HTTP handlers together. */
#define CDC_MAX_IN_FLIGHT 256

/* A header, or a property of librdkafka. */
typedef struct CdcProperty
{
	char *name;
	char *value;
} CdcProperty;

extern Jsonb *cdc_handler_check_options(const CdcHandler *handler, Jsonb *options,
										bool *has_secrets);

extern char *cdc_option_text(Jsonb *options, const char *name);
extern bool cdc_option_flag(Jsonb *options, const char *name, bool otherwise);
extern int cdc_option_number(Jsonb *options, const char *name, int otherwise);
extern List *cdc_option_properties(Jsonb *options, const char *name);
extern int cdc_option_timeout_ms(const CdcHandler *handler);

#endif
