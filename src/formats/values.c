/*
 * values.c
 *	  Choosing a value's reading; strings, bytes, bits and containers.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "codec/json.h"
#include "formats/binary.h"
#include "formats/mysql.h"
#include "formats/values.h"

#define MAX_PADDED_BITS 100000
#define SHORTEST_SUSPECT_HEX 8

static const CdcWanted any_text = {CDC_WANTS_TEXT, -1};

static JsonbValue read_value(const CdcReading *reading, const CdcNode *value);

static JsonbValue
number_json(Numeric number)
{
	return (JsonbValue){.type = jbvNumeric, .val.numeric = number};
}

/* Text with no data stands for NULL. */
static JsonbValue
text_json(CdcBytes text)
{
	return text.data ? cdc_json_string(text) : (JsonbValue){.type = jbvNull};
}

static void
put_replacement(StringInfo buf)
{
	cdc_put_raw(buf, GetDatabaseEncoding() == PG_UTF8 ? CDC_NAME("\xEF\xBF\xBD") : CDC_NAME("?"));
}

static void
check_nul_allowed(const CdcReading *reading)
{
	if (reading->options->nul == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				 errmsg("the value has \\u0000, which PostgreSQL cannot store as text"),
				 errhint("Set option \"nul\" to \"strip\" or \"replace\".")));
}

static CdcBytes
without_nuls(const CdcReading *reading, CdcBytes text)
{
	StringInfoData clean;

	if (cdc_bytes_find(text, '\0') == NULL)
		return text;
	check_nul_allowed(reading);
	clean = cdc_small_buffer();
	for (int i = 0; i < text.len; i++)
	{
		if (text.data[i] != '\0')
			cdc_put_byte(&clean, text.data[i]);
		else if (reading->options->nul == CDC_NUL_REPLACE)
			put_replacement(&clean);
	}
	return cdc_buffer_bytes(&clean);
}

/* JSON text has its NULs escaped, and jsonb refuses those too. */
static CdcBytes
without_escaped_nuls(const CdcReading *reading, CdcBytes json)
{
	StringInfoData clean;

	if (cdc_bytes_find(json, '\\') == NULL)
		return json;
	clean = cdc_small_buffer();
	while (json.len > 0)
	{
		if (!cdc_bytes_skip(&json, CDC_NAME("\\u0000")))
			cdc_put_raw(&clean, cdc_get_raw(&json, json.data[0] == '\\' && json.len > 1 ? 2 : 1));
		else
		{
			check_nul_allowed(reading);
			if (reading->options->nul == CDC_NUL_REPLACE)
				put_replacement(&clean);
		}
	}
	return cdc_buffer_bytes(&clean);
}

/* Where JSON is sent inline, a string may still be a document: MariaDB keeps JSON as text. */
static CdcBytes
read_json(const CdcReading *reading, const CdcNode *value)
{
	CdcBytes text = cdc_node_text(value);
	bool is_document = text.len > 0 && (text.data[0] == '{' || text.data[0] == '[');

	if (reading->dialect->inline_json && !is_document)
		text = value->raw;
	return without_escaped_nuls(reading, without_nuls(reading, text));
}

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

