/*
 * binary.c
 *	  Base64, hex, two's complement and bit sets.
 */
#include "postgres.h"

#include "common/base64.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "formats/binary.h"
#include "formats/tree.h"

/* Enough for any numeric that has a declared precision; the work grows as its square. */
#define MAX_INTEGER_BYTES 8192
#define BILLION 1000000000

/* Takes the URL-safe alphabet too, and lines as MIME breaks them. */
bool
cdc_try_base64(CdcBytes text, CdcBytes *bytes)
{
	int room = pg_b64_dec_len(text.len);
	char *plain = palloc(text.len + room + 1);
	void *out = plain + text.len;
	int len = 0;

	for (int i = 0; i < text.len; i++)
	{
		char c = text.data[i];

		if (c != '\r' && c != '\n')
			plain[len++] = c == '-' ? '+' : (c == '_' ? '/' : c);
	}
	*bytes = cdc_bytes(out, pg_b64_decode(plain, len, out, room));
	return bytes->len >= 0;
}

CdcBytes
cdc_base64_bytes(CdcBytes text)
{
	CdcBytes bytes;

	if (!cdc_try_base64(text, &bytes))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("\"%s\" is not base64", cdc_clip(text)),
				 errhint("Set option \"binary\" or \"decimal\" to say how it is encoded.")));
	return bytes;
}

CdcBytes
cdc_hex_bytes(CdcBytes text)
{
	char *digits;
	char *out = palloc(text.len / 2 + 1);

	(void) (cdc_bytes_skip(&text, CDC_NAME("\\x")) || cdc_bytes_skip(&text, CDC_NAME("0x")));
	digits = cdc_bytes_string(text);
	if (strspn(digits, "0123456789abcdefABCDEF") != (size_t) text.len || text.len % 2 != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("\"%s\" is not hex", cdc_clip(text)),
				 errhint("Set option \"binary\" to say how it is encoded.")));
	return cdc_bytes(out, (int) hex_decode(digits, text.len, out));
}

CdcBytes
cdc_hex_text(const char *prefix, CdcBytes bytes)
{
	StringInfoData text = cdc_small_buffer();
	char *out;

	cdc_put_raw(&text, cdc_string_bytes(prefix));
	out = cdc_reserve(&text, bytes.len * 2);
	text.len += (int) hex_encode(bytes.data, bytes.len, out);
	return cdc_buffer_bytes(&text);
}

/* Divides in place, and returns the remainder. */
static uint32
divide_by_billion(uint8 *number, int len)
{
	uint64 rest = 0;

	for (int i = 0; i < len; i++)
	{
		rest = rest << 8 | number[i];
		number[i] = (uint8) (rest / BILLION);
		rest %= BILLION;
	}
	return (uint32) rest;
}

/* A two's complement number in decimal. */
char *
cdc_integer_digits(CdcBytes big_endian)
{
	int len = big_endian.len;
	uint8 *number;
	bool negative;
	char *at;

	if (len == 0 || len > MAX_INTEGER_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				 errmsg("an encoded decimal must have 1 to %d bytes", MAX_INTEGER_BYTES)));
	number = memcpy(palloc(len), big_endian.data, len);
	negative = number[0] >= 0x80;
	for (int i = len - 1, carry = 1; negative && i >= 0; i--)
	{
		number[i] = (uint8) (~number[i] + carry);
		carry &= number[i] == 0;
	}

	at = (char *) palloc0(len * 3 + 12) + len * 3 + 11;
	while (len > 0)
	{
		uint32 group = divide_by_billion(number, len);

		for (int i = 0; i < 9; i++, group /= 10)
			*--at = (char) ('0' + group % 10);
		for (; len > 0 && number[0] == 0; len--)
			number++;
	}
	while (at[0] == '0' && at[1] != '\0')
		at++;
	if (negative)
		*--at = '-';
	return at;
}

/* As Java's BigDecimal is sent. */
Numeric
cdc_scaled_numeric(CdcBytes big_endian, int64 scale)
{
	StringInfoData text = cdc_small_buffer();
	char exponent[MAXINT8LEN + 1];

	if (scale < -NUMERIC_MAX_PRECISION * 20 || scale > NUMERIC_MAX_PRECISION * 20)
		ereport(ERROR,
				(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				 errmsg("scale %lld is out of range", (long long) scale)));
	cdc_put_raw(&text, cdc_string_bytes(cdc_integer_digits(big_endian)));
	cdc_put_byte(&text, 'e');
	cdc_put_raw(&text, cdc_bytes(exponent, pg_lltoa(-scale, exponent)));
	return cdc_text_numeric(cdc_buffer_bytes(&text));
}

/* With zeros in front up to the length; a longer value is left for its type to refuse. */
CdcBytes
cdc_bits_text(CdcBytes little_endian, int length)
{
	StringInfoData text = cdc_small_buffer();

	for (int bit = Max(little_endian.len * 8, length) - 1; bit >= 0; bit--)
	{
		bool set = bit / 8 < little_endian.len && little_endian.data[bit / 8] & 1 << bit % 8;

		if (set || bit < length || text.len > 0)
			cdc_put_byte(&text, set ? '1' : '0');
	}
	return cdc_buffer_bytes(&text);
}
