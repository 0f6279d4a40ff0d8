/*
 * cursor.c
 *	  A sorter that remembers where it stands.
 */
#include "postgres.h"

#include "reconcile/cursor.h"

CdcCursor *
cdc_cursor_create(void)
{
	CdcCursor *cursor = palloc0(sizeof(CdcCursor));

	cursor->sorter = cdc_sorter_create();
	cursor->previous = cdc_small_buffer();
	return cursor;
}

bool
cdc_cursor_next(CdcCursor *cursor)
{
	if (cursor->ended)
		return false;
	cursor->started = true;
	cursor->previous.len = 0;
	cdc_put_raw(&cursor->previous, cursor->key);
	cursor->ended = !cdc_sorter_next(cursor->sorter, &cursor->key, &cursor->record);
	cursor->repeated =
		!cursor->ended && cdc_bytes_equal(cursor->key, cdc_buffer_bytes(&cursor->previous));
	return !cursor->ended;
}

/* Moves on to the first record that is not below the key, and says if it has the key. */
bool
cdc_cursor_seek(CdcCursor *cursor, CdcBytes key)
{
	if (!cursor->started)
		(void) cdc_cursor_next(cursor);
	while (!cursor->ended && cdc_bytes_compare(cursor->key, key) < 0)
		(void) cdc_cursor_next(cursor);
	return !cursor->ended && cdc_bytes_equal(cursor->key, key);
}

void
cdc_cursor_free(CdcCursor *cursor)
{
	cdc_sorter_free(cursor->sorter);
	pfree(cursor->previous.data);
	pfree(cursor);
}