static CdcBytes
read_bytes(const CdcReading *reading, const CdcNode *value)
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
static JsonbValue
read_bits(const CdcReading *reading, CdcBytes little_endian)
{
	const CdcWanted *wanted = reading->wanted;
	int64 length = reading->options->bit_length;

	if (cdc_wants_number(wanted))
	{
		StringInfoData big_endian = cdc_small_buffer();

		cdc_put_byte(&big_endian, 0);
		for (int i = little_endian.len - 1; i >= 0; i--)
			cdc_put_byte(&big_endian, little_endian.data[i]);
		return number_json(cdc_scaled_numeric(cdc_buffer_bytes(&big_endian), 0));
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

/* Whether the value is a whole number of up to 64 bits. */
static bool
read_unsigned(const CdcNode *value, uint64 *number)
{
	char *text = cdc_bytes_string(cdc_node_text(value));
	char *end;

	errno = 0;
	*number = strtou64(text, &end, 10);
	return end != text && *end == '\0' && errno == 0;
}

static JsonbValue
read_bits_of_number(const CdcReading *reading, uint64 number)
{
	char bytes[sizeof(number)];

	for (int i = 0; i < (int) sizeof(bytes); i++)
		bytes[i] = (char) (number >> 8 * i);
	return read_bits(reading, cdc_bytes(bytes, sizeof(bytes)));
}

/* As array and hstore literals quote their parts. */
static void
put_quoted(StringInfo buf, JsonbValue json)
{
	CdcBytes text;

	if (json.type == jbvNull)
	{
		cdc_put_raw(buf, CDC_NAME("NULL"));
		return;
	}
	if (json.type == jbvString)
		text = cdc_bytes(json.val.string.val, json.val.string.len);
	else
		text = cdc_string_bytes(cdc_json_text(JsonbValueToJsonb(&json)));
	cdc_put_byte(buf, '"');
	for (int i = 0; i < text.len; i++)
	{
		if (text.data[i] == '"' || text.data[i] == '\\')
			cdc_put_byte(buf, '\\');
		cdc_put_byte(buf, text.data[i]);
	}
	cdc_put_byte(buf, '"');
}

static CdcReading
reading_for(const CdcDialect *dialect, const CdcValueOptions *options, const CdcWanted *wanted,
			const CdcNode *declared)
{
	CdcReading reading = {dialect, options, wanted};

	if (declared != NULL && dialect->describe != NULL)
		reading.declared = dialect->describe(declared);
	return reading;
}

static void
put_array(StringInfo buf, const CdcReading *outer, const CdcNode *array)
{
	CdcReading reading =
		reading_for(outer->dialect, outer->options, outer->wanted->element,
					outer->declared.element);
	CdcReading inner = *outer;

	inner.declared = reading.declared;
	cdc_put_byte(buf, '{');
	for (cdc_each_child(element, array))
	{
		CHECK_FOR_INTERRUPTS();
		if (element != array->first)
			cdc_put_byte(buf, ',');
		if (element->kind == CDC_NODE_ARRAY && reading.wanted->class != CDC_WANTS_JSON)
			put_array(buf, &inner, element);
		else
			put_quoted(buf, read_value(&reading, element));
	}
	cdc_put_byte(buf, '}');
}

static JsonbValue
read_array(const CdcReading *reading, const CdcNode *array)
{
	StringInfoData text = cdc_small_buffer();
	bool is_set = reading->dialect->inline_json;

	if (reading->wanted->class == CDC_WANTS_ARRAY)
	{
		put_array(&text, reading, array);
		return cdc_json_string(cdc_buffer_bytes(&text));
	}

	/* Maxwell sends a SET so, and MySQL prints one with commas. */
	for (cdc_each_child(element, array))
	{
		is_set &= element->kind == CDC_NODE_STRING;
		if (!is_set)
			break;
		if (element != array->first)
			cdc_put_byte(&text, ',');
		cdc_put_raw(&text, cdc_node_text(element));
	}
	return cdc_json_string(is_set ? without_nuls(reading, cdc_buffer_bytes(&text)) : array->raw);
}

static JsonbValue
read_labels(const CdcReading *reading, CdcBytes labels)
{
	StringInfoData text = cdc_small_buffer();

	labels = without_nuls(reading, labels);
	if (reading->wanted->class != CDC_WANTS_ARRAY)
		return cdc_json_string(labels);
	cdc_put_byte(&text, '{');
	while (labels.len > 0)
	{
		if (text.len > 1)
			cdc_put_byte(&text, ',');
		put_quoted(&text, cdc_json_string(cdc_bytes_split(&labels, ',')));
	}
	cdc_put_byte(&text, '}');
	return cdc_json_string(cdc_buffer_bytes(&text));
}

static JsonbValue
read_hstore(const CdcReading *reading, const CdcNode *object)
{
	CdcReading inner = {reading->dialect, reading->options, &any_text};
	StringInfoData text = cdc_small_buffer();

	for (cdc_each_child(pair, object))
	{
		if (pair != object->first)
			cdc_put_byte(&text, ',');
		put_quoted(&text, cdc_json_string(without_nuls(reading, pair->name)));
		cdc_put_raw(&text, CDC_NAME("=>"));
		put_quoted(&text, read_value(&inner, pair));
	}
	return cdc_json_string(cdc_buffer_bytes(&text));
}

static JsonbValue
read_geometry(const CdcReading *reading, const CdcNode *object)
{
	CdcBytes wkb = cdc_base64_bytes(cdc_field_text(object, "wkb"));
	int64 srid;

	if (reading->wanted->class == CDC_WANTS_BYTEA)
		return cdc_json_string(cdc_hex_text("\\x", wkb));
	if (!cdc_node_integer(cdc_field(object, "srid"), &srid))
		return cdc_json_string(cdc_hex_text("", wkb));
	return cdc_json_string(cdc_hex_text(psprintf("SRID=%lld;", (long long) srid), wkb));
}

static JsonbValue
document_json(const CdcReading *reading, const CdcNode *container)
{
	JsonbValue json;

	JsonbToJsonbValue(cdc_json_parse(without_escaped_nuls(reading, container->raw)), &json);
	return json;
}

static JsonbValue
read_object(const CdcReading *reading, const CdcNode *object)
{
	CdcTypeClass class = reading->wanted->class;
	const CdcNode *x = cdc_field(object, "x");
	const CdcNode *y = cdc_field(object, "y");
	int64 scale;

	if (class == CDC_WANTS_HSTORE)
		return read_hstore(reading, object);
	if (class == CDC_WANTS_COMPOSITE)
		return document_json(reading, object);
	if (reading->dialect->kafka_connect && object->count == 2 && cdc_field(object, "value") &&
		cdc_node_integer(cdc_field(object, "scale"), &scale))
		return number_json(
			cdc_scaled_numeric(cdc_base64_bytes(cdc_field_text(object, "value")), scale));
	if (class == CDC_WANTS_POINT && cdc_node_is(x, CDC_NODE_NUMBER) &&
		cdc_node_is(y, CDC_NODE_NUMBER))
		return cdc_json_string(cdc_string_bytes(
			psprintf("(%s,%s)", cdc_bytes_string(x->raw), cdc_bytes_string(y->raw))));
	if ((class == CDC_WANTS_GEOMETRY || class == CDC_WANTS_BYTEA) && cdc_field(object, "wkb"))
		return read_geometry(reading, object);
	if (cdc_wants_time(reading->wanted))
		return text_json(cdc_read_time_fields(reading, object));
	return cdc_json_string(object->raw);
}

static JsonbValue
read_number(const CdcReading *reading, const CdcNode *value)
{
	const CdcWanted *wanted = reading->wanted;
	CdcEncoding encoding = reading->declared.encoding;
	bool is_time = encoding >= CDC_AS_DAYS && encoding <= CDC_AS_DURATION;
	int64 count;

	/* A numeric has no negative zero. */
	if (cdc_wants_number(wanted) && wanted->class != CDC_WANTS_MONEY &&
		!(wanted->class == CDC_WANTS_FLOAT && cdc_bytes_start_with(value->raw, CDC_NAME("-0"))))
		return number_json(cdc_read_number(reading, value));
	if (cdc_wants_time(wanted) ? reading->dialect->kafka_connect || reading->options->time_unit :
								 is_time && wanted->class == CDC_WANTS_TEXT)
	{
		if (cdc_node_integer(value, &count))
			return cdc_json_string(cdc_read_time_count(reading, count));
	}
	return cdc_json_string(value->raw);
}

static JsonbValue
read_string(const CdcReading *reading, const CdcNode *value)
{
	const CdcWanted *wanted = reading->wanted;
	CdcEncoding encoding = reading->declared.encoding;
	bool connect = reading->dialect->kafka_connect;
	Numeric number;
	CdcBytes text;

	if (wanted->class == CDC_WANTS_BYTEA && encoding != CDC_AS_PRINTED)
		return cdc_json_string(cdc_hex_text("\\x", read_bytes(reading, value)));
	if (encoding == CDC_AS_BYTES && wanted->class == CDC_WANTS_UUID)
		return cdc_json_string(cdc_hex_text("", read_bytes(reading, value)));
	if (encoding == CDC_AS_BYTES && wanted->class == CDC_WANTS_TEXT &&
		reading->dialect->binary != CDC_BINARY_LATIN1)
		return cdc_json_string(cdc_hex_text("\\x", read_bytes(reading, value)));

	text = without_nuls(reading, cdc_node_text(value));
	if (encoding == CDC_AS_BITS ||
		(connect && encoding == CDC_UNDECLARED &&
		 (wanted->class == CDC_WANTS_BIT || wanted->class == CDC_WANTS_VARBIT)))
		return read_bits(reading, cdc_base64_bytes(text));
	if (encoding == CDC_AS_LIST || encoding == CDC_AS_MASK ||
		(connect && reading->dialect->mysql && wanted->class == CDC_WANTS_ARRAY))
		return read_labels(reading, text);
	if (connect && (encoding == CDC_AS_DECIMAL || cdc_wants_number(wanted)))
	{
		if (cdc_read_decimal(reading, text, &number))
			return number_json(number);
		if (cdc_is_word(text, "POSITIVE_INFINITY") || cdc_is_word(text, "NEGATIVE_INFINITY"))
			text = text.data[0] == 'N' ? CDC_NAME("-Infinity") : CDC_NAME("Infinity");
	}
	if (cdc_wants_time(wanted))
		return text_json(cdc_read_time_text(reading, text));
	if (wanted->class == CDC_WANTS_HSTORE && cdc_bytes_start_with(text, CDC_NAME("{")))
		return read_hstore(reading, cdc_tree_parse(text));
	return cdc_json_string(text);
}

/* MySQL's own connectors send bits, and Canal also enums and sets, as their numbers. */
static bool
read_mysql_number(const CdcReading *reading, const CdcNode *value, JsonbValue *json)
{
	CdcTypeClass class = reading->wanted->class;
	bool has_labels = reading->declared.labels.len > 0 && !cdc_wants_number(reading->wanted);
	uint64 number;

	if ((!has_labels && class != CDC_WANTS_BIT && class != CDC_WANTS_VARBIT) ||
		!read_unsigned(value, &number))
		return false;
	*json = has_labels ? read_labels(reading, cdc_mysql_labels(&reading->declared, number)) :
						 read_bits_of_number(reading, number);
	return true;
}

static JsonbValue
read_bool(const CdcWanted *wanted, bool value)
{
	if (cdc_wants_number(wanted) || wanted->class == CDC_WANTS_BIT ||
		wanted->class == CDC_WANTS_VARBIT)
		return cdc_json_string(value ? CDC_NAME("1") : CDC_NAME("0"));
	return (JsonbValue){.type = jbvBool, .val.boolean = value};
}

static JsonbValue
read_value(const CdcReading *reading, const CdcNode *value)
{
	CdcTypeClass class = reading->wanted->class;
	JsonbValue json = {.type = jbvNull};

	if (value->kind == CDC_NODE_NULL)
		return json;
	if (class == CDC_WANTS_JSON)
		return cdc_json_string(read_json(reading, value));
	if (class == CDC_WANTS_ANYTHING && value->kind == CDC_NODE_NUMBER)
		return number_json(cdc_text_numeric(value->raw));
	if (reading->dialect->mysql && !reading->dialect->kafka_connect &&
		read_mysql_number(reading, value, &json))
		return json;
	switch (value->kind)
	{
		case CDC_NODE_BOOL:
			return read_bool(reading->wanted, cdc_node_is_true(value));
		case CDC_NODE_NUMBER:
			return read_number(reading, value);
		case CDC_NODE_STRING:
			return read_string(reading, value);
		case CDC_NODE_ARRAY:
			return read_array(reading, value);
		default:
			return read_object(reading, value);
	}
}

/* The result may point into the value.  Whether the type accepts it is left to the type. */
void
cdc_read_value(const CdcDialect *dialect, const CdcValueOptions *options, const CdcWanted *wanted,
			   const CdcNode *value, JsonbValue *json)
{
	bool is_plain = value->plain && value->declared == NULL;
	CdcReading reading;
	int64 number;

	/* Most values need no thought. */
	if (is_plain && value->kind == CDC_NODE_STRING && wanted->class == CDC_WANTS_TEXT)
	{
		json->type = jbvString;
		json->val.string.val = unconstify(char *, value->raw.data + 1);
		json->val.string.len = value->raw.len - 2;
	}
	else if (is_plain && value->kind == CDC_NODE_NUMBER && wanted->class == CDC_WANTS_INTEGER &&
			 cdc_node_integer(value, &number))
	{
		json->type = jbvNumeric;
		json->val.numeric = int64_to_numeric(number);
	}
	else
	{
		reading = reading_for(dialect, options, wanted, value->declared);
		*json = read_value(&reading, value);
	}
}

/* For a value whose column is not there: JSON of the same kind, as like it as jsonb allows. */
JsonbValue
cdc_sketch_value(const CdcNode *value)
{
	static const CdcDialect plain = {0};
	static const CdcValueOptions lenient = {.nul = CDC_NUL_REPLACE};
	static const CdcWanted anything = {CDC_WANTS_ANYTHING, -1};
	CdcReading reading = {&plain, &lenient, &anything};

	return value->kind >= CDC_NODE_ARRAY ? document_json(&reading, value) :
										   read_value(&reading, value);
}
