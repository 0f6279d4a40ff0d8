/*
 * prefetch.h
 *	  Asks the processor for memory that is about to be read.
 */
#ifndef CDC_PREFETCH_H
#define CDC_PREFETCH_H

#define CDC_CACHE_LINE 64

static inline void
cdc_prefetch(const void *start, int size)
{
#ifdef __GNUC__
	for (int at = 0; at < size; at += CDC_CACHE_LINE)
		__builtin_prefetch((const char *) start + at);
	__builtin_prefetch((const char *) start + size - 1);
#endif
}

#endif
