/*
 * bytes.c
 *	  Byte and bit strings: in which of the encodings of binary.c a value came.
 */
#include "postgres.h"

#include "codec/json.h"
#include "formats/binary.h"
#include "formats/values.h"

#define MAX_PADDED_BITS 100000
#define SHORTEST_SUSPECT_HEX 8

/* Hex is base64 too, but real base64 next to never looks like this. */
static bool
looks_like_hex(CdcBytes text)
{
	char *digits = cdc_bytes_string(text);
	size_t len = text.len;

	return len >= SHORTEST_SUSPECT_HEX && len % 2 == 0 &&
		   (strspn(digits, "0123456789abcdef") == len ||
			(strspn(digits, "0123456789ABCDEF") == len && strpbrk(digits, "0123456789") != NULL));
}

CdcBytes
cdc_read_bytes(const CdcReading *reading, const CdcNode *value)
{
	const CdcDialect *dialect = reading->dialect;
	bool certain = dialect->kafka_connect && reading->declared.encoding == CDC_AS_BYTES;
	int binary = reading->options->binary && !certain ? reading->options->binary : dialect->binary;
	CdcBytes text;

	if (binary == CDC_BINARY_LATIN1)
		return cdc_node_latin1(value);
	text = cdc_node_text(value);
	if (binary == CDC_BINARY_HEX || cdc_bytes_start_with(text, CDC_NAME("\\x")))
		return cdc_hex_bytes(text);
	if (!certain && reading->options->binary == 0 && !dialect->inline_json && looks_like_hex(text))
		ereport(ERROR,
				(errcode(CDC_ERRCODE_AMBIGUOUS),
				 errmsg("\"%s\" could be base64 or hex", cdc_clip(text)),
				 errhint("Set option \"binary\" to \"base64\" or \"hex\".")));
	return cdc_base64_bytes(text);
}

/* Debezium drops the zeros in front, and declares an unlimited varbit as very long. */
JsonbValue
cdc_read_bits(const CdcReading *reading, CdcBytes little_endian)
{
	const CdcWanted *wanted = reading->wanted;
	int64 length = reading->options->bit_length;

	if (cdc_wants_number(wanted))
	{
		StringInfoData big_endian = cdc_small_buffer();

		cdc_put_byte(&big_endian, 0);
		for (int i = little_endian.len - 1; i >= 0; i--)
			cdc_put_byte(&big_endian, little_endian.data[i]);
		return cdc_number_json(cdc_scaled_numeric(cdc_buffer_bytes(&big_endian), 0));
	}
	if (wanted->class == CDC_WANTS_BOOL)
		length = 1;
	else if (wanted->class == CDC_WANTS_BIT && wanted->typmod > 0)
		length = wanted->typmod;
	else if (length == CDC_UNSET && reading->declared.encoding == CDC_AS_BITS)
		length = reading->declared.detail > MAX_PADDED_BITS ? 0 : Max(reading->declared.detail, 0);
	else if (length == CDC_UNSET)
		ereport(ERROR,
				(errcode(CDC_ERRCODE_AMBIGUOUS),
				 errmsg("the message does not say how long its bit string is"),
				 errhint("Set option \"bit_length\"; 0 leaves out the zeros in front.")));
	return cdc_json_string(cdc_bits_text(little_endian, (int) length));
}

JsonbValue
cdc_read_bits_of_number(const CdcReading *reading, uint64 number)
{
	char bytes[sizeof(number)];

	for (int i = 0; i < (int) sizeof(bytes); i++)
		bytes[i] = (char) (number >> 8 * i);
	return cdc_read_bits(reading, cdc_bytes(bytes, sizeof(bytes)));
}
