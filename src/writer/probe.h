/*
 * probe.h
 *	  Finds rows by key in one table, through the key's index.
 */
#ifndef CDC_PROBE_H
#define CDC_PROBE_H

#include "catalog/key.h"
#include "writer/rows.h"

typedef struct CdcProbe CdcProbe;

extern CdcProbe *cdc_probe_open(const CdcTarget *target, Relation rel);
extern bool cdc_probe_find(CdcProbe *probe, const CdcRow *key, TupleTableSlot *slot);
extern bool cdc_probe_matches(CdcProbe *probe, TupleTableSlot *slot);
extern void cdc_probe_forget(CdcProbe *probe);
extern void cdc_probe_close(CdcProbe *probe);

#endif
