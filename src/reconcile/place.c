/*
 * place.c
 *	  Finding a repair's stamp, and noticing that its key has changed since.
 */
#include "postgres.h"

#include "catalog/feed.h"
#include "reconcile/place.h"
#include "reconcile/read.h"
#include "state/states.h"
#include "store/forgotten.h"

struct CdcPlacer
{
	CdcApplier *applier;
	const CdcPairing *pairing;
	const CdcRegistration *earlier; /* NULL if the table was no target then */
	CdcMap *state_then;				/* likewise */
	CdcStates *state_now;

	/* The rows as they are now, soft-deleted ones too. */
	CdcSide side;
	CdcCursor *rows;
	int version_place; /* -1 if none, as is the next */
	int flag_place;
};

static int
add_field(CdcPlacer *placer, int number)
{
	return number >= 0 ? cdc_side_add(&placer->side, &placer->applier->target->columns[number]) :
						 -1;
}

/* The target's rows at the findings' keys, once the target is locked. */
CdcCursor *
cdc_read_locked(CdcApplier *applier, const CdcPairing *pairing, const CdcSide *side,
				CdcSpool *findings)
{
	CdcCursor *rows;
	CdcScope scope;

	/* The caller may read every row too. */
	cdc_scope_begin(&scope);
	if (applier->links->remote)
		cdc_target_become_owner(applier->target, &scope);
	rows = cdc_read_target(pairing, side, findings, NULL);
	cdc_scope_end(&scope);
	return rows;
}

CdcPlacer *
cdc_placer_open(CdcApplier *applier, const CdcPairing *pairing, CdcSpool *findings, Snapshot before)
{
	CdcPlacer *placer = palloc0(sizeof(CdcPlacer));

	*placer = (CdcPlacer){applier, pairing, cdc_registration_read(applier->reg->relid, before)};
	if (placer->earlier != NULL)
		placer->state_then = cdc_map_open(CDC_STATE, placer->earlier->id, before);
	placer->state_now = cdc_states_open(applier->target);

	placer->side = pairing->sides[CDC_TARGET];
	placer->side.present = NULL;
	placer->version_place = add_field(placer, applier->target->version_column);
	placer->flag_place = add_field(placer, applier->target->flag_column);
	placer->rows = cdc_read_locked(applier, pairing, &placer->side, findings);
	return placer;
}

static CdcBytes
read_state(CdcMap *map, CdcBytes key)
{
	if (map == NULL)
		return CDC_NO_BYTES;
	cdc_map_flush_if_full(map, key);
	return cdc_map_seek(map, key)->value;
}

static CdcBytes
field_of(CdcBytes row, int place)
{
	for (int i = 0; i < place; i++)
		(void) cdc_get_bytes(&row);
	return cdc_get_bytes(&row);
}

/* An ordinary writer leaves no trace in the state. */
static bool
row_has_changed(const CdcPlacer *placer, CdcBytes compared, CdcBytes row)
{
	bool present = row.len > 0;

	if (present && placer->flag_place >= 0)
		present = cdc_value_integer(field_of(row, placer->flag_place)) == 0;
	return compared.len > 0 ? !present || !cdc_bytes_start_with(row, compared) : present;
}

/* Nor does a snapshot, a truncate of a key without a row, or pruning of its tombstone. */
static bool
marks_have_moved(const CdcPlacer *placer, CdcBytes key, CdcBytes stored)
{
	const CdcWatermarks *now = &placer->applier->reg->watermarks;
	const CdcWatermarks *then = placer->earlier ?
									&placer->earlier->watermarks :
									&(CdcWatermarks){0};
	CdcBytes feed = cdc_feed_of_key(placer->applier->reg, key);

	return cdc_stamp_below(cdc_highest_floor(then, feed), cdc_highest_floor(now, feed)) ||
		   cdc_stamp_below(cdc_newest_snapshot(then, feed), cdc_newest_snapshot(now, feed)) ||
		   (stored.len == 0 && !cdc_bytes_equal(cdc_feed_marks(then, feed)->horizon,
												cdc_feed_marks(now, feed)->horizon));
}

/* The newest truncate or snapshot.  A key's row may lie in any partition, so all count. */
static const CdcStamp *
floor_of(const CdcRegistration *reg, CdcBytes key)
{
	CdcBytes feed = cdc_feed_of_key(reg, key);

	return cdc_stamp_max(cdc_highest_floor(&reg->watermarks, feed),
						 cdc_newest_snapshot(&reg->watermarks, feed));
}

