/*
 * inserts.c
 *	  Nothing in an insert says that it is half of a key change.  So that its delete can
 *	  find it later, we remember the position and the hashed key of each.
 *
 * A note for each would take longer than all the rest of ingest.  So a statement packs
 * those of one stretch of the log into one note, at 16 bytes each.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "ingest/inserts.h"
#include "message/decoded_row.h"
#include "message/notes.h"

#define MAX_BUFFERED_BYTES (4 * 1024 * 1024)

typedef struct Stretch
{
	uint64 number;
	bool is_loaded;
	StringInfoData saved; /* by other statements; once it is loaded */
	StringInfoData added;
} Stretch;

typedef struct CdcInsertBuffer
{
	MemoryContext context;
	HTAB *stretches;
	Size size;
} CdcInsertBuffer;

/* Each has some thousands of rows at most.  Stored notes depend on this. */
static uint64
stretch_number(const CdcDecodedRow *decoded)
{
	const CdcPosition *position = &decoded->change->position;
	CdcPart part = position->parts[1];
	uint64 place = part.small;

	if (position->log == CDC_LOG_WAL)
		return (uint64) decoded->pair >> 18;

	/* The high bits of a long number are not needed to tell it from its neighbours. */
	for (const char *digit = part.digits; digit != NULL && isdigit((unsigned char) *digit); digit++)
		place = place * 10 + (*digit - '0');
	return place >> (position->log == CDC_LOG_SQLSERVER ? 25 : 10);
}

static CdcBytes
stretch_subject(const CdcTargetDesc *desc, uint64 number)
{
	StringInfoData subject = cdc_desc_subject(desc, CDC_NOTE_INSERTS);

	cdc_put_uint64(&subject, number);
	return cdc_buffer_bytes(&subject);
}

/* At the end of a statement, or when the buffer is full. */
void
cdc_save_inserts(CdcTargetDesc *desc)
{
	HASH_SEQ_STATUS status;
	MemoryContext old;
	Stretch *stretch;

	if (desc->inserts == NULL)
		return;
	old = MemoryContextSwitchTo(desc->inserts->context);
	hash_seq_init(&status, desc->inserts->stretches);
	while ((stretch = hash_seq_search(&status)) != NULL)
	{
		if (stretch->added.len > 0)
			cdc_notes_add_for(desc->reg, stretch_subject(desc, stretch->number),
							  cdc_buffer_bytes(&stretch->added));
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(desc->inserts->context);
	desc->inserts = NULL;
}

static CdcInsertBuffer *
create_buffer(MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(parent, "cdc inserts", ALLOCSET_DEFAULT_SIZES);
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Stretch), .hcxt = context};
	CdcInsertBuffer *buffer = MemoryContextAlloc(context, sizeof(CdcInsertBuffer));

	*buffer = (CdcInsertBuffer){
		context, hash_create("cdc inserts", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	return buffer;
}

static Stretch *
find_stretch(const CdcDecodedRow *decoded)
{
	CdcTargetDesc *desc = decoded->desc;
	uint64 number = stretch_number(decoded);
	Stretch *stretch;
	bool found;

	if (desc->inserts != NULL && desc->inserts->size > MAX_BUFFERED_BYTES)
		cdc_save_inserts(desc);
	if (desc->inserts == NULL)
		desc->inserts = create_buffer(desc->context);
	stretch = hash_search(desc->inserts->stretches, &number, HASH_ENTER, &found);
	if (!found)
	{
		MemoryContext old = MemoryContextSwitchTo(desc->inserts->context);

		*stretch = (Stretch){number, false, cdc_small_buffer(), cdc_small_buffer()};
		desc->inserts->size += sizeof(Stretch) + stretch->saved.maxlen + stretch->added.maxlen;
		MemoryContextSwitchTo(old);
	}
	return stretch;
}

void
cdc_remember_insert(const CdcDecodedRow *decoded)
{
	Stretch *stretch = find_stretch(decoded);

	cdc_put_uint64(&stretch->added, decoded->pair);
	cdc_put_uint64(&stretch->added, cdc_decoded_hash_key(decoded, false, 0));
	decoded->desc->inserts->size += 2 * sizeof(uint64);
}

static bool
search(CdcBytes entries, int64 pair, uint64 *key)
{
	while (entries.len > 0)
	{
		bool found = cdc_get_uint64(&entries) == (uint64) pair;

		*key = cdc_get_uint64(&entries);
		if (found)
			return true;
	}
	return false;
}

/* The hashed key of the insert at the row's position, if one has come. */
bool
cdc_find_insert(const CdcDecodedRow *decoded, uint64 *key)
{
	Stretch *stretch = find_stretch(decoded);
	CdcBytes value;
	CdcScan scan;

	if (!stretch->is_loaded)
	{
		cdc_notes_scan(&scan, decoded->desc->reg->relid,
					   stretch_subject(decoded->desc, stretch->number));
		while (cdc_notes_next(&scan, &value))
			cdc_put_raw(&stretch->saved, value);
		cdc_scan_close(&scan);
		stretch->is_loaded = true;
		decoded->desc->inserts->size += stretch->saved.len;
	}
	return search(cdc_buffer_bytes(&stretch->added), decoded->pair, key) ||
		   search(cdc_buffer_bytes(&stretch->saved), decoded->pair, key);
}
