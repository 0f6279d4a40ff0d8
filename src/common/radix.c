/*
 * radix.c
 *	  A radix sort in place, first byte first, that leaves small groups to quicksort.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/radix.h"

#define SMALL_GROUP 48
#define BYTE_VALUES 256

#define ST_SORT quicksort
#define ST_ELEMENT_TYPE CdcHandle
#define ST_COMPARE(a, b) cdc_compare_handles(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline uint8
byte_at(const CdcHandle *handle, int depth)
{
	return (uint8) (handle->lead[depth / 8] >> (56 - depth % 8 * 8));
}

/* Puts the handles in the order of one byte, and says where each group ends. */
static void
distribute(CdcHandle *handles, Size count, int depth, Size *ends)
{
	Size next[BYTE_VALUES] = {0};
	Size total = 0;
	bool done = false;

	for (Size i = 0; i < count; i++)
		next[byte_at(&handles[i], depth)]++;
	for (int byte = 0; byte < BYTE_VALUES; byte++)
	{
		ends[byte] = total + next[byte];
		next[byte] = total;
		total = ends[byte];
	}

	/* Each swap places one handle.  None waits for the last, so cache misses overlap. */
	while (!done)
	{
		done = true;
		for (int byte = 0; byte < BYTE_VALUES; byte++)
		{
			for (Size i = next[byte]; i < ends[byte]; i++)
			{
				CdcHandle handle = handles[i];
				CdcHandle *place = &handles[next[byte_at(&handle, depth)]++];

				handles[i] = *place;
				*place = handle;
			}
			done &= next[byte] == ends[byte];
		}
	}
}

static void
sort_from(CdcHandle *handles, Size count, int depth)
{
	Size ends[BYTE_VALUES];
	Size start = 0;

	if (count <= SMALL_GROUP || depth == sizeof(handles->lead))
	{
		quicksort(handles, count);
		return;
	}
	CHECK_FOR_INTERRUPTS();
	distribute(handles, count, depth, ends);
	for (int byte = 0; byte < BYTE_VALUES; start = ends[byte++])
	{
		if (ends[byte] - start > 1)
			sort_from(handles + start, ends[byte] - start, depth + 1);
	}
}

void
cdc_sort_handles(CdcHandle *handles, Size count)
{
	Size sorted = 1;

	while (sorted < count && cdc_compare_handles(&handles[sorted - 1], &handles[sorted]) <= 0)
		sorted++;
	if (sorted < count)
		sort_from(handles, count, 0);
}
