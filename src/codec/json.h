/*
 * json.h
 *	  Between JSON and column values.
 *
 * JSON null is SQL NULL, so plain JSON cannot say that a json column holds
 * null.  In "literal" data a string given for such a column is JSON text.
 */
#ifndef CDC_JSON_H
#define CDC_JSON_H

#include "utils/jsonb.h"

#include "codec/value.h"

/* Walks the fields of an object, in a fifth of the time that a JsonbIterator takes. */
typedef struct CdcFields
{
	const JEntry *entries; /* names, then values */
	const char *data;
	int count;
	int next;
	uint32 name_at;
	uint32 value_at;
} CdcFields;

extern CdcFields cdc_json_fields(const Jsonb *object);
extern bool cdc_next_field(CdcFields *fields, CdcBytes *name, JsonbValue *value);
extern Datum cdc_json_datum(CdcType *type, JsonbValue *json, bool literal, bool *isnull);
extern bool cdc_put_plain_json(StringInfo buf, const CdcType *type, const JsonbValue *json);
extern JsonbValue cdc_value_json(CdcBytes value, bool literal);
extern JsonbValue cdc_json_string(CdcBytes text);
extern char *cdc_json_text(Jsonb *json);
extern Jsonb *cdc_json_parse(CdcBytes text);
extern Jsonb *cdc_json_object(const char *name, const char *text);

/* False for NULL and for JSON null. */
static inline bool
cdc_json_is_given(Jsonb *json)
{
	JsonbValue scalar;

	return json != NULL && (!JB_ROOT_IS_SCALAR(json) || !JsonbExtractScalar(&json->root, &scalar) ||
							scalar.type != jbvNull);
}

#endif
