/*
 * spool.h
 *	  A sequence of records, written once and read any number of times, that
 *	  moves to a temporary file past work_mem.
 *
 * A spool belongs to the memory context and resource owner it was created
 * under.  What cdc_spool_next returns lasts until the next call.
 */
#ifndef CDC_SPOOL_H
#define CDC_SPOOL_H

#include "common/bytes.h"

typedef struct CdcSpool CdcSpool;

extern CdcSpool *cdc_spool_create(void);
extern void cdc_spool_put(CdcSpool *spool, CdcBytes record);
extern void cdc_spool_rewind(CdcSpool *spool);
extern bool cdc_spool_next(CdcSpool *spool, CdcBytes *record);
extern int64 cdc_spool_count(const CdcSpool *spool);
extern void cdc_spool_free(CdcSpool *spool);

#endif
