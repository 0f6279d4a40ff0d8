/*
 * position.h
 *	  Places in a source's log, as three numbers of any size.
 */
#ifndef CDC_POSITION_H
#define CDC_POSITION_H

#include "formats/tree.h"

#define CDC_POSITION_PARTS 3
#define CDC_NO_TRANSACTION (-1)

typedef enum CdcPositionKind
{
	CDC_POSITION_NONE,
	CDC_POSITION_START, /* none, but the row is of a load that precedes the log */
	CDC_POSITION_KNOWN,

	/* PostgreSQL's: a commit position or 0, then the row's LSN.  Other messages have a say. */
	CDC_POSITION_IN_TRANSACTION, /* whose begin or commit has the commit position */
	CDC_POSITION_SNAPSHOT,
	CDC_POSITION_AFTER_COMMIT, /* the one before its own; 0 in the connector's first transaction */
	CDC_POSITION_ROW_ONLY
} CdcPositionKind;

typedef struct CdcPart
{
	int64 small;
	const char *digits; /* instead, if it is too large */
} CdcPart;

typedef struct CdcPosition
{
	CdcPositionKind kind;
	CdcPart parts[CDC_POSITION_PARTS];
	bool commit_varies; /* the first part may differ when the change comes again */
	bool coarse;		/* changes of one row may share it, and the third part is free */
	int64 transaction;
	int64 pair; /* shared by the two halves of a key change; 0 if unknown */
	int64 time; /* of the commit or snapshot; 0 if unknown */
} CdcPosition;

extern CdcPart cdc_part_of_decimal(CdcBytes text);
extern CdcPart cdc_part_of_hex(CdcBytes text);
extern int64 cdc_read_lsn(CdcBytes text);
extern int64 cdc_read_count(const CdcNode *node);
extern int64 cdc_read_transaction(const CdcNode *node);
extern CdcPosition cdc_binlog_position(CdcBytes file, CdcBytes offset, int64 row);

static inline CdcPosition
cdc_position(CdcPositionKind kind, int64 first, int64 second, int64 third)
{
	return (CdcPosition){kind, {{first}, {second}, {third}}, .transaction = CDC_NO_TRANSACTION};
}

#endif
