/*
 * cdc_apply.c
 *	  Module entry point and settings.  docs/architecture.md maps the rest.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "engine/intake/drift.h"
#include "ingest/ingest.h"
#include "kafka/subscribe.h"
#include "map/compaction.h"
#include "message/notes.h"
#include "outbox/service.h"
#include "pgsource/subscribe.h"
#include "reconcile/schedule.h"
#include "subscription/service.h"
#include "worker/init.h"
#include "writer/writer.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static const struct config_enum_entry writer_choices[] = {
	{"auto", CDC_WRITER_AUTO, false},
	{"sql", CDC_WRITER_SQL, false},
	{NULL, 0, false},
};

void
_PG_init(void)
{
	DefineCustomEnumVariable("cdc_apply.writer",
							 "Chooses how rows are written to targets.",
							 "\"auto\" writes directly wherever that behaves like SQL.",
							 &cdc_writer_choice, CDC_WRITER_AUTO, writer_choices,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("cdc_apply.max_added_columns",
							"Sets how many columns events may add to one target.",
							"Applies to targets with unknown_columns => 'add'.",
							&cdc_max_added_columns, 100, 0, MaxHeapAttributeNumber,
							PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("cdc_apply.compaction_step",
							"Sets how much stored state a merge of runs copies at least in one call.",
							"Meant for tests.",
							&cdc_compaction_step, cdc_compaction_step, 1, INT_MAX,
							PGC_SUSET, GUC_UNIT_BYTE | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomIntVariable("cdc_apply.note_retention",
							"Sets how long a connector message is remembered for the sake of later ones.",
							"A target with a longer retention remembers its messages for that long.",
							&cdc_note_retention, cdc_note_retention, 1, INT_MAX,
							PGC_SUSET, GUC_UNIT_S, NULL, NULL, NULL);
	cdc_ingest_init();
	cdc_worker_init();
	cdc_outbox_init();
	cdc_reconcile_init();
	cdc_subscription_init();
	cdc_pgsource_init();
	cdc_kafka_init();
	MarkGUCPrefixReserved("cdc_apply");
}
