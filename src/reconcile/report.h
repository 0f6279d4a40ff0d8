/*
 * report.h
 *	  Findings as the rows that cdc.reconcile returns.  Callers pin formats.
 */
#ifndef CDC_RECONCILE_REPORT_H
#define CDC_RECONCILE_REPORT_H

#include "codec/json.h"
#include "reconcile/finding.h"

/* The columns of cdc.reconcile, from zero. */
enum
{
	CDC_FINDING_KEY,
	CDC_FINDING_KIND,
	CDC_FINDING_CHANGED_COLUMNS,
	CDC_FINDING_SOURCE_ROW,
	CDC_FINDING_TARGET_ROW,
	CDC_FINDING_PENDING,
	CDC_FINDING_REPAIRED,
	CDC_FINDING_NATTS
};

typedef struct CdcReporter CdcReporter;

extern const char *const cdc_difference_names[3];

extern CdcReporter *cdc_reporter_create(const CdcPairing *pairing);
extern void cdc_report_finding(CdcReporter *reporter, const CdcFinding *finding, Datum *values,
							   bool *nulls);
extern Jsonb *cdc_key_json(const CdcPairing *pairing, CdcBytes row);

#endif
