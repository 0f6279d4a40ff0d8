/*
 * arena.h
 *	  Up to work_mem of small records, one after another in blocks.
 *
 * An arena belongs to the memory context it was begun in.
 */
#ifndef CDC_ARENA_H
#define CDC_ARENA_H

typedef struct CdcBlock
{
	struct CdcBlock *next;
	Size used;
	Size size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} CdcBlock;

typedef struct CdcArena
{
	MemoryContext context;
	CdcBlock *first;
	CdcBlock *current; /* any after it are empty */
	Size size;
} CdcArena;

extern bool cdc_arena_extend(CdcArena *arena, Size needed, Size other_memory);
extern void cdc_arena_empty(CdcArena *arena);
extern void cdc_arena_free(CdcArena *arena);

static inline CdcArena
cdc_arena_begin(void)
{
	return (CdcArena){CurrentMemoryContext};
}

/*
 * Returns room for a record, or NULL if the arena and the caller's other memory
 * have reached work_mem.  An empty arena takes a record of any size.
 */
static inline char *
cdc_arena_add(CdcArena *arena, Size size, Size other_memory)
{
	if (unlikely(arena->current == NULL || arena->current->size - arena->current->used < size) &&
		!cdc_arena_extend(arena, size, other_memory))
		return NULL;
	arena->current->used += size;
	return arena->current->data + arena->current->used - size;
}

#endif
