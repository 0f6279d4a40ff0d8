/*
 * history.h
 *	  A target's history table: its rows as they stood from version to version.
 *
 * The table belongs to the target's owner and needs nothing of the extension,
 * so it outlives both.
 */
#ifndef CDC_HISTORY_H
#define CDC_HISTORY_H

#include "catalog/target.h"
#include "history/journal.h"

#define CDC_VALID_FROM "valid_from"
#define CDC_VALID_TO "valid_to"
#define CDC_VALID_FROM_TIME "valid_from_time"
#define CDC_VALID_TO_TIME "valid_to_time"

/* table.c */
extern Oid cdc_history_create(CdcTarget *target, const char *name);
extern Oid cdc_history_lookup(const CdcTarget *target, const char *name);
extern bool cdc_is_period_name(const char *name, bool with_times);
extern bool cdc_is_period_column(const CdcRegistration *reg, const char *name);
extern void cdc_history_stop(CdcRegistration *reg);

/* times.c */
extern void cdc_history_add_times(CdcTarget *target);

/* next_version.c */
extern CdcBytes cdc_next_version(const CdcShape *shape, CdcBytes version);

/* period.c */
extern CdcShape *cdc_period_shape(CdcShape *shape);
extern char *cdc_history_retype(const CdcRegistration *reg);
extern void cdc_history_check_version(CdcRegistration *reg, CdcBytes version);
extern char *cdc_history_version_text(CdcShape *shape, CdcBytes version);
extern Datum cdc_history_version(CdcShape *shape, CdcType *type, CdcBytes version);

/* follow.c */
extern void cdc_history_follow(CdcTarget *target);
extern void cdc_history_follow_command(CdcRegistration *reg, const List *computed);
extern void cdc_history_review(CdcRegistration *reg, const Bitmapset *attributes);
extern void cdc_history_rename_column(const CdcRegistration *reg, const char *old_name,
									  const char *new_name);

/* retype.c */
extern List *cdc_computed_columns(const CdcRegistration *reg, const Node *statement);
extern bool cdc_cast_loses_values(Oid relid, const char *name, const char *new_type);
extern char *cdc_name_aside(Oid relid, const char *name, const char *label);
extern void cdc_history_copy_aside(Oid history, const char *name);
extern bool cdc_history_take_values(const CdcTarget *target, const char *name, bool has_copy);

/* splice.c */
extern void cdc_history_splice(CdcTarget *target, List *entries, const List *truncates);

/* How a key was at a snapshot's version, as its journal entries have it. */
typedef struct CdcPastRow
{
	bool present;
	CdcBytes row; /* the snapshot's columns that entries have set, as an event would have them */
	CdcBytes key; /* the key's columns; empty if it has no entry */
} CdcPastRow;

/* implied.c */
extern CdcPastRow cdc_past_row(CdcTarget *target, CdcMap *journal, CdcBytes key,
							   const CdcSnapshotMark *snapshot, const List *truncates);
extern List *cdc_implied_entries(CdcTarget *target, CdcMap *journal, const List *entries,
								 const List *truncates);

/* compact.c */
extern void cdc_history_compact(CdcTarget *target);

#endif
