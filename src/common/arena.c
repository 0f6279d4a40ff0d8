/*
 * arena.c
 *	  Blocks that grow with the arena, so that a call of one event stays cheap.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/arena.h"

#define MIN_BLOCK_SIZE 500
#define SMALL_BLOCK_SIZE (96 * 1024) /* malloc uses these again without asking the kernel */
#define SMALL_ARENA_SIZE (4 * 1024 * 1024)
#define LARGE_BLOCK_SIZE (32 * 1024 * 1024)

static Size
next_block_size(const CdcArena *arena, Size limit)
{
	Size size = arena->size < SMALL_ARENA_SIZE ?
					Min(arena->size + MIN_BLOCK_SIZE, SMALL_BLOCK_SIZE) :
					Min(arena->size * 2, LARGE_BLOCK_SIZE);

	return Min(size, limit / 8);
}

/* The slow part of cdc_arena_add. */
bool
cdc_arena_extend(CdcArena *arena, Size needed, Size other_memory)
{
	Size limit = (Size) work_mem * 1024;
	Size size = Max(next_block_size(arena, limit), needed);
	CdcBlock *block;

	while (arena->current != NULL && arena->current->next != NULL)
	{
		arena->current = arena->current->next;
		if (arena->current->size >= needed)
			return true;
	}
	if (arena->size + size + other_memory > limit)
	{
		for (block = arena->first; block != NULL; block = block->next)
		{
			if (block->used > 0)
				return false;
		}
		cdc_arena_free(arena);
	}
	block = MemoryContextAllocHuge(arena->context, offsetof(CdcBlock, data) + size);
	block->next = NULL;
	block->used = 0;
	block->size = size;
	if (arena->current != NULL)
		arena->current->next = block;
	else
		arena->first = block;
	arena->current = block;
	arena->size += size;
	return true;
}

/* Forgets the records, and keeps their memory for others. */
void
cdc_arena_empty(CdcArena *arena)
{
	for (CdcBlock *block = arena->first; block != NULL; block = block->next)
		block->used = 0;
	arena->current = arena->first;
}

void
cdc_arena_free(CdcArena *arena)
{
	for (CdcBlock *block = arena->first, *next; block != NULL; block = next)
	{
		next = block->next;
		pfree(block);
	}
	*arena = (CdcArena){arena->context};
}
