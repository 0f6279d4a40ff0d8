/*
 * equal.h
 *	  When a source's value and the target's are the same.
 *
 * Values are compared, not their types or spellings: 1 is 1.00, and JSON is its
 * content.  Text is compared byte by byte, and nothing is rounded to fit.
 * Callers pin formats.
 */
#ifndef CDC_EQUAL_H
#define CDC_EQUAL_H

#include "utils/jsonb.h"

#include "reconcile/pairing.h"

extern bool cdc_same_value(const CdcPairing *pairing, int place, CdcBytes source, CdcBytes target);
extern bool cdc_same_rows(const CdcPairing *pairing, CdcBytes source, CdcBytes target);
extern Jsonb *cdc_try_json(CdcBytes text);

#endif
