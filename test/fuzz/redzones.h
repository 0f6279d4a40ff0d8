/*
 * redzones.h
 *	  AddressSanitizer cannot see the edges of what palloc returns, so while fuzzing
 *	  the decoders allocate with malloc, and their memory context frees it.
 */
#include "postgres.h"

#include "formats/tree.h"

static inline void *
exact_alloc(Size size)
{
	MemoryContextCallback *release = palloc(sizeof(MemoryContextCallback));

	release->func = free;
	release->arg = calloc(size, 1);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, release);
	return release->arg;
}

#define palloc(size) exact_alloc(size)
#define palloc0(size) exact_alloc(size)

#ifdef COPY_MESSAGE_TEXT
#define cdc_tree_parse(text) \
	cdc_tree_parse(cdc_bytes(memcpy(exact_alloc((text).len), (text).data, (text).len), (text).len))
#endif
