/*
 * ordered.h
 *	  Values as bytes that compare, by memcmp, as the values do.
 *
 * Equal values give equal bytes, and no encoding is a prefix of another, so a
 * series of them compares part by part.  Keys and versions are made of these.
 */
#ifndef CDC_ORDERED_H
#define CDC_ORDERED_H

#include "codec/value.h"

/* Values are comparable only within a kind.  These letters are stored. */
typedef enum CdcKind
{
	CDC_KIND_NUMBER = 'n',
	CDC_KIND_TIME = 't',
	CDC_KIND_LSN = 'l',
	CDC_KIND_UUID = 'u',
	CDC_KIND_BOOL = 'b',
	CDC_KIND_BYTES = 'y',
	CDC_KIND_TEXT = 's'
} CdcKind;

extern CdcKind cdc_tag_kind(CdcTag tag);
extern void cdc_put_ordered(StringInfo buf, CdcBytes value);
extern void cdc_get_ordered(CdcBytes *in, CdcTag tag, StringInfo value);
extern void cdc_skip_ordered(CdcBytes *in, CdcKind kind);

#endif
