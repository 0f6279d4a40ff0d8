/*
 * stamp.c
 *	  Operations, event ids and stamps.
 *
 * A packed id is its form, then 16 bytes for a lower-case UUID, or else the
 * length and the text.  Packed texts sort shorter first and then bytewise, which
 * is the order of ties and keeps ascending ids together in the ledger.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/uuid.h"

#include "codec/stamp.h"

#define UUID_TEXT_LEN 36

static const struct
{
	const char *word;
	CdcOp op;
} op_words[] = {
	{"u", CDC_OP_UPDATE},
	{"i", CDC_OP_INSERT},
	{"d", CDC_OP_DELETE},
	{"update", CDC_OP_UPDATE},
	{"insert", CDC_OP_INSERT},
	{"delete", CDC_OP_DELETE},
	{"upsert", CDC_OP_UPDATE},
	{"c", CDC_OP_INSERT},
	{"r", CDC_OP_INSERT},
	{"create", CDC_OP_INSERT},
	{"read", CDC_OP_INSERT},
	{"snapshot", CDC_OP_INSERT},
	{"load", CDC_OP_INSERT},
	{"t", CDC_OP_TRUNCATE},
	{"truncate", CDC_OP_TRUNCATE},
};

CdcOp
cdc_op_parse(CdcBytes text)
{
	text = cdc_bytes_trim(text);
	for (int i = 0; i < (int) lengthof(op_words); i++)
	{
		const char *word = op_words[i].word;
		int at = 0;

		while (at < text.len && word[at] == (text.data[at] | 0x20))
			at++;
		if (at == text.len && word[at] == '\0')
			return op_words[i].op;
	}
	return CDC_OP_UNKNOWN;
}

const char *
cdc_op_name(CdcOp op)
{
	static const char *const names[] = {"truncate", "insert", "update", "delete", NULL};

	return names[Min(op, CDC_OP_UNKNOWN)];
}

/* Packs two groups of four characters.  False unless all are lower-case hex digits. */
static inline bool
pack_hex(const char *first, const char *second, char *out)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint32 groups[2];
	uint64 text;
	uint64 digits;
	uint64 packed;

	memcpy(&groups[0], first, sizeof(uint32));
	memcpy(&groups[1], second, sizeof(uint32));
	text = (uint64) pg_ntoh32(groups[0]) << 32 | pg_ntoh32(groups[1]);
	digits = ((text & ones * 0x0F) + (text >> 6 & ones) * 9) & ones * 0x0F;
	packed = (digits | digits >> 4) & UINT64CONST(0x00FF00FF00FF00FF);
	packed = (packed | packed >> 8) & UINT64CONST(0x0000FFFF0000FFFF);
	groups[0] = pg_hton32((uint32) (packed | packed >> 16));
	memcpy(out, groups, sizeof(uint32));

	/* Only hex digits are spelled again as they were. */
	return text == digits + ones * '0' + ((digits + ones * 6) >> 4 & ones) * ('a' - '0' - 10);
}

static bool
pack_uuid(const char *text, char *uuid)
{
	return text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' &&
		   pack_hex(text, text + 4, uuid) && pack_hex(text + 9, text + 14, uuid + 4) &&
		   pack_hex(text + 19, text + 24, uuid + 8) && pack_hex(text + 28, text + 32, uuid + 12);
}

static void
put_text_id(StringInfo buf, CdcBytes text)
{
	int len = Min(text.len, PG_UINT16_MAX);

	cdc_put_byte(buf, CDC_ID_TEXT);
	cdc_put_byte(buf, len >> 8);
	cdc_put_byte(buf, len & 0xFF);
	cdc_put_raw(buf, text);
}

/* Packs an id.  An empty one is no id, and appends nothing. */
void
cdc_put_id(StringInfo buf, CdcBytes text)
{
	char *out = cdc_reserve(buf, 1 + UUID_LEN);

	if (text.len == UUID_TEXT_LEN && pack_uuid(text.data, out + 1))
	{
		out[0] = CDC_ID_UUID;
		buf->len += 1 + UUID_LEN;
	}
	else if (text.len > 0)
		put_text_id(buf, text);
}

/* NULL if the event came without an id. */
char *
cdc_id_text(CdcBytes id)
{
	switch (id.len > 0 ? cdc_get_byte(&id) : CDC_ID_CONTENT)
	{
		case CDC_ID_UUID:
			return DatumGetCString(
				DirectFunctionCall1(uuid_out, PointerGetDatum(cdc_get_raw(&id, UUID_LEN).data)));
		case CDC_ID_TEXT:
			(void) cdc_get_raw(&id, 2);
			return cdc_bytes_string(id);
		default:
			return NULL;
	}
}

static void
put_ordered_id(StringInfo buf, CdcBytes id)
{
	if (id.len == 0)
		cdc_put_byte(buf, 0);
	else if (id.data[0] == CDC_ID_UUID)
		put_text_id(buf, cdc_string_bytes(cdc_id_text(id)));
	else
		cdc_put_raw(buf, id);
}

static int
compare_ids(CdcBytes a, CdcBytes b)
{
	StringInfoData first;
	StringInfoData second;

	if (a.len == 0 || b.len == 0 || a.data[0] == b.data[0])
		return cdc_bytes_compare(a, b);
	first = cdc_small_buffer();
	second = cdc_small_buffer();
	put_ordered_id(&first, a);
	put_ordered_id(&second, b);
	return cdc_bytes_compare(cdc_buffer_bytes(&first), cdc_buffer_bytes(&second));
}

int
cdc_stamp_compare(const CdcStamp *a, const CdcStamp *b)
{
	int order = cdc_bytes_compare(a->version, b->version);

	if (order == 0)
		order = (int) a->rank - (int) b->rank;
	if (order == 0)
		order = compare_ids(a->id, b->id);
	if (order == 0)
		order = (a->counter > b->counter) - (a->counter < b->counter);
	return order;
}

void
cdc_put_stamp(StringInfo buf, const CdcStamp *stamp)
{
	char *out = cdc_reserve(buf, 1 + CDC_MAX_VARINT * 3 + stamp->version.len + stamp->id.len);

	*out++ = (char) (stamp->rank | (stamp->counter != 0 ? CDC_STAMP_HAS_COUNTER : 0));
	out = cdc_write_bytes(cdc_write_bytes(out, stamp->version), stamp->id);
	cdc_written(buf, stamp->counter != 0 ? cdc_write_varint(out, stamp->counter) : out);
}

/* Bytes that compare as the stamps do. */
void
cdc_put_ordered_stamp(StringInfo buf, const CdcStamp *stamp)
{
	cdc_put_byte(buf, stamp->version.len > 0);
	cdc_put_raw(buf, stamp->version);
	cdc_put_byte(buf, stamp->rank);
	put_ordered_id(buf, stamp->id);
	cdc_put_byte(buf, stamp->counter != 0);
	if (stamp->counter != 0)
		cdc_put_uint64(buf, stamp->counter);
}
