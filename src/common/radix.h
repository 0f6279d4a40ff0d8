/*
 * radix.h
 *	  Sorts strings in memory, through handles that hold their first telling bytes.
 */
#ifndef CDC_RADIX_H
#define CDC_RADIX_H

#include "common/bytes.h"

typedef struct CdcHandle
{
	uint64 lead[2];
	const bytea *string;
} CdcHandle;

extern void cdc_sort_handles(CdcHandle *handles, Size count);

/* The string has a four-byte header. */
static inline CdcBytes
cdc_handle_bytes(const bytea *string)
{
	return cdc_bytes(VARDATA(string), (int) VARSIZE(string) - VARHDRSZ);
}

/* All strings of a sort must begin with the same "shared" bytes. */
static inline CdcHandle
cdc_handle(const bytea *string, int shared)
{
	CdcBytes rest = cdc_handle_bytes(string);
	uint64 lead[2] = {0};

	(void) cdc_get_raw(&rest, shared);
	if (rest.len >= (int) sizeof(lead))
		memcpy(lead, rest.data, sizeof(lead));
	else
		memcpy(lead, rest.data, rest.len);
	return (CdcHandle){{pg_ntoh64(lead[0]), pg_ntoh64(lead[1])}, string};
}

static inline int
cdc_compare_handles(const CdcHandle *a, const CdcHandle *b)
{
	if (a->lead[0] != b->lead[0])
		return a->lead[0] < b->lead[0] ? -1 : 1;
	if (a->lead[1] != b->lead[1])
		return a->lead[1] < b->lead[1] ? -1 : 1;
	return cdc_bytes_compare(cdc_handle_bytes(a->string), cdc_handle_bytes(b->string));
}

#endif
