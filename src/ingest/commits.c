/*
 * commits.c
 *	  Joining wal2json's rows with the begin or commit of their transaction.
 *
 * Notes are kept by sender, so that nobody can misplace another's rows.  Two of a
 * sender's sources may use one transaction id, or no id may be sent at all; then
 * the newest note that fits wins, and one from the same origin before others.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ingest/commits.h"
#include "ingest/notes.h"

#define MAX_CANDIDATES 100

/* A name outlives a dump, and an OID does not. */
static CdcBytes
subject_of(Oid sender, int64 transaction)
{
	StringInfoData subject = cdc_note_subject(CDC_NOTE_COMMIT);

	cdc_put_bytes(&subject, cdc_string_bytes(GetUserNameFromId(sender, true)));
	cdc_put_uint64(&subject, transaction);
	return cdc_buffer_bytes(&subject);
}

static bool
is_last(const CdcLastCommit *last, const CdcParcel *parcel, int64 transaction)
{
	return last->lsn != 0 && last->transaction == transaction && last->sender == parcel->sender &&
		   last->origin == cdc_hash(parcel->origin, 0);
}

/* Returns the subject of the note, if it made one. */
CdcBytes
cdc_note_commit(CdcLastCommit *last, const CdcParcel *parcel, const CdcPosition *commit)
{
	StringInfoData value = cdc_small_buffer();
	CdcBytes subject;

	if (is_last(last, parcel, commit->transaction) && last->lsn == commit->parts[0].small)
		return CDC_NO_BYTES;
	*last = (CdcLastCommit){parcel->sender, cdc_hash(parcel->origin, 0), commit->transaction,
							commit->parts[0].small};
	subject = subject_of(parcel->sender, commit->transaction);
	cdc_put_varint(&value, last->lsn);
	cdc_put_uint64(&value, last->origin);
	cdc_notes_add(InvalidOid, subject, cdc_buffer_bytes(&value));
	return subject;
}

/* 0 if there is none. */
static int64
look_up(CdcBytes subject, uint64 origin, int64 row)
{
	int64 found = 0;
	CdcBytes value;
	CdcScan scan;

	cdc_notes_scan(&scan, InvalidOid, subject);
	for (int i = 0; i < MAX_CANDIDATES && cdc_notes_next(&scan, &value); i++)
	{
		int64 lsn = (int64) cdc_get_varint(&value);
		bool same_origin = cdc_get_uint64(&value) == origin;

		if (lsn >= row && (found == 0 || same_origin))
			found = lsn;
		if (lsn >= row && same_origin)
			break;
	}
	cdc_scan_close(&scan);
	return found;
}

/* Completes a position of kind CDC_POSITION_IN_TRANSACTION. */
bool
cdc_find_commit(const CdcLastCommit *last, const CdcParcel *parcel, CdcPosition *position,
				CdcObstacle *obstacle)
{
	int64 row = position->parts[1].small;
	int64 *commit = &position->parts[0].small;
	CdcBytes subject;

	if (parcel->commit != 0)
		*commit = parcel->commit;
	else if (is_last(last, parcel, position->transaction) && last->lsn >= row)
		*commit = last->lsn;
	if (*commit != 0)
		return true;

	subject = subject_of(parcel->sender, position->transaction);
	*commit = look_up(subject, cdc_hash(parcel->origin, 0), row);
	if (*commit != 0)
		return true;
	*obstacle = (CdcObstacle){
		CDC_REASON_MISSING_COMMIT,
		"Only the B or C message of its transaction can place this row, and it is staged when one "
		"comes. Turn on wal2json's include-transaction, or set option \"order\" to \"seq\".",
		subject};
	return false;
}
