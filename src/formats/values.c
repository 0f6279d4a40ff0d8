/*
 * values.c
 *	  Choosing a value's reading, by its kind of JSON and the type that is wanted.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "codec/json.h"
#include "formats/binary.h"
#include "formats/mysql.h"
#include "formats/values.h"

/* Text with no data stands for NULL. */
static JsonbValue
text_json(CdcBytes text)
{
	return text.data ? cdc_json_string(text) : (JsonbValue){.type = jbvNull};
}

/* Where JSON is sent inline, a string may still be a document: MariaDB keeps JSON as text. */
static CdcBytes
read_json(const CdcReading *reading, const CdcNode *value)
{
	CdcBytes text = cdc_node_text(value);
	bool is_document = text.len > 0 && (text.data[0] == '{' || text.data[0] == '[');

	if (reading->dialect->inline_json && !is_document)
		text = value->raw;
	return cdc_without_escaped_nuls(reading, cdc_without_nuls(reading, text));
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

CdcReading
cdc_reading_for(const CdcDialect *dialect, const CdcValueOptions *options, const CdcWanted *wanted,
				const CdcNode *declared)
{
	CdcReading reading = {dialect, options, wanted};

	if (declared != NULL && dialect->describe != NULL)
		reading.declared = dialect->describe(declared);
	return reading;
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

	JsonbToJsonbValue(cdc_json_parse(cdc_without_escaped_nuls(reading, container->raw)), &json);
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
		return cdc_read_hstore(reading, object);
	if (class == CDC_WANTS_COMPOSITE)
		return document_json(reading, object);
	if (reading->dialect->kafka_connect && object->count == 2 && cdc_field(object, "value") &&
		cdc_node_integer(cdc_field(object, "scale"), &scale))
		return cdc_number_json(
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
		return cdc_number_json(cdc_read_number(reading, value));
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
		return cdc_json_string(cdc_hex_text("\\x", cdc_read_bytes(reading, value)));
	if (encoding == CDC_AS_BYTES && wanted->class == CDC_WANTS_UUID)
		return cdc_json_string(cdc_hex_text("", cdc_read_bytes(reading, value)));
	if (encoding == CDC_AS_BYTES && wanted->class == CDC_WANTS_TEXT &&
		reading->dialect->binary != CDC_BINARY_LATIN1)
		return cdc_json_string(cdc_hex_text("\\x", cdc_read_bytes(reading, value)));

	text = cdc_without_nuls(reading, cdc_node_text(value));
	if (encoding == CDC_AS_BITS ||
		(connect && encoding == CDC_UNDECLARED &&
		 (wanted->class == CDC_WANTS_BIT || wanted->class == CDC_WANTS_VARBIT)))
		return cdc_read_bits(reading, cdc_base64_bytes(text));
	if (encoding == CDC_AS_LIST || encoding == CDC_AS_MASK ||
		(connect && reading->dialect->mysql && wanted->class == CDC_WANTS_ARRAY))
		return cdc_read_labels(reading, text);
	if (connect && (encoding == CDC_AS_DECIMAL || cdc_wants_number(wanted)))
	{
		if (cdc_read_decimal(reading, text, &number))
			return cdc_number_json(number);
		if (cdc_is_word(text, "POSITIVE_INFINITY") || cdc_is_word(text, "NEGATIVE_INFINITY"))
			text = text.data[0] == 'N' ? CDC_NAME("-Infinity") : CDC_NAME("Infinity");
	}
	if (cdc_wants_time(wanted))
		return text_json(cdc_read_time_text(reading, text));
	if (wanted->class == CDC_WANTS_HSTORE && cdc_bytes_start_with(text, CDC_NAME("{")))
		return cdc_read_hstore(reading, cdc_tree_parse(text));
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
	*json = has_labels ? cdc_read_labels(reading, cdc_mysql_labels(&reading->declared, number)) :
						 cdc_read_bits_of_number(reading, number);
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

JsonbValue
cdc_read_node(const CdcReading *reading, const CdcNode *value)
{
	CdcTypeClass class = reading->wanted->class;
	JsonbValue json = {.type = jbvNull};

	if (value->kind == CDC_NODE_NULL)
		return json;
	if (class == CDC_WANTS_JSON)
		return cdc_json_string(read_json(reading, value));
	if (class == CDC_WANTS_ANYTHING && value->kind == CDC_NODE_NUMBER)
		return cdc_number_json(cdc_text_numeric(value->raw));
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
			return cdc_read_array(reading, value);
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
		reading = cdc_reading_for(dialect, options, wanted, value->declared);
		*json = cdc_read_node(&reading, value);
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
										   cdc_read_node(&reading, value);
}
