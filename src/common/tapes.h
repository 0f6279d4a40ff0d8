/*
 * tapes.h
 *	  Sorted series of strings in a temporary file, read back as one.
 *
 * Tapes belong to the memory context and resource owner they were created under.
 */
#ifndef CDC_TAPES_H
#define CDC_TAPES_H

typedef struct CdcTapes CdcTapes;

extern CdcTapes *cdc_tapes_create(void);
extern void cdc_tapes_put(CdcTapes *tapes, const bytea *string);
extern void cdc_tapes_end_series(CdcTapes *tapes);
extern const bytea *cdc_tapes_next(CdcTapes *tapes);
extern void cdc_tapes_free(CdcTapes *tapes);

#endif
