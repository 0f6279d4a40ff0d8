/*
 * tombstones.c
 *	  A tombstone goes just after the latest record before it, of whatever key.
 *
 * So we keep each partition's last record for good, and the positions of all its records for
 * a while, in case a tombstone is late.  A record may be late too.  If it comes after a
 * tombstone of its key that has a higher seq, it is followed by a delete of its own.
 */
#include "postgres.h"

#include "ingest/identity.h"
#include "ingest/tombstones.h"
#include "message/decoded_row.h"
#include "message/sources.h"
#include "store/holds.h"

#define MAX_BUFFERED_BYTES (32 * 1024)

typedef struct Record
{
	int64 seq;		  /* -1 if there is none */
	CdcBytes version; /* as given; empty if it is ordered by seq */
} Record;

typedef struct Partition
{
	CdcBytes subject;
	int64 first_seq;
	Record last;
	int64 last_tombstone;
	CdcBytes feed;
	bool has_many_feeds;

	bool is_changed;
	StringInfoData records; /* not saved yet */
	int64 lowest;			/* of their seqs */
} Partition;

/* Offsets are whole and not negative.  Any other seq gives -1. */
static int64
offset_of(const CdcRawMessage *raw)
{
	CdcPart seq = raw->seq ? cdc_part_of_numeric(raw->seq) : (CdcPart){-1};

	return seq.digits ? -1 : Max(seq.small, -1);
}

static StringInfoData
subject_for(CdcNoteKind kind, uint64 origin)
{
	StringInfoData subject = cdc_note_subject(kind);

	cdc_put_uint64(&subject, origin);
	return subject;
}

CdcBytes
cdc_partition_subject(const CdcRawMessage *raw)
{
	StringInfoData subject = subject_for(CDC_NOTE_PARTITION, cdc_hash(raw->origin, 0));

	return cdc_buffer_bytes(&subject);
}

/* Later records sort first. */
static CdcBytes
records_subject(const Partition *partition, uint64 lowest)
{
	StringInfoData subject = cdc_note_subject(CDC_NOTE_RECORDS);

	cdc_put_raw(&subject, partition->subject);
	cdc_put_uint64(&subject, ~lowest);
	return cdc_buffer_bytes(&subject);
}

static void
set_copy(CdcBytes *kept, CdcBytes value, MemoryContext context)
{
	if (kept->len != value.len && kept->len > 0)
		pfree(unconstify(char *, kept->data));
	if (kept->len != value.len)
		*kept = cdc_bytes(value.len > 0 ? MemoryContextAlloc(context, value.len) : NULL, value.len);
	(void) cdc_write_raw(unconstify(char *, kept->data), value);
}

static void
add_record(const CdcTargetDesc *desc, Partition *partition, Record record, CdcBytes feed)
{
	if (record.seq < 0)
		return;
	partition->has_many_feeds |= partition->last.seq >= 0 &&
								 !cdc_bytes_equal(feed, partition->feed);
	partition->first_seq = Min(partition->first_seq, record.seq);
	if (record.seq <= partition->last.seq)
		return;
	partition->last.seq = record.seq;
	set_copy(&partition->last.version, record.version, desc->context);
	set_copy(&partition->feed, feed, desc->context);
}

static Record
get_record(CdcBytes *in)
{
	Record record = {(int64) cdc_get_varint(in)};

	record.version = cdc_get_bytes(in);
	return record;
}

static void
put_record(StringInfo buf, Record record)
{
	cdc_put_varint(buf, record.seq);
	cdc_put_bytes(buf, record.version);
}

static void
read_note(const CdcTargetDesc *desc, Partition *partition, CdcBytes note)
{
	Record last = get_record(&note);
	int64 first_seq = (int64) cdc_get_varint(&note);
	int64 tombstone = (int64) cdc_get_varint(&note);

	partition->first_seq = Min(partition->first_seq, first_seq);
	partition->last_tombstone = Max(partition->last_tombstone, tombstone);
	partition->has_many_feeds |= cdc_get_byte(&note) != 0;
	add_record(desc, partition, last, note);
}

