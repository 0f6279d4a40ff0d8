/*
 * handler.h
 *	  Handlers: where commands go, and how often they are tried.
 *
 * Like catalog rows, they are read as last committed at any isolation level.
 */
#ifndef CDC_OUTBOX_HANDLER_H
#define CDC_OUTBOX_HANDLER_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/array.h"
#include "utils/jsonb.h"

typedef enum CdcHandlerKind
{
	CDC_HANDLER_SQL,
	CDC_HANDLER_EXTERNAL,
	CDC_HANDLER_HTTP,
	CDC_HANDLER_KAFKA
} CdcHandlerKind;

#define CDC_HANDLER_KINDS (CDC_HANDLER_KAFKA + 1)

/* Where and how to deliver. */
typedef struct CdcHandlerSettings
{
	char *destination;
	Jsonb *options;
} CdcHandlerSettings;

typedef struct CdcHandler
{
	int32 id;
	char *name;
	CdcHandlerKind kind;
	int max_attempts;
	Interval lease;
	Interval backoff;
	TimestampTz set_at;
	bool has_secrets;
	CdcHandlerSettings shown; /* without secrets */
	ArrayType *topics;
	char *on_result;
	char *search_path;
} CdcHandler;

extern const char *const cdc_kind_names[CDC_HANDLER_KINDS];

extern void cdc_handler_lock(const char *name, LOCKMODE mode);
extern CdcHandler *cdc_handler_find(const char *name);
extern CdcHandler *cdc_handler_get(const char *name);
extern CdcHandler *cdc_handler_by_id(int32 id);
extern List *cdc_handlers(void);
extern bool cdc_handler_subscribes(const CdcHandler *handler, const char *topic);
extern bool cdc_handler_settings(const CdcHandler *handler, CdcHandlerSettings *settings);
extern void cdc_handler_save(CdcHandler *handler, const CdcHandlerSettings *secret);
extern void cdc_handler_remove(const CdcHandler *handler);

static inline bool
cdc_kind_is_network(CdcHandlerKind kind)
{
	return kind == CDC_HANDLER_HTTP || kind == CDC_HANDLER_KAFKA;
}

#endif
