/*
 * binary.h
 *	  Bytes, and the numbers and bit strings that connectors pack into them.
 */
#ifndef CDC_BINARY_H
#define CDC_BINARY_H

#include "codec/value.h"

extern bool cdc_try_base64(CdcBytes text, CdcBytes *bytes);
extern CdcBytes cdc_base64_bytes(CdcBytes text);
extern CdcBytes cdc_hex_bytes(CdcBytes text);
extern CdcBytes cdc_hex_text(const char *prefix, CdcBytes bytes);
extern char *cdc_integer_digits(CdcBytes big_endian);
extern Numeric cdc_scaled_numeric(CdcBytes big_endian, int64 scale);
extern CdcBytes cdc_bits_text(CdcBytes little_endian, int length);

#endif