static CdcBytes
stamp_after(CdcStamp stamp)
{
	StringInfoData buf = cdc_small_buffer();

	stamp = cdc_stamp_for_repair(stamp);
	cdc_put_stamp(&buf, &stamp);
	return cdc_buffer_bytes(&buf);
}

/* For a key that has a state. */
CdcBytes
cdc_stamp_after_state(const CdcApplier *applier, CdcBytes key, CdcBytes stored)
{
	CdcRules rules = {applier->target->ncolumns, applier->target->keys[0],
					  applier->target->flag_column >= 0, .floor = floor_of(applier->reg, key)};
	CdcKeyState state;

	cdc_state_load(&state, &rules, stored);
	return stamp_after(*cdc_stamp_max(cdc_state_newest(&state), state.cleared));
}

static CdcBytes
version_of_row(CdcPlacer *placer, CdcBytes row)
{
	CdcType *type;
	Datum datum;
	bool isnull;

	if (row.len == 0 || placer->version_place < 0)
		return CDC_NO_BYTES;
	type = &placer->side.types[placer->version_place];
	datum = cdc_value_datum(type, field_of(row, placer->version_place), &isnull);
	return cdc_version_of_column(placer->applier->reg, type, datum, isnull);
}

/*
 * For a key that no event has reached.  Its row will be adopted, with a counter
 * of 1 if it is flagged, and history begins no lower than what has been pruned.
 * Having no id, the stamp is below every event of the same version.
 */
static CdcBytes
stamp_after_adoption(CdcPlacer *placer, CdcBytes key, CdcBytes row)
{
	const CdcRegistration *reg = placer->applier->reg;
	const CdcMarks *marks = cdc_key_marks(reg, key);
	const CdcStamp *floor = floor_of(reg, key);
	CdcBytes versions[] = {version_of_row(placer, row), marks->horizon,
						   floor ? floor->version : CDC_NO_BYTES,
						   OidIsValid(reg->options.history) ? marks->pruned : CDC_NO_BYTES};
	CdcStamp stamp = {.rank = CDC_OP_INSERT, .counter = 1};

	for (int i = 0; i < (int) lengthof(versions); i++)
	{
		if (cdc_bytes_compare(stamp.version, versions[i]) < 0)
			stamp.version = versions[i];
	}

	/* A truncate without a version has the rank of what it followed. */
	return stamp_after(*cdc_stamp_max(&stamp, floor));
}

/* Only a newer event may bring back what cdc.forget has erased. */
bool
cdc_state_is_erased(const CdcTarget *target, CdcBytes stored)
{
	CdcRules rules = {target->ncolumns, target->keys[0], target->flag_column >= 0};
	CdcKeyState state;

	if (stored.len == 0 || !cdc_has_forgotten(target->reg))
		return false;
	cdc_state_load(&state, &rules, stored);
	return cdc_state_newest(&state)->rank == CDC_RANK_FORGOTTEN &&
		   cdc_state_newest(&state)->counter == 0;
}

/* Empty if the key has changed since before the source was read, or has been forgotten. */
CdcBytes
cdc_placer_stamp(CdcPlacer *placer, const CdcFinding *finding)
{
	CdcBytes stored = cdc_states_read(placer->state_now, finding->key);
	CdcBytes row =
		cdc_cursor_seek(placer->rows, finding->key) ? placer->rows->record : CDC_NO_BYTES;

	if ((cdc_states_have_snapshots(placer->pairing->target) &&
		 !cdc_bytes_equal(stored, read_state(placer->state_then, finding->key))) ||
		marks_have_moved(placer, finding->key, stored) ||
		cdc_state_is_erased(placer->applier->target, stored) ||
		row_has_changed(placer, finding->rows[CDC_TARGET], row))
		return CDC_NO_BYTES;
	return stored.len > 0 ? cdc_stamp_after_state(placer->applier, finding->key, stored) :
							stamp_after_adoption(placer, finding->key, row);
}

void
cdc_placer_close(CdcPlacer *placer)
{
	if (placer->state_then != NULL)
		cdc_map_close(placer->state_then);
	cdc_states_close(placer->state_now);
	cdc_cursor_free(placer->rows);
}
