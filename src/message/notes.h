/*
 * notes.h
 *	  What one message tells about others, kept from call to call.
 *
 * Notes are only ever inserted and deleted, so producers never wait for each
 * other here.  Each sees the notes that the others have committed.
 */
#ifndef CDC_NOTES_H
#define CDC_NOTES_H

#include "catalog/registry.h"
#include "catalog/tables.h"

/* The first byte of a subject.  These letters are stored. */
typedef enum CdcNoteKind
{
	CDC_NOTE_ARRIVAL = 'a',	  /* of a row at a key, in a transaction */
	CDC_NOTE_RECORDS = 'b',	  /* of a partition, with their positions */
	CDC_NOTE_COMMIT = 'c',	  /* of a sender's transaction; it has no target */
	CDC_NOTE_DELETE = 'd',	  /* at a position */
	CDC_NOTE_EXIT = 'e',	  /* of a row from a key, in a transaction */
	CDC_NOTE_TOMBSTONE = 'g', /* of a key, in a partition */
	CDC_NOTE_INSERTS = 'i',	  /* in a stretch of the log */

	/* Those from here on do not expire. */
	CDC_NOTE_CLOCK = 'k', /* positions of a database's log, with their times */
	CDC_NOTE_LANDMARK = 'l',
	CDC_NOTE_PARTITION = 'o', /* its latest record */
	CDC_NOTE_EPOCH = 'p',
	CDC_NOTE_SOURCE = 's',
	CDC_NOTE_TRUNCATE = 't',
	CDC_NOTE_ERASED = 'x' /* a held message that cdc.forget has removed */
} CdcNoteKind;

extern int cdc_note_retention;

extern StringInfoData cdc_note_subject(CdcNoteKind kind);
extern void cdc_notes_add(Oid target, CdcBytes subject, CdcBytes value);
extern void cdc_notes_add_for(const CdcRegistration *reg, CdcBytes subject, CdcBytes value);
extern void cdc_notes_scan(CdcScan *scan, Oid target, CdcBytes subject);
extern void cdc_notes_scan_range(CdcScan *scan, Oid target, CdcBytes from, CdcBytes below);
extern void cdc_notes_scan_kind(CdcScan *scan, Oid target, CdcNoteKind kind);
extern bool cdc_notes_next(CdcScan *scan, CdcBytes *value);
extern bool cdc_has_notes(Oid target, CdcNoteKind kind);
extern void cdc_notes_expire(void);
extern void cdc_notes_clear(Oid target);
extern void cdc_notes_clear_positions(Oid target);

#endif
