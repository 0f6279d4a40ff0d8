/*
 * wanted.c
 *	  Sorting types by how connectors encode them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "formats/values.h"

static const struct
{
	Oid type;
	CdcTypeClass class;
} built_in[] = {
	{BITOID, CDC_WANTS_BIT},
	{BOOLOID, CDC_WANTS_BOOL},
	{BYTEAOID, CDC_WANTS_BYTEA},
	{DATEOID, CDC_WANTS_DATE},
	{FLOAT4OID, CDC_WANTS_FLOAT},
	{FLOAT8OID, CDC_WANTS_FLOAT},
	{INT2OID, CDC_WANTS_INTEGER},
	{INT4OID, CDC_WANTS_INTEGER},
	{INT8OID, CDC_WANTS_INTEGER},
	{INTERVALOID, CDC_WANTS_INTERVAL},
	{JSONBOID, CDC_WANTS_JSON},
	{JSONOID, CDC_WANTS_JSON},
	{MONEYOID, CDC_WANTS_MONEY},
	{NUMERICOID, CDC_WANTS_NUMERIC},
	{POINTOID, CDC_WANTS_POINT},
	{TIMEOID, CDC_WANTS_TIME},
	{TIMESTAMPOID, CDC_WANTS_TIMESTAMP},
	{TIMESTAMPTZOID, CDC_WANTS_TIMESTAMPTZ},
	{TIMETZOID, CDC_WANTS_TIME},
	{UUIDOID, CDC_WANTS_UUID},
	{VARBITOID, CDC_WANTS_VARBIT},
};

/* An extension's type has no fixed OID. */
static CdcTypeClass
class_by_name(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	CdcTypeClass class = CDC_WANTS_TEXT;
	Form_pg_type form;

	if (!HeapTupleIsValid(tuple))
		return class;
	form = (Form_pg_type) GETSTRUCT(tuple);
	if (form->typtype == TYPTYPE_COMPOSITE)
		class = CDC_WANTS_COMPOSITE;
	else if (strcmp(NameStr(form->typname), "hstore") == 0)
		class = CDC_WANTS_HSTORE;
	else if (strcmp(NameStr(form->typname), "geometry") == 0 ||
			 strcmp(NameStr(form->typname), "geography") == 0)
		class = CDC_WANTS_GEOMETRY;
	ReleaseSysCache(tuple);
	return class;
}

/* Unlike the rest of this folder, it reads the catalog. */
CdcWanted
cdc_wanted(Oid type, int32 typmod)
{
	Oid base = getBaseTypeAndTypmod(type, &typmod);
	CdcWanted wanted = {CDC_WANTS_ARRAY, typmod};

	for (int i = 0; i < (int) lengthof(built_in); i++)
	{
		if (built_in[i].type == base)
			return (CdcWanted){built_in[i].class, typmod};
	}
	if (!type_is_array(base))
		return (CdcWanted){class_by_name(base), typmod};
	wanted.element = palloc(sizeof(CdcWanted));
	*wanted.element = cdc_wanted(get_element_type(base), typmod);
	return wanted;
}
