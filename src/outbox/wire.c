/*
 * wire.c
 *	  Everything is sent as UTF-8.  In an HTTP header it is printable ASCII as
 *	  well, so that no key or context can end the line.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "codec/json.h"
#include "common/guard.h"
#include "common/text.h"
#include "outbox/wire.h"

typedef struct Conversion
{
	const char *text;
	Datum result;
} Conversion;

char *
cdc_wire_uuid(const pg_uuid_t *uuid)
{
	return DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(uuid)));
}

static char *
to_utf8(const char *text)
{
	return pg_server_to_any(text, (int) strlen(text), PG_UTF8);
}

char *
cdc_wire_text(Datum value)
{
	return to_utf8(TextDatumGetCString(value));
}

char *
cdc_wire_json(Datum json)
{
	return to_utf8(cdc_json_text(DatumGetJsonbP(json)));
}

/* Percent-encoded.  A plus sign is too, since some decoders take it for a space. */
char *
cdc_wire_key_header(Datum key)
{
	StringInfoData header;

	initStringInfo(&header);
	for (const unsigned char *c = (unsigned char *) cdc_wire_text(key); *c; c++)
	{
		if (*c > ' ' && *c < 0x7f && strchr("%+,", *c) == NULL)
			appendStringInfoChar(&header, (char) *c);
		else
			appendStringInfo(&header, "%%%02X", *c);
	}
	return header.data;
}

/* Still JSON.  Its output escapes control characters, and this all beyond ASCII. */
char *
cdc_wire_context_header(Datum context)
{
	const unsigned char *c = (unsigned char *) cdc_wire_json(context);
	StringInfoData header;

	initStringInfo(&header);
	for (; *c && header.len <= CDC_MAX_HEADER_BYTES; c += pg_utf_mblen(c))
	{
		unsigned code = utf8_to_unicode(c);

		if (code < 0x7f)
			appendStringInfoChar(&header, (char) code);
		else if (code <= 0xffff)
			appendStringInfo(&header, "\\u%04x", code);
		else
			appendStringInfo(&header, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10),
							 0xdc00 + (code & 0x3ff));
	}
	if (header.len > CDC_MAX_HEADER_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("context is too large for an HTTP header"),
				 errdetail("The limit is %d bytes of JSON text.", CDC_MAX_HEADER_BYTES),
				 errhint("Put the rest in the payload.")));
	return header.data;
}

static bool
convert_text(void *arg)
{
	Conversion *conversion = arg;

	conversion->result = CStringGetDatum(
		pg_any_to_server(conversion->text, (int) strlen(conversion->text), PG_UTF8));
	return true;
}

static bool
convert_json(void *arg)
{
	Conversion *conversion = arg;

	conversion->result = DirectFunctionCall1(jsonb_in, CStringGetDatum(conversion->text));
	return true;
}

/* What a receiver says cannot be refused, so bytes that are no text become "?". */
char *
cdc_wire_read_text(CdcBytes bytes)
{
	char *text = palloc(bytes.len + 1);
	Conversion conversion = {text};
	ErrorData *error;

	for (int i = 0; i < bytes.len;)
	{
		int valid = pg_encoding_verifymbstr(PG_UTF8, bytes.data + i, bytes.len - i);

		memcpy(text + i, bytes.data + i, valid);
		i += valid;
		if (i < bytes.len)
			text[i++] = '?';
	}
	text[bytes.len] = '\0';
	if (GetDatabaseEncoding() == PG_UTF8)
		return text;
	if (cdc_guard(convert_text, &conversion, &error))
		return DatumGetCString(conversion.result);
	for (char *c = text; *c; c++)
		*c = IS_HIGHBIT_SET(*c) ? '?' : *c;
	return text;
}

/* The body as JSON, or else as a JSON string.  Zero if it is empty. */
Datum
cdc_wire_read_result(CdcBytes body)
{
	Conversion conversion = {0};
	ErrorData *error;
	JsonbValue string;

	body = cdc_skip_utf8_mark(body);
	if (body.len == 0)
		return (Datum) 0;
	conversion.text = cdc_wire_read_text(body);
	if (cdc_guard(convert_json, &conversion, &error))
		return conversion.result;
	string = cdc_json_string(cdc_string_bytes(conversion.text));
	return JsonbPGetDatum(JsonbValueToJsonb(&string));
}