static Partition *
find_partition(CdcTargetDesc *desc, const CdcRawMessage *raw)
{
	CdcBytes subject = cdc_partition_subject(raw);
	Partition *partition;
	MemoryContext old;
	ListCell *cell;
	CdcBytes note;
	CdcScan scan;

	foreach(cell, desc->partitions)
	{
		if (cdc_bytes_equal(((Partition *) lfirst(cell))->subject, subject))
			return lfirst(cell);
	}
	old = MemoryContextSwitchTo(desc->context);
	partition = palloc(sizeof(Partition));
	*partition = (Partition){cdc_bytes_copy(subject),
							 PG_INT64_MAX,
							 {-1},
							 -1,
							 .records = cdc_small_buffer()};
	desc->partitions = lappend(desc->partitions, partition);
	MemoryContextSwitchTo(old);
	for (cdc_notes_scan(&scan, desc->reg->relid, subject); cdc_notes_next(&scan, &note);)
		read_note(desc, partition, note);
	cdc_scan_close(&scan);
	return partition;
}

/* Whether the target has had records of the message's origin. */
bool
cdc_knows_partition(CdcTargetDesc *first, const CdcRawMessage *raw)
{
	return find_partition(first, raw)->last.seq >= 0;
}

static void
search_records(CdcBytes records, int64 below, Record *best)
{
	while (records.len > 0)
	{
		Record record = get_record(&records);

		if (record.seq < below && record.seq > best->seq)
			*best = record;
	}
}

static Record
record_before(Oid target, const Partition *partition, int64 seq)
{
	StringInfoData end = cdc_small_buffer();
	Record best = {-1};
	CdcBytes note;
	CdcScan scan;

	if (partition->last.seq < seq)
		return partition->last;
	search_records(cdc_buffer_bytes(&partition->records), seq, &best);
	cdc_put_raw(&end, records_subject(partition, 0));
	cdc_put_byte(&end, 0);
	cdc_notes_scan_range(&scan, target, records_subject(partition, seq), cdc_buffer_bytes(&end));
	while (best.seq < seq - 1 && cdc_notes_next(&scan, &note))
		search_records(note, seq, &best);
	cdc_scan_close(&scan);
	return best;
}

/* Less than the gap that a key change leaves between its halves. */
void
cdc_place_after(CdcPosition *position)
{
	position->parts[2] = cdc_part_plus(position->parts[2], "0.25");
}

/* Gives it its feed and, where the records have them, a position.  False if it must be held. */
bool
cdc_place_tombstone(CdcTargetDesc *first, const CdcRawMessage *raw, CdcDecodedRow *decoded,
					CdcObstacle *obstacle)
{
	const Partition *partition = find_partition(first, raw);
	CdcPosition *position = &decoded->change->position;
	int64 seq = offset_of(raw);
	Record before;

	if (decoded->options->feed.len == 0 && !partition->has_many_feeds)
		decoded->feed = cdc_bytes_copy(partition->feed);
	if (first->reg->options.feed_column != NULL && decoded->feed.len == 0)
	{
		*obstacle = (CdcObstacle){CDC_REASON_NO_ROUTE,
								  "The tombstone does not say which feed it is from. Set option \"feed\".",
								  partition->subject};
		return false;
	}
	if (seq < 0 || partition->last.version.len == 0)
		return true;
	before = record_before(first->reg->relid, partition, seq);
	if (before.seq < 0 && partition->first_seq < seq)
	{
		*obstacle = (CdcObstacle){
			CDC_REASON_EXPIRED,
			"The positions of the records before this tombstone are no longer known. cdc.reconcile() "
			"shows whether the row is right, and can repair it. Then discard this."};
		return false;
	}
	if (before.version.len == 0)
		return true;
	*position = cdc_position(CDC_POSITION_KNOWN, 0, 0, 0);
	for (int i = 0; i < CDC_POSITION_PARTS; i++)
		position->parts[i] = cdc_part_of_numeric(
			cdc_part_numeric((CdcPart){.digits = cdc_value_text(cdc_get_bytes(&before.version))}));
	cdc_place_after(position);
	return true;
}

