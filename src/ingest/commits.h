/*
 * commits.h
 *	  The commit positions of transactions whose rows come without them.
 */
#ifndef CDC_COMMITS_H
#define CDC_COMMITS_H

#include "ingest/parcel.h"

/* The transaction last seen in a statement. */
typedef struct CdcLastCommit
{
	Oid sender;
	uint64 origin; /* hashed */
	int64 transaction;
	int64 lsn; /* 0 if there is none */
} CdcLastCommit;

extern CdcBytes cdc_note_commit(CdcLastCommit *last, const CdcParcel *parcel,
								const CdcPosition *commit);
extern bool cdc_find_commit(const CdcLastCommit *last, const CdcParcel *parcel,
							CdcPosition *position, CdcObstacle *obstacle);

#endif
