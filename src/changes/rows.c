/*
 * rows.c
 *	  Reading the keys of a target's rows, as its owner.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/key.h"
#include "catalog/tables.h"
#include "changes/rows.h"
#include "common/sorter.h"
#include "state/states.h"
#include "writer/rows.h"

typedef struct RowScan
{
	CdcTarget *target;
	CdcChangeVisitor visitor;
	void *arg;

	/* Instead of the visitor, to compare two scans. */
	CdcSorter *sorter;
	bool is_later;
} RowScan;

/* The slot has the key, whether the row is flagged, and for a sorter where the row is. */
static void
take_row(TupleTableSlot *slot, void *arg)
{
	RowScan *scan = arg;
	int nkeys = scan->target->nkeys;
	StringInfoData key = cdc_small_buffer();
	StringInfoData row = cdc_small_buffer();
	StringInfoData record;
	bool flagged = DatumGetBool(slot->tts_values[nkeys]);

	cdc_put_key_of_slot(&key, scan->target->reg, slot, &row);
	if (scan->sorter == NULL)
	{
		scan->visitor(&(CdcKeyChange){cdc_buffer_bytes(&key), cdc_buffer_bytes(&row), flagged},
					  scan->arg);
		return;
	}
	record = cdc_small_buffer();
	cdc_put_byte(&record, scan->is_later);
	cdc_put_byte(&record, flagged);
	cdc_put_bytes(&record, cdc_datum_bytes(slot->tts_values[nkeys + 1]));
	cdc_put_raw(&record, cdc_buffer_bytes(&row));
	cdc_sorter_put(scan->sorter, cdc_buffer_bytes(&key), cdc_buffer_bytes(&record));
}

static void
scan_rows(RowScan *scan, Snapshot snapshot)
{
	CdcTarget *target = scan->target;
	const char *flag = target->reg->options.soft_delete;
	char *sql = psprintf("SELECT %s, %s%s FROM %s", cdc_key_select_list(target->reg),
						 flag ? psprintf("t.%s IS TRUE", quote_identifier(flag)) : "false",
						 scan->sorter ? ", pg_catalog.concat(t.tableoid, t.ctid)" : "",
						 cdc_rows_table(target->rel));
	CdcScope scope;

	cdc_target_begin_reading(target, &scope);
	if (snapshot != NULL && cdc_states_have_snapshots(target))
		cdc_sql_read_at(sql, snapshot, take_row, scan);
	else
		cdc_sql_run(sql, NULL, take_row, scan);
	cdc_scope_end(&scope);
}

/* Citus's shards show their latest rows whatever the snapshot. */
void
cdc_visit_rows(CdcTarget *target, Snapshot snapshot, CdcChangeVisitor visitor, void *arg)
{
	scan_rows(&(RowScan){target, visitor, arg}, snapshot);
}

/* The records are a key's from the two scans, either of which may be empty. */
static void
record_difference(CdcChangeWriter *writer, CdcBytes key, CdcBytes earlier, CdcBytes later)
{
	CdcBytes record = later.len > 0 ? later : earlier;
	bool deleted;

	if (cdc_bytes_equal(earlier, later))
		return;
	deleted = cdc_get_byte(&record) != 0 || later.len == 0;
	(void) cdc_get_bytes(&record);
	cdc_changes_add(writer, &(CdcKeyChange){key, record, deleted});
}

/*
 * A call that committed after the snapshot, and before the target had a reader, recorded
 * nothing.  The rows that it wrote are those that are not where the snapshot has them.
 */
void
cdc_record_changes_since(CdcTarget *target, Snapshot snapshot)
{
	CdcSorter *sorter = cdc_sorter_create();
	CdcChangeWriter writer = cdc_changes_begin(target->reg);
	StringInfoData earlier_key = cdc_small_buffer();
	StringInfoData earlier = cdc_small_buffer();
	CdcBytes key;
	CdcBytes record;

	scan_rows(&(RowScan){target, .sorter = sorter}, snapshot);
	scan_rows(&(RowScan){target, .sorter = sorter, .is_later = true}, NULL);
	while (cdc_sorter_next(sorter, &key, &record))
	{
		bool is_later = cdc_get_byte(&record) != 0;

		if (!cdc_bytes_equal(key, cdc_buffer_bytes(&earlier_key)))
		{
			record_difference(&writer, cdc_buffer_bytes(&earlier_key), cdc_buffer_bytes(&earlier),
							  CDC_NO_BYTES);
			earlier.len = 0;
		}
		if (is_later)
			record_difference(&writer, key, cdc_buffer_bytes(&earlier), record);
		earlier_key.len = earlier.len = 0;
		cdc_put_raw(&earlier_key, key);
		if (!is_later)
			cdc_put_raw(&earlier, record);
	}
	record_difference(&writer, cdc_buffer_bytes(&earlier_key), cdc_buffer_bytes(&earlier),
					  CDC_NO_BYTES);
	cdc_changes_end(&writer);
	cdc_sorter_free(sorter);
}