/* A key's value may be quoted in the record's key and not in its row. */
static CdcBytes
tombstone_subject(const CdcRawMessage *raw, const CdcDecodedRow *decoded)
{
	uint64 hash = cdc_hash(raw->origin, 0);
	StringInfoData subject;

	for (int i = 0; i < list_length(decoded->desc->reg->options.key); i++)
		hash = cdc_hash(cdc_node_text(decoded->key[i]), hash);
	subject = subject_for(CDC_NOTE_TOMBSTONE, hash);
	return cdc_buffer_bytes(&subject);
}

void
cdc_note_tombstone(CdcTargetDesc *first, const CdcRawMessage *raw, const CdcDecodedRow *decoded)
{
	Partition *partition = find_partition(first, raw);
	StringInfoData value = cdc_small_buffer();
	int64 seq = offset_of(raw);

	if (seq < 0 || (partition->last.seq >= 0 && partition->last.version.len == 0))
		return;
	cdc_put_varint(&value, seq);
	cdc_notes_add_for(first->reg, tombstone_subject(raw, decoded), cdc_buffer_bytes(&value));
	partition->last_tombstone = Max(partition->last_tombstone, seq);
	partition->is_changed = true;
}

static void
save_records(const CdcRegistration *reg, Partition *partition)
{
	if (partition->records.len > 0)
		cdc_notes_add_for(reg, records_subject(partition, partition->lowest),
						  cdc_buffer_bytes(&partition->records));
	partition->records.len = 0;
}

static bool
has_later_tombstone(Oid target, CdcBytes subject, int64 seq)
{
	bool found = false;
	CdcBytes note;
	CdcScan scan;

	for (cdc_notes_scan(&scan, target, subject); !found && cdc_notes_next(&scan, &note);)
		found = (int64) cdc_get_varint(&note) > seq;
	cdc_scan_close(&scan);
	return found;
}

/* For a record that has been staged.  Returns whether a delete must follow it. */
bool
cdc_note_record(CdcTargetDesc *first, const CdcRawMessage *raw, const CdcDecodedRow *decoded)
{
	Partition *partition = find_partition(first, raw);
	Record record = {offset_of(raw)};

	if (record.seq < 0)
		return false;
	if (decoded->source->name.ordering == CDC_BY_POSITION)
		record.version = cdc_position_version(&decoded->change->position);
	add_record(first, partition, record, decoded->feed);
	partition->is_changed = true;
	if (record.version.len == 0)
		return false;

	partition->lowest = partition->records.len > 0 ?
							Min(partition->lowest, record.seq) :
							record.seq;
	put_record(&partition->records, record);
	if (partition->records.len > MAX_BUFFERED_BYTES)
		save_records(first->reg, partition);
	return record.seq < partition->last_tombstone && cdc_op_is_upsert(decoded->change->op) &&
		   has_later_tombstone(first->reg->relid, tombstone_subject(raw, decoded), record.seq);
}

/* At the end of a statement.  One note takes the place of all that can be had without waiting. */
void
cdc_save_partitions(CdcTargetDesc *first)
{
	Oid target = first->reg->relid;
	ListCell *cell;

	foreach(cell, first->partitions)
	{
		Partition *partition = lfirst(cell);
		StringInfoData value = cdc_small_buffer();
		CdcBytes note;
		CdcScan scan;

		if (!partition->is_changed)
			continue;
		save_records(first->reg, partition);
		for (cdc_notes_scan(&scan, target, partition->subject); cdc_notes_next(&scan, &note);)
		{
			read_note(first, partition, note);
			(void) cdc_scan_take(&scan, false);
		}
		cdc_scan_close(&scan);
		put_record(&value, partition->last);
		cdc_put_varint(&value, partition->first_seq);
		cdc_put_varint(&value, partition->last_tombstone);
		cdc_put_byte(&value, partition->has_many_feeds);
		cdc_put_raw(&value, partition->feed);
		cdc_notes_add(target, partition->subject, cdc_buffer_bytes(&value));
	}
}
