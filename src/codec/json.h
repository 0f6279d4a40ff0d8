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

extern Datum cdc_json_datum(CdcType *type, JsonbValue *json, bool literal, bool *isnull);
extern JsonbValue cdc_value_json(CdcBytes value, bool literal);
extern JsonbValue cdc_json_string(CdcBytes text);
extern char *cdc_json_text(Jsonb *json);
extern Jsonb *cdc_json_parse(CdcBytes text);

#endif
