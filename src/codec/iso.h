/*
 * iso.h
 *	  Dates and times in the one form that nearly all JSON uses.
 */
#ifndef CDC_ISO_H
#define CDC_ISO_H

#include "codec/value.h"

extern bool cdc_read_iso_time(CdcBytes text, CdcTag tag, int64 *time);

#endif
