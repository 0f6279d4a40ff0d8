/*
 * wire.h
 *	  A command's parts as they are sent, and a response as it is kept.
 */
#ifndef CDC_OUTBOX_WIRE_H
#define CDC_OUTBOX_WIRE_H

#include "utils/uuid.h"

#include "common/bytes.h"

/* Common servers refuse a header line of more than 8 kB. */
#define CDC_MAX_HEADER_BYTES 8000

extern char *cdc_wire_uuid(const pg_uuid_t *uuid);
extern char *cdc_wire_text(Datum value);
extern char *cdc_wire_json(Datum json);
extern char *cdc_wire_key_header(Datum key);
extern char *cdc_wire_context_header(Datum context);
extern char *cdc_wire_read_text(CdcBytes bytes);
extern Datum cdc_wire_read_result(CdcBytes body);

#endif
