/*
 * placeholder.c
 *	  The placeholder has a form for each type of column.
 */
#include "postgres.h"

#include "common/base64.h"
#include "common/md5.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/uuid.h"

#include "formats/binary.h"
#include "formats/placeholder.h"

#define DEFAULT_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a"

/* As Java's UUID.nameUUIDFromBytes makes it.  A server in FIPS mode has no MD5. */
static CdcBytes
name_uuid(CdcBytes name)
{
	const char *problem;
	pg_uuid_t uuid;

	if (cdc_bytes_equal(name, CDC_NAME(CDC_DEFAULT_PLACEHOLDER)))
		return CDC_NAME(DEFAULT_UUID);
	if (!pg_md5_binary(name.data, name.len, uuid.data, &problem))
		elog(ERROR, "could not compute MD5 hash: %s", problem);
	uuid.data[6] = (uuid.data[6] & 0x0F) | 0x30;
	uuid.data[8] = (uuid.data[8] & 0x3F) | 0x80;
	return cdc_string_bytes(DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(&uuid))));
}

void
cdc_placeholder_init(CdcPlaceholder *placeholder, CdcBytes text)
{
	int room = pg_b64_enc_len(text.len);
	char *base64 = palloc(room);
	StringInfoData quoted;

	initStringInfo(&quoted);
	escape_json(&quoted, cdc_bytes_string(text));
	placeholder->text = text;
	placeholder->base64 =
		cdc_bytes(base64, pg_b64_encode((const void *) text.data, text.len, base64, room));
	placeholder->hex = cdc_hex_text("", text);
	placeholder->hstore = cdc_string_bytes(psprintf("{%s:%s}", quoted.data, quoted.data));
	placeholder->uuid = name_uuid(text);
}

static bool
is_string_form(const CdcPlaceholder *placeholder, const CdcNode *value)
{
	CdcBytes text;

	/* An escape takes six characters at most. */
	if (value->kind != CDC_NODE_STRING || value->raw.len < placeholder->text.len ||
		value->raw.len > placeholder->hstore.len * 6)
		return false;
	text = cdc_node_text(value);
	return cdc_bytes_equal(text, placeholder->text) || cdc_bytes_equal(text, placeholder->base64) ||
		   cdc_bytes_equal(text, placeholder->hex) || cdc_bytes_equal(text, placeholder->hstore);
}

static bool
is_byte_list(CdcBytes text, const CdcNode *array)
{
	if (array->count != text.len)
		return false;
	for (cdc_each_child(element, array))
	{
		int64 number;

		if (!cdc_node_integer(element, &number) || number != (int8) cdc_get_byte(&text))
			return false;
	}
	return true;
}

bool
cdc_is_placeholder(const CdcPlaceholder *placeholder, const CdcNode *value)
{
	if (value->kind == CDC_NODE_OBJECT)
		return value->count == 1 && cdc_bytes_equal(value->first->name, placeholder->text) &&
			   is_string_form(placeholder, value->first);
	if (value->kind != CDC_NODE_ARRAY)
		return is_string_form(placeholder, value);
	if (value->count == 1 && value->first->kind == CDC_NODE_STRING)
		return is_string_form(placeholder, value->first) ||
			   cdc_bytes_equal(cdc_node_text(value->first), placeholder->uuid);
	return is_byte_list(placeholder->text, value);
}
