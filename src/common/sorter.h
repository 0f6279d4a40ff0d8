/*
 * sorter.h
 *	  Sorts records by a byte-string key, within work_mem.
 *
 * No key may be a proper prefix of another.  A sorter belongs to the memory
 * context and resource owner it was created under, so it may be fed from a
 * subtransaction.  What cdc_sorter_next returns lasts until the next call.
 */
#ifndef CDC_SORTER_H
#define CDC_SORTER_H

#include "common/bytes.h"

typedef struct CdcSorter CdcSorter;

extern CdcSorter *cdc_sorter_create(void);
extern void cdc_sorter_put(CdcSorter *sorter, CdcBytes key, CdcBytes record);
extern bool cdc_sorter_next(CdcSorter *sorter, CdcBytes *key, CdcBytes *record);
extern int64 cdc_sorter_count(const CdcSorter *sorter);
extern void cdc_sorter_free(CdcSorter *sorter);

#endif
