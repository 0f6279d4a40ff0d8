/*
 * distribution.h
 *	  What Citus has made of a table.
 *
 * The heap of such a table is empty or out of date, so only SQL may read or write
 * it.  Nothing here links with Citus: we use its catalog and its SQL.
 */
#ifndef CDC_DISTRIBUTION_H
#define CDC_DISTRIBUTION_H

#include "utils/rel.h"

#include "common/scope.h"

typedef enum CdcDistributionKind
{
	CDC_NOT_DISTRIBUTED,
	CDC_BY_HASH,
	CDC_REFERENCE,
	CDC_SINGLE_SHARD,
	CDC_MANAGED_LOCAL, /* its one shard is on the coordinator */
	CDC_LEGACY		   /* by range, by append, or with replicated shards */
} CdcDistributionKind;

typedef struct CdcDistribution
{
	CdcDistributionKind kind;
	AttrNumber column; /* by hash only */
	int32 colocation;
} CdcDistribution;

extern bool cdc_has_citus(void);
extern CdcDistribution cdc_distribution(Oid relid);
extern void cdc_check_distribution(Relation rel);
extern void cdc_scope_for_citus(CdcScope *scope);

static inline bool
cdc_is_citus_table(Relation rel)
{
	return cdc_distribution(RelationGetRelid(rel)).kind != CDC_NOT_DISTRIBUTED;
}

#endif
