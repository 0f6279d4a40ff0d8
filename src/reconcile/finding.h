/*
 * finding.h
 *	  A key at which the two sides differ, and its form in spools.  Findings
 *	  always travel in key order.  None of this is stored.
 */
#ifndef CDC_FINDING_H
#define CDC_FINDING_H

#include "common/spool.h"
#include "reconcile/pairing.h"

typedef enum CdcDifference
{
	CDC_MISSING,
	CDC_EXTRA,
	CDC_DIFFERENT
} CdcDifference;

typedef struct CdcFinding
{
	CdcBytes key;
	CdcBytes rows[2]; /* by side; empty where there is none */
	bool pending;
	bool repaired;
	CdcBytes stamp; /* of its repair, if it is to have one */
} CdcFinding;

/* Called in memory that is reset after each finding. */
typedef void (*CdcFindingSink)(CdcFinding *finding, void *arg);

typedef bool (*CdcFindingTest)(const CdcFinding *finding);

extern void cdc_finding_spool(CdcFinding *finding, void *spool);
extern void cdc_findings_visit(CdcSpool *spool, CdcFindingSink sink, void *arg);

static inline CdcDifference
cdc_finding_kind(const CdcFinding *finding)
{
	if (finding->rows[CDC_TARGET].len == 0)
		return CDC_MISSING;
	return finding->rows[CDC_SOURCE].len == 0 ? CDC_EXTRA : CDC_DIFFERENT;
}

/* A row that begins with the key's values. */
static inline CdcBytes
cdc_finding_any_row(const CdcFinding *finding)
{
	return finding->rows[finding->rows[CDC_TARGET].len > 0 ? CDC_TARGET : CDC_SOURCE];
}

#endif
