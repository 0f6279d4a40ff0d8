/*
 * ordered.c
 *	  Order-preserving encodings.
 *
 * A positive number is 0.d1d2... times a power of 100: a byte for the exponent,
 * then each base-100 digit doubled, plus one unless it is the last.  A negative
 * number is the complement of that.  So 5, 5.0 and 5::float8 are the same bytes.
 * No number begins with 0x00 or 0xFF.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "codec/ordered.h"

/* These numbers are stored. */
#define LEAD_MINUS_INFINITY 0x02
#define LEAD_ZERO 0x80
#define LEAD_TINY 0x82 /* the exponent follows */
#define LEAD_UNIT 0x90 /* plus the exponent */
#define LEAD_HUGE 0xF5 /* the exponent follows */
#define LEAD_INFINITY 0xFD
#define LEAD_NAN 0xFE

#define SIGN_BIT (UINT64CONST(1) << 63)

CdcKind
cdc_tag_kind(CdcTag tag)
{
	switch (tag)
	{
		case CDC_TAG_INT:
		case CDC_TAG_NUMERIC:
		case CDC_TAG_FLOAT4:
		case CDC_TAG_FLOAT8:
			return CDC_KIND_NUMBER;
		case CDC_TAG_DATE:
		case CDC_TAG_TIMESTAMP:
		case CDC_TAG_TIMESTAMPTZ:
			return CDC_KIND_TIME;
		case CDC_TAG_LSN:
			return CDC_KIND_LSN;
		case CDC_TAG_UUID:
			return CDC_KIND_UUID;
		case CDC_TAG_BOOL:
			return CDC_KIND_BOOL;
		case CDC_TAG_BYTEA:
			return CDC_KIND_BYTES;
		default:
			return CDC_KIND_TEXT;
	}
}

/* The point stands after the first "exponent" digits. */
static inline void
put_digits(StringInfo buf, bool negative, const uint8 *digits, int count, int exponent)
{
	char *start = cdc_reserve(buf, 1 + sizeof(uint64) + count);
	char *out = start;

	for (; count > 0 && digits[0] == 0; digits++, count--)
		exponent--;
	while (count > 0 && digits[count - 1] == 0)
		count--;
	if (count == 0)
	{
		cdc_put_byte(buf, LEAD_ZERO);
		return;
	}

	if (LEAD_UNIT + exponent > LEAD_TINY && LEAD_UNIT + exponent < LEAD_HUGE)
		*out++ = (char) (LEAD_UNIT + exponent);
	else
	{
		*out++ = (char) (exponent < 0 ? LEAD_TINY : LEAD_HUGE);
		out = cdc_write_uint64(out, (uint64) (int64) exponent ^ SIGN_BIT);
	}
	for (int i = 0; i < count - 1; i++)
		*out++ = (char) (digits[i] * 2 + 1);
	*out++ = (char) (digits[count - 1] * 2);
	for (; negative && start < out; start++)
		*start = (char) ~*start;
	cdc_written(buf, out);
}

static void
put_integer(StringInfo buf, int64 number)
{
	uint64 rest = number < 0 ? -(uint64) number : (uint64) number;
	uint8 digits[10];
	int first = lengthof(digits);

	for (; rest != 0; rest /= 100)
		digits[--first] = (uint8) (rest % 100);
	put_digits(buf, number < 0, digits + first, lengthof(digits) - first, lengthof(digits) - first);
}

