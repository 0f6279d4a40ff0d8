/*
 * target.h
 *	  A registered table as it is now, described afresh for each call.
 *
 * The engine speaks of columns by their number in the registration, which
 * outlives renames, drops and dumps.  Only writers use attribute numbers.
 */
#ifndef CDC_TARGET_H
#define CDC_TARGET_H

#include "nodes/execnodes.h"
#include "utils/rel.h"

#include "catalog/distribution.h"
#include "catalog/match.h"
#include "common/scope.h"

typedef struct CdcColumn
{
	const char *name;
	int name_len;
	AttrNumber attnum; /* 0 if the table has no such column now */
	CdcType type;
	bool not_null;
	bool generated;
	bool fixed; /* an identity that SQL may not update */
	bool is_key;
	bool is_sum;
	bool is_flag; /* the soft_delete column */
	bool is_time; /* the field that history_time names, which the table need not have */

	/* Looked up on first use. */
	bool default_known;
	bool default_varies;
	ExprState *default_value;
} CdcColumn;

typedef struct CdcTarget
{
	MemoryContext context;
	CdcRegistration *reg;
	Relation rel;
	CdcDistribution distribution;
	int ncolumns;
	CdcColumn *columns;
	int *by_name; /* column numbers, sorted for cdc_target_find_column */
	int nkeys;
	int keys[INDEX_MAX_KEYS];
	Oid key_index;
	int flag_column; /* -1 if none, as are the next */
	int version_column;
	int time_column;
	ExprContext *default_context;
	List *plans; /* see writer/rows.h */
} CdcTarget;

extern void cdc_check_table_kind(Relation rel);
extern CdcTarget *cdc_target_open(CdcRegistration *reg);
extern CdcTarget *cdc_target_open_columns(CdcRegistration *reg);
extern bool cdc_target_fits(const CdcRegistration *reg);
extern void cdc_target_close(CdcTarget *target);
extern void cdc_target_reopen(CdcTarget *target);
extern void cdc_target_become_owner(const CdcTarget *target, CdcScope *scope);
extern void cdc_target_begin_reading(const CdcTarget *target, CdcScope *scope);
extern int cdc_target_find_column(const CdcTarget *target, CdcBytes field);
extern int cdc_column_number(const CdcTarget *target, AttrNumber attnum);
extern int cdc_option_column(CdcTarget *target, const char *name, const char *option);

extern bool cdc_column_has_default(CdcTarget *target, CdcColumn *column);
extern Datum cdc_column_default(CdcTarget *target, CdcColumn *column, bool *isnull);

static inline const char *
cdc_target_name(const CdcTarget *target)
{
	return RelationGetRelationName(target->rel);
}

static inline bool
cdc_is_distributed(const CdcTarget *target)
{
	return target->distribution.kind != CDC_NOT_DISTRIBUTED;
}

/* The part of the key that Citus hashes, or -1. */
static inline int
cdc_distribution_part(const CdcTarget *target)
{
	for (int i = 0; i < target->nkeys; i++)
	{
		if (target->columns[target->keys[i]].attnum == target->distribution.column)
			return i;
	}
	return -1;
}

/* Whether events may name it. */
static inline bool
cdc_column_is_known(const CdcColumn *column)
{
	return column->attnum != 0 || column->is_time;
}

/* Whether events set the column; the others are computed. */
static inline bool
cdc_column_is_settable(const CdcColumn *column)
{
	return column->is_key || (!column->generated && !column->is_flag);
}

#endif
