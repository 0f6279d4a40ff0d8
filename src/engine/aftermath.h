/*
 * aftermath.h
 *	  What a step leaves to be done: journal entries, events to hold again, and
 *	  word for those who wait.  Each is added to the step, in "results".
 */
#ifndef CDC_AFTERMATH_H
#define CDC_AFTERMATH_H

#include "engine/step.h"

extern void cdc_journal_event(CdcStep *step, MemoryContext results, const CdcEvent *event,
							  const CdcStamp *cleared);
extern void cdc_journal_move(CdcStep *step, MemoryContext results, const CdcEvent *event,
							 const CdcRow *old_row, const Bitmapset *carried,
							 const CdcStamp **stamps);
extern void cdc_journal_adoption(CdcStep *step, MemoryContext results, CdcBytes key,
								 const CdcRow *row, const CdcAdoption *adoption);
extern void cdc_hold_remnants(CdcStep *step, MemoryContext results, const CdcKeyState *state,
							  const CdcRow *row);
extern void cdc_signal_references(CdcStep *step, MemoryContext results, const CdcRow *row);
extern CdcBytes cdc_reference_signal(CdcTarget *target, const CdcRow *row,
									 const AttrNumber *attnums, int count);
extern int cdc_column_number(const CdcTarget *target, AttrNumber attnum);

#endif