static void
put_decimal(StringInfo buf, CdcBytes value)
{
	const char *text = cdc_value_text(value);
	bool negative;
	int whole;
	int place;
	uint8 *digits;

	if (strchr(text, 'e') != NULL)
		text = numeric_normalize(cdc_text_numeric(cdc_string_bytes(text)));
	negative = text[0] == '-';
	text += negative;
	if (!isdigit((unsigned char) text[0]))
	{
		if (text[0] == 'N')
			cdc_put_byte(buf, LEAD_NAN);
		else
			cdc_put_byte(buf, negative ? LEAD_MINUS_INFINITY : LEAD_INFINITY);
		return;
	}

	whole = (int) strcspn(text, ".");
	digits = palloc0(strlen(text) / 2 + 2);
	for (place = whole % 2; *text != '\0'; text++)
	{
		if (*text == '.')
			continue;
		digits[place / 2] += (*text - '0') * (place % 2 ? 1 : 10);
		place++;
	}
	put_digits(buf, negative, digits, (place + 1) / 2, (whole + 1) / 2);
}

/* Dates are their midnight in UTC. */
static int64
microseconds(CdcBytes value)
{
	if (cdc_value_tag(value) != CDC_TAG_DATE)
		return cdc_value_integer(value);
	return DatumGetTimestamp(DirectFunctionCall1(date_timestamp, cdc_value_native(value)));
}

void
cdc_put_ordered(StringInfo buf, CdcBytes value)
{
	CdcBytes payload = cdc_value_payload(value);
	CdcTag tag = cdc_value_tag(value);

	switch (cdc_tag_kind(tag))
	{
		case CDC_KIND_NUMBER:
			if (tag == CDC_TAG_INT)
				put_integer(buf, cdc_value_integer(value));
			else
				put_decimal(buf, value);
			break;
		case CDC_KIND_TIME:
			cdc_put_uint64(buf, (uint64) microseconds(value) ^ SIGN_BIT);
			break;
		case CDC_KIND_LSN:
			cdc_put_uint64(buf, (uint64) cdc_value_integer(value));
			break;
		case CDC_KIND_BOOL:
			cdc_put_byte(buf, (uint8) cdc_value_integer(value));
			break;
		case CDC_KIND_UUID:
			cdc_put_raw(buf, payload);
			break;
		case CDC_KIND_BYTES:
			for (int i = 0; i < payload.len; i++)
			{
				cdc_put_byte(buf, payload.data[i]);
				if (payload.data[i] == 0)
					cdc_put_byte(buf, 0xFF);
			}
			cdc_put_raw(buf, cdc_bytes("\0", 2));
			break;
		case CDC_KIND_TEXT:
			cdc_put_raw(buf, payload);
			cdc_put_byte(buf, 0);
			break;
	}
}

static const char *
get_number_text(CdcBytes *in)
{
	uint8 lead = cdc_get_byte(in);
	uint8 flip = lead < LEAD_ZERO ? 0xFF : 0;
	int64 exponent = (lead ^ flip) - LEAD_UNIT;
	StringInfoData text;
	uint8 digit;

	if (lead == LEAD_ZERO)
		return "0";
	if (lead == LEAD_NAN)
		return "NaN";
	if (lead == LEAD_INFINITY || lead == LEAD_MINUS_INFINITY)
		return flip ? "-Infinity" : "Infinity";
	if ((lead ^ flip) == LEAD_TINY || (lead ^ flip) == LEAD_HUGE)
		exponent = (int64) (cdc_get_uint64(in) ^ (flip ? ~SIGN_BIT : SIGN_BIT));

	initStringInfo(&text);
	appendStringInfoString(&text, flip ? "-0." : "0.");
	do
	{
		digit = cdc_get_byte(in) ^ flip;
		cdc_put_byte(&text, '0' + digit / 20);
		cdc_put_byte(&text, '0' + digit / 2 % 10);
	} while (digit % 2 == 1);
	appendStringInfo(&text, "e" INT64_FORMAT, exponent * 2);
	return text.data;
}

