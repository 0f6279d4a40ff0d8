/*
 * placeholder.h
 *	  What Debezium sends for a large value that an update left alone.
 */
#ifndef CDC_PLACEHOLDER_H
#define CDC_PLACEHOLDER_H

#include "formats/tree.h"

#define CDC_DEFAULT_PLACEHOLDER "__debezium_unavailable_value"

typedef struct CdcPlaceholder
{
	CdcBytes text;
	CdcBytes base64;
	CdcBytes hex;
	CdcBytes hstore; /* as JSON text */
	CdcBytes uuid;
} CdcPlaceholder;

extern void cdc_placeholder_init(CdcPlaceholder *placeholder, CdcBytes text);
extern bool cdc_is_placeholder(const CdcPlaceholder *placeholder, const CdcNode *value);

#endif
