/*
 * json.c
 *	  Between JSON and column values.  Numbers never pass through a double.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "codec/iso.h"
#include "codec/json.h"
#include "codec/read.h"

/* Calls jsonb_populate_record() on a record of one column. */
typedef struct CdcJsonCaster
{
	FmgrInfo function;
	Datum record;
} CdcJsonCaster;

CdcFields
cdc_json_fields(const Jsonb *object)
{
	int count = (int) JB_ROOT_COUNT(object);
	const JEntry *entries = object->root.children;

	return (CdcFields){entries, (const char *) (entries + count * 2), count,
					   .value_at = getJsonbOffset(&object->root, count)};
}

bool
cdc_next_field(CdcFields *fields, CdcBytes *name, JsonbValue *value)
{
	uint32 start = fields->name_at;
	char *data = unconstify(char *, fields->data);
	JEntry entry;

	if (fields->next == fields->count)
		return false;
	JBE_ADVANCE_OFFSET(fields->name_at, fields->entries[fields->next]);
	*name = cdc_bytes(data + start, (int) (fields->name_at - start));

	entry = fields->entries[fields->count + fields->next++];
	start = fields->value_at;
	JBE_ADVANCE_OFFSET(fields->value_at, entry);
	if (JBE_ISSTRING(entry))
	{
		value->type = jbvString;
		value->val.string.val = data + start;
		value->val.string.len = (int) (fields->value_at - start);
	}
	else if (JBE_ISNUMERIC(entry))
	{
		value->type = jbvNumeric;
		value->val.numeric = (Numeric) (data + INTALIGN(start));
	}
	else if (JBE_ISCONTAINER(entry))
	{
		value->type = jbvBinary;
		value->val.binary.data = (JsonbContainer *) (data + INTALIGN(start));
		value->val.binary.len = (int) (fields->value_at - INTALIGN(start));
	}
	else
	{
		value->type = JBE_ISNULL(entry) ? jbvNull : jbvBool;
		value->val.boolean = JBE_ISBOOL_TRUE(entry);
	}
	return true;
}

static CdcJsonCaster *
make_caster(CdcType *type)
{
	MemoryContext old = MemoryContextSwitchTo(type->context);
	CdcJsonCaster *caster = palloc(sizeof(CdcJsonCaster));
	TupleDesc desc = CreateTemplateTupleDesc(1);
	List *arguments = list_make2(makeNullConst(RECORDOID, -1, InvalidOid),
								 makeNullConst(JSONBOID, -1, InvalidOid));
	Datum nothing = (Datum) 0;
	bool isnull = true;

	TupleDescInitEntry(desc, 1, "value", type->base, type->typmod, 0);
	caster->record = HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), &nothing, &isnull));
	fmgr_info(F_JSONB_POPULATE_RECORD, &caster->function);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_JSONB_POPULATE_RECORD, RECORDOID, arguments,
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &caster->function);
	MemoryContextSwitchTo(old);
	return caster;
}

/* NULL if the composite has no such field. */
static CdcType *
field_type(const CdcTypeParts *parts, const JsonbValue *key)
{
	for (int i = 0; i < parts->count; i++)
	{
		if (cdc_bytes_equal(cdc_string_bytes(parts->names[i]),
							cdc_bytes(key->val.string.val, key->val.string.len)))
			return &parts->types[i];
	}
	return NULL;
}

static JsonbValue
normalized_scalar(CdcType *type, const JsonbValue *json)
{
	const char *text;

	if (json->type == jbvString)
		text = pnstrdup(json->val.string.val, json->val.string.len);
	else if (json->type == jbvNumeric)
		text =
			DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(json->val.numeric)));
	else
		return *json;
	return cdc_json_string(cdc_string_bytes(cdc_normalize_text(type, text)));
}

/* Copies JSON, with the text of each element and field normalized for its type, if any. */
static void
push_normalized(JsonbParseState **state, JsonbIteratorToken as, CdcType *type, JsonbValue *json)
{
	const CdcTypeParts *parts = type ? cdc_type_parts(type) : NULL;
	CdcType *inner = NULL;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;

	check_stack_depth();
	if (parts == NULL || !parts->may_rewrite || json->type != jbvBinary)
	{
		item = parts != NULL && parts->may_rewrite ? normalized_scalar(type, json) : *json;
		pushJsonbValue(state, as, &item);
		return;
	}
	iterator = JsonbIteratorInit(json->val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY && parts->typtype == TYPTYPE_COMPOSITE)
			inner = field_type(parts, &item);
		else if (token == WJB_ELEM && parts->typtype == TYPTYPE_BASE && parts->count > 0)
		{
			/* An array within an array is a further dimension. */
			bool is_dimension =
				item.type == jbvBinary && JsonContainerIsArray(item.val.binary.data);

			inner = is_dimension ? type : &parts->types[0];
		}
		if (token == WJB_ELEM || token == WJB_VALUE)
			push_normalized(state, token, inner, &item);
		else
			pushJsonbValue(state, token, token == WJB_KEY ? &item : NULL);
	}
}

/* An array or object, as an array, a composite or text. */
static Datum
from_container(CdcType *type, JsonbValue *json, bool *isnull)
{
	JsonbParseState *state = NULL;
	JsonbValue name = cdc_json_string(cdc_string_bytes("value"));
	Jsonb *wrapped;
	Datum record;

	if (type->json_caster == NULL)
		type->json_caster = make_caster(type);
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	pushJsonbValue(&state, WJB_KEY, &name);
	push_normalized(&state, WJB_VALUE, type, json);
	wrapped = JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
	record = FunctionCall2(&type->json_caster->function, type->json_caster->record,
						   JsonbPGetDatum(wrapped));
	return GetAttributeByNum(DatumGetHeapTupleHeader(record), 1, isnull);
}

