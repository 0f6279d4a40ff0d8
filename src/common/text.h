/*
 * text.h
 *	  Searching and cutting text, without copying it.
 */
#ifndef CDC_TEXT_H
#define CDC_TEXT_H

#include "common/bytes.h"

static inline bool
cdc_bytes_equal_folded(CdcBytes a, CdcBytes b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0 ||
							  pg_strncasecmp(a.data, b.data, a.len) == 0);
}

static inline const char *
cdc_bytes_find(CdcBytes bytes, char wanted)
{
	return bytes.len > 0 ? memchr(bytes.data, wanted, bytes.len) : NULL;
}

/* Removes the prefix if it is there. */
static inline bool
cdc_bytes_skip(CdcBytes *bytes, CdcBytes prefix)
{
	if (!cdc_bytes_start_with(*bytes, prefix))
		return false;
	(void) cdc_get_raw(bytes, prefix.len);
	return true;
}

/* Takes what comes before the separator, or all that is left. */
static inline CdcBytes
cdc_bytes_split(CdcBytes *rest, char separator)
{
	const char *end = cdc_bytes_find(*rest, separator);
	CdcBytes piece = *rest;

	if (end == NULL)
	{
		*rest = CDC_NO_BYTES;
		return piece;
	}
	piece = cdc_get_raw(rest, end - rest->data);
	(void) cdc_get_byte(rest);
	return piece;
}

/* For text that was written as UTF-8, whatever the database's encoding. */
static inline CdcBytes
cdc_skip_utf8_mark(CdcBytes text)
{
	(void) cdc_bytes_skip(&text, cdc_bytes("\xEF\xBB\xBF", 3));
	return text;
}

#endif
