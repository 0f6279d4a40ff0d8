/*
 * change.h
 *	  From a folded state to a change of one row.
 */
#ifndef CDC_CHANGE_H
#define CDC_CHANGE_H

#include "engine/session.h"
#include "writer/writer.h"

extern CdcRow *cdc_change_row(CdcTarget *target, const CdcKeyState *state, const CdcRow *key,
							  const CdcRow *old, Bitmapset **set, bool *differs);
extern bool cdc_change_must_evict(CdcTarget *target, const CdcKeyState *state);
extern CdcBytes cdc_change_value(CdcTarget *target, const CdcRow *row, int number);
extern CdcBytes cdc_change_encode(CdcTarget *target, const CdcRow *row, const Bitmapset *columns);

#endif