/* Reads JSON as the base type, checking its length and range. */
Datum
cdc_json_datum(CdcType *type, JsonbValue *json, bool literal, bool *isnull)
{
	CdcBytes text;

	*isnull = json->type == jbvNull;
	if (*isnull)
		return (Datum) 0;

	if (!literal || json->type != jbvString)
	{
		if (type->base == JSONBOID)
			return JsonbPGetDatum(JsonbValueToJsonb(json));
		if (type->base == JSONOID)
			return CStringGetTextDatum(cdc_json_text(JsonbValueToJsonb(json)));
	}

	switch (json->type)
	{
		case jbvString:
			text = cdc_bytes(json->val.string.val, json->val.string.len);
			if (type->base == TEXTOID)
				return cdc_bytes_datum(text);
			return cdc_type_read(type, cdc_bytes_string(text));
		case jbvNumeric:
			return cdc_type_from_numeric(type, NumericGetDatum(json->val.numeric));
		case jbvBool:
			return cdc_type_read(type, json->val.boolean ? "true" : "false");
		default:
			return from_container(type, json, isnull);
	}
}

/*
 * Appends what cdc_json_datum and cdc_put_value would, if the JSON needs no
 * checks and no input function.  Most values are like that.
 */
bool
cdc_put_plain_json(StringInfo buf, const CdcType *type, const JsonbValue *json)
{
	CdcBytes text = CDC_NO_BYTES;
	int64 number;

	if (type->oid != type->base || type->by_text || type->typmod >= 0)
		return false;
	if (json->type == jbvString)
		text = cdc_bytes(json->val.string.val, json->val.string.len);
	if (json->type == jbvString && type->tag == CDC_TAG_TEXT)
	{
		cdc_put_tagged(buf, CDC_TAG_TEXT, text);
		return true;
	}
	if (json->type == jbvBool && type->tag == CDC_TAG_BOOL)
		number = json->val.boolean;
	else if (json->type == jbvNumeric && type->tag == CDC_TAG_INT)
	{
		if (!cdc_numeric_is_small(json->val.numeric, type->len, &number))
			return false;
	}
	else if (json->type != jbvString || type->tag < CDC_TAG_DATE ||
			 type->tag > CDC_TAG_TIMESTAMPTZ || !cdc_read_iso_time(text, type->tag, &number))
		return false;
	cdc_put_integer(buf, type->tag, number);
	return true;
}

JsonbValue
cdc_json_string(CdcBytes text)
{
	JsonbValue json = {.type = jbvString};

	json.val.string.val = unconstify(char *, text.data);
	json.val.string.len = text.len;
	return json;
}

static JsonbValue
number_json(const char *text)
{
	JsonbValue json = {.type = jbvNumeric};

	/* JSON has no NaN, infinity or negative zero. */
	if (!isdigit((unsigned char) text[text[0] == '-']) || strcmp(text, "-0") == 0)
		return cdc_json_string(cdc_string_bytes(text));
	json.val.numeric = cdc_text_numeric(cdc_string_bytes(text));
	return json;
}

static JsonbValue
time_json(CdcBytes value, Oid type)
{
	int utc = 0;

	return cdc_json_string(
		cdc_string_bytes(JsonEncodeDateTime(NULL, cdc_value_native(value), type, &utc)));
}

/* JSON that cdc_json_datum reads back as the same value. */
JsonbValue
cdc_value_json(CdcBytes value, bool literal)
{
	JsonbValue json = {.type = jbvNull};
	Jsonb *document;

	switch (cdc_value_tag(value))
	{
		case CDC_TAG_NULL:
			return json;
		case CDC_TAG_BOOL:
			json.type = jbvBool;
			json.val.boolean = cdc_value_integer(value) != 0;
			return json;
		case CDC_TAG_INT:
			json.type = jbvNumeric;
			json.val.numeric = int64_to_numeric(cdc_value_integer(value));
			return json;
		case CDC_TAG_NUMERIC:
		case CDC_TAG_FLOAT4:
		case CDC_TAG_FLOAT8:
			return number_json(cdc_value_text(value));
		case CDC_TAG_DATE:
			return time_json(value, DATEOID);
		case CDC_TAG_TIMESTAMP:
			return time_json(value, TIMESTAMPOID);
		case CDC_TAG_TIMESTAMPTZ:
			return time_json(value, TIMESTAMPTZOID);
		case CDC_TAG_JSONB:
			if (literal)
				break;
			document = DatumGetJsonbP(cdc_value_native(value));
			if (!JsonbExtractScalar(&document->root, &json))
				JsonbToJsonbValue(document, &json);
			return json;
		default:
			break;
	}
	return cdc_json_string(cdc_string_bytes(cdc_value_text(value)));
}

/* NULL for NULL. */
char *
cdc_json_text(Jsonb *json)
{
	return json ? JsonbToCString(NULL, &json->root, (int) VARSIZE(json)) : NULL;
}

/* NULL for no text. */
Jsonb *
cdc_json_parse(CdcBytes text)
{
	if (text.len == 0)
		return NULL;
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(cdc_bytes_string(text))));
}

/* An object with one field. */
Jsonb *
cdc_json_object(const char *name, const char *text)
{
	JsonbPair pair = {cdc_json_string(cdc_string_bytes(name)),
					  cdc_json_string(cdc_string_bytes(text))};

	return JsonbValueToJsonb(&(JsonbValue){.type = jbvObject, .val.object = {1, &pair}});
}
