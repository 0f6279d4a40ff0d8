/*
 * notes.c
 *	  Reading and writing cdc.notes.  A value is a format byte and what its kind needs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/interval.h"
#include "message/notes.h"

#define NOTE_FORMAT 1

/* The columns of cdc.notes, from zero. */
enum
{
	N_TARGET,
	N_SUBJECT,
	N_AGE,
	N_EXPIRES_AT,
	N_VALUE,
	N_NATTS
};

/* In seconds. */
int cdc_note_retention = 7 * SECS_PER_DAY;

StringInfoData
cdc_note_subject(CdcNoteKind kind)
{
	StringInfoData subject = cdc_small_buffer();

	cdc_put_byte(&subject, kind);
	return subject;
}

static void
add_note(Oid target, int64 retention, CdcBytes subject, CdcBytes value)
{
	static TimestampTz now;
	TimestampTz clock = GetCurrentTimestamp();
	int64 lifetime = Max(retention, cdc_note_retention * USECS_PER_SEC);
	StringInfoData stored = cdc_small_buffer();
	bool nulls[N_NATTS] = {0};
	Datum values[N_NATTS];

	/* A session's notes stay in order even if the clock goes back. */
	now = Max(now + 1, clock);
	cdc_put_byte(&stored, NOTE_FORMAT);
	cdc_put_raw(&stored, value);
	values[N_TARGET] = ObjectIdGetDatum(target);
	values[N_SUBJECT] = cdc_bytes_datum(subject);
	values[N_AGE] = Int64GetDatum(-now);
	values[N_EXPIRES_AT] =
		TimestampTzGetDatum(subject.data[0] >= CDC_NOTE_CLOCK ? DT_NOEND : now + lifetime);
	values[N_VALUE] = cdc_bytes_datum(cdc_buffer_bytes(&stored));
	cdc_table_insert("notes", values, nulls);
}

void
cdc_notes_add(Oid target, CdcBytes subject, CdcBytes value)
{
	add_note(target, 0, subject, value);
}

/* For a kind that expires.  A target with a long retention expects messages to be that late. */
void
cdc_notes_add_for(const CdcRegistration *reg, CdcBytes subject, CdcBytes value)
{
	add_note(reg->relid, cdc_interval_length(&reg->options.retention), subject, value);
}

static void
scan_target(CdcScan *scan, Oid target)
{
	cdc_scan_open(scan, "notes", "notes_subject", GetLatestSnapshot());
	cdc_scan_equal(scan, N_TARGET + 1, F_OIDEQ, ObjectIdGetDatum(target));
}

/* Newest first. */
void
cdc_notes_scan(CdcScan *scan, Oid target, CdcBytes subject)
{
	scan_target(scan, target);
	cdc_scan_equal(scan, N_SUBJECT + 1, F_BYTEAEQ, cdc_bytes_datum(subject));
}

void
cdc_notes_scan_range(CdcScan *scan, Oid target, CdcBytes from, CdcBytes below)
{
	scan_target(scan, target);
	cdc_scan_where(scan, N_SUBJECT + 1, BTGreaterEqualStrategyNumber, F_BYTEAGE,
				   cdc_bytes_datum(from));
	cdc_scan_where(scan, N_SUBJECT + 1, BTLessStrategyNumber, F_BYTEALT, cdc_bytes_datum(below));
}

void
cdc_notes_scan_kind(CdcScan *scan, Oid target, CdcNoteKind kind)
{
	char bounds[2] = {(char) kind, (char) (kind + 1)};

	cdc_notes_scan_range(scan, target, cdc_bytes(bounds, 1), cdc_bytes(bounds + 1, 1));
}

bool
cdc_has_notes(Oid target, CdcNoteKind kind)
{
	CdcScan scan;

	cdc_notes_scan_kind(&scan, target, kind);
	return cdc_scan_finds_any(&scan);
}

/* The value is a copy. */
bool
cdc_notes_next(CdcScan *scan, CdcBytes *value)
{
	if (!cdc_scan_next(scan))
		return false;
	*value = cdc_scan_bytes(scan, N_VALUE + 1);
	cdc_check_format(value, NOTE_FORMAT);
	return true;
}

static void
take_all(CdcScan *scan)
{
	while (cdc_scan_next(scan))
		(void) cdc_scan_take(scan, false);
	cdc_scan_close(scan);
}

void
cdc_notes_expire(void)
{
	CdcScan scan;

	cdc_scan_open(&scan, "notes", "notes_expires_at", GetLatestSnapshot());
	cdc_scan_where(&scan, N_EXPIRES_AT + 1, BTLessStrategyNumber, F_TIMESTAMPTZ_LT,
				   TimestampTzGetDatum(GetCurrentTimestamp()));
	take_all(&scan);
}

void
cdc_notes_clear(Oid target)
{
	CdcScan scan;

	scan_target(&scan, target);
	take_all(&scan);
}

/* For a target that keeps its rows, which are still those of their sources. */
void
cdc_notes_clear_positions(Oid target)
{
	CdcScan scan;

	scan_target(&scan, target);
	while (cdc_scan_next(&scan))
	{
		if (cdc_scan_bytes(&scan, N_SUBJECT + 1).data[0] != CDC_NOTE_SOURCE)
			(void) cdc_scan_take(&scan, false);
	}
	cdc_scan_close(&scan);
}
