/*
 * target_desc.h
 *	  What ingest needs to know of a target.
 *
 * It comes from the catalog caches with no lock on the table, so that a producer
 * does not wait for an apply that alters it.  None of the table's code is run.
 */
#ifndef CDC_TARGET_DESC_H
#define CDC_TARGET_DESC_H

#include "catalog/registry.h"
#include "formats/values.h"
#include "message/notes.h"

/* A name that messages use, and the column that it stands for. */
typedef struct CdcFieldDesc
{
	CdcBytes name;
	AttrNumber attnum; /* 0 if there is none, unless it is the time */
	int key_part;	   /* or -1 */
	bool not_null;
	bool is_excluded;
	bool is_time; /* history_time names it */
	CdcWanted wanted;
	CdcType type;
} CdcFieldDesc;

/* Whether a target has any notes of a kind. */
typedef enum CdcPresence
{
	CDC_NOT_LOOKED,
	CDC_ABSENT,
	CDC_PRESENT
} CdcPresence;

/* A target has one of these for each feed and epoch, since positions compare only within them. */
typedef struct CdcTargetDesc
{
	MemoryContext context;
	const CdcRegistration *reg;
	CdcBytes feed;		/* its name; empty without feed_column */
	int64 epoch;		/* when it began, in milliseconds since 1970; 0 for the first */
	int64 epoch_end;	/* 0 for the last */
	bool judges_values; /* it has checks or partitions */
	bool is_listed;		/* among the statement's destinations */
	List *fields;
	int next_field; /* the likeliest to be asked for */

	bool has_nullable;
	List *nullable;

	/* What the statement has read of the target's notes, or has yet to write. */
	bool has_landmarks; /* snapshots.c */
	List *landmarks;
	CdcPresence arrivals; /* swaps.c */
	CdcPresence exits;
	int64 last_delete;				 /* rekey.c */
	struct CdcInsertBuffer *inserts; /* inserts.c */
	List *sources;					 /* sources.c */
	struct CdcSourceTable *last_source;
	List *clocks; /* restart.c */

	/* Only in the target's first. */
	List *others;
	bool has_epochs; /* epochs.c */
	List *epochs;
	List *partitions; /* tombstones.c */
} CdcTargetDesc;

extern CdcTargetDesc *cdc_desc_create(const CdcRegistration *reg);
extern CdcTargetDesc *cdc_desc_for(CdcTargetDesc *first, CdcBytes feed, int64 epoch);
extern StringInfoData cdc_desc_subject(const CdcTargetDesc *desc, CdcNoteKind kind);
extern CdcFieldDesc *cdc_desc_field(CdcTargetDesc *desc, CdcBytes name);
extern List *cdc_desc_nullable(CdcTargetDesc *desc);

#endif