/* Reads a positive whole number of up to 18 digits, as most are.  Leaves any other unread. */
static bool
get_whole_number(CdcBytes *in, StringInfo value)
{
	CdcBytes rest = *in;
	int exponent = cdc_get_byte(&rest) - LEAD_UNIT;
	bool more = true;
	int64 number = 0;

	if (exponent < 1 || exponent > 9)
		return false;
	while (exponent-- > 0)
	{
		uint8 digit = more ? cdc_get_byte(&rest) : 0;

		number = number * 100 + digit / 2;
		more = digit % 2 == 1;
	}
	if (more)
		return false;
	cdc_put_integer(value, CDC_TAG_INT, number);
	*in = rest;
	return true;
}

static void
get_number(CdcBytes *in, StringInfo value)
{
	Datum number = NumericGetDatum(cdc_text_numeric(cdc_string_bytes(get_number_text(in))));
	CdcType type = {.oid = NUMERICOID, .base = NUMERICOID, .len = -1, .tag = CDC_TAG_NUMERIC};

	cdc_put_value(value, &type, DirectFunctionCall1(numeric_trim_scale, number), false);
}

static void
get_time(CdcBytes *in, CdcTag tag, StringInfo value)
{
	int64 time = (int64) (cdc_get_uint64(in) ^ SIGN_BIT);

	if (tag == CDC_TAG_DATE && (TIMESTAMP_NOT_FINITE(time) || time % USECS_PER_DAY == 0))
		cdc_put_integer(
			value, tag,
			DatumGetDateADT(DirectFunctionCall1(timestamp_date, TimestampGetDatum(time))));
	else
		cdc_put_integer(value, tag == CDC_TAG_DATE ? CDC_TAG_TIMESTAMP : tag, time);
}

static void
get_escaped(CdcBytes *in, CdcTag tag, StringInfo value)
{
	StringInfoData bytes = cdc_small_buffer();
	uint8 byte;

	while ((byte = cdc_get_byte(in)) != 0 || cdc_get_byte(in) != 0)
		cdc_put_byte(&bytes, byte);
	cdc_put_tagged(value, tag, cdc_buffer_bytes(&bytes));
}

/*
 * Consumes one part of a key or version and appends it as a value: of the given tag if
 * that can hold it, else of a wider one.
 */
void
cdc_get_ordered(CdcBytes *in, CdcTag tag, StringInfo value)
{
	switch (cdc_tag_kind(tag))
	{
		case CDC_KIND_NUMBER:
			if (tag != CDC_TAG_INT || !get_whole_number(in, value))
				get_number(in, value);
			break;
		case CDC_KIND_TIME:
			get_time(in, tag, value);
			break;
		case CDC_KIND_LSN:
			cdc_put_integer(value, tag, (int64) cdc_get_uint64(in));
			break;
		case CDC_KIND_UUID:
			cdc_put_tagged(value, tag, cdc_get_raw(in, UUID_LEN));
			break;
		case CDC_KIND_TEXT:
			cdc_put_tagged(value, tag, cdc_get_raw(in, strnlen(in->data, in->len)));
			(void) cdc_get_byte(in);
			break;
		case CDC_KIND_BOOL:
			cdc_put_integer(value, tag, cdc_get_byte(in));
			break;
		case CDC_KIND_BYTES:
			get_escaped(in, tag, value);
			break;
	}
}

void
cdc_skip_ordered(CdcBytes *in, CdcKind kind)
{
	switch (kind)
	{
		case CDC_KIND_NUMBER:
			(void) get_number_text(in);
			break;
		case CDC_KIND_TIME:
		case CDC_KIND_LSN:
			(void) cdc_get_uint64(in);
			break;
		case CDC_KIND_BOOL:
			(void) cdc_get_byte(in);
			break;
		case CDC_KIND_UUID:
			(void) cdc_get_raw(in, UUID_LEN);
			break;
		case CDC_KIND_BYTES:
		case CDC_KIND_TEXT:
			do
				(void) cdc_get_raw(in, (int) strnlen(in->data, in->len) + 1);
			while (kind == CDC_KIND_BYTES && cdc_get_byte(in) != 0);
			break;
	}
}
