/*
 * equal.c
 *	  Comparing values across types, and of types that have no equality.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "codec/json.h"
#include "codec/ordered.h"
#include "common/guard.h"
#include "reconcile/equal.h"

typedef struct Parse
{
	CdcBytes text;
	Jsonb *json;
} Parse;

static bool same_datum(Oid type, Datum a, Datum b);

static bool
parse_json(void *arg)
{
	Parse *parse = arg;

	parse->json = cdc_json_parse(parse->text);
	return true;
}

/* NULL for text that jsonb cannot hold, such as json with \u0000. */
Jsonb *
cdc_try_json(CdcBytes text)
{
	Parse parse = {text};
	ErrorData *error;

	(void) cdc_guard(parse_json, &parse, &error);
	return parse.json;
}

static bool
same_json(Jsonb *a, Jsonb *b)
{
	/* Its order takes an empty array for a scalar's equal. */
	return a != NULL && b != NULL && JB_ROOT_IS_SCALAR(a) == JB_ROOT_IS_SCALAR(b) &&
		   compareJsonbContainers(&a->root, &b->root) == 0;
}

static bool
same_array(ArrayType *a, ArrayType *b)
{
	int ndims = ARR_NDIM(a);
	ArrayIterator first = array_create_iterator(a, 0, NULL);
	ArrayIterator second = array_create_iterator(b, 0, NULL);
	Datum values[2];
	bool nulls[2];

	if (ndims != ARR_NDIM(b) || memcmp(ARR_DIMS(a), ARR_DIMS(b), ndims * sizeof(int)) != 0 ||
		memcmp(ARR_LBOUND(a), ARR_LBOUND(b), ndims * sizeof(int)) != 0)
		return false;
	while (array_iterate(first, &values[0], &nulls[0]) &&
		   array_iterate(second, &values[1], &nulls[1]))
	{
		if (nulls[0] != nulls[1] ||
			(!nulls[0] && !same_datum(ARR_ELEMTYPE(a), values[0], values[1])))
			return false;
	}
	return true;
}

static bool
same_record(Oid type, HeapTupleHeader a, HeapTupleHeader b)
{
	TupleDesc desc = lookup_rowtype_tupdesc(type, -1);
	bool same = true;

	for (AttrNumber i = 1; same && i <= desc->natts; i++)
	{
		bool nulls[2];
		Datum first = GetAttributeByNum(a, i, &nulls[0]);
		Datum second = GetAttributeByNum(b, i, &nulls[1]);

		same = TupleDescAttr(desc, i - 1)->attisdropped ||
			   (nulls[0] == nulls[1] &&
				(nulls[0] || same_datum(TupleDescAttr(desc, i - 1)->atttypid, first, second)));
	}
	ReleaseTupleDesc(desc);
	return same;
}

/* Other types' "=" may overlook what matters: to it a month is 30 days, and a box its area. */
static bool
has_exact_equality(Oid type)
{
	return type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID ||
		   type_is_range(type) || type_is_multirange(type);
}

static bool
same_datum(Oid type, Datum a, Datum b)
{
	TypeCacheEntry *entry;
	Oid output;
	bool varlena;

	check_stack_depth();
	type = getBaseType(type);
	entry = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO);
	if (datum_image_eq(a, b, entry->typbyval, entry->typlen))
		return true;
	if (has_exact_equality(type))
		return DatumGetBool(FunctionCall2(&entry->eq_opr_finfo, a, b));
	if (type == JSONBOID)
		return same_json(DatumGetJsonbP(a), DatumGetJsonbP(b));
	if (type == JSONOID)
		return same_json(cdc_try_json(cdc_datum_bytes(a)), cdc_try_json(cdc_datum_bytes(b)));
	if (type == BPCHAROID)
		return datum_image_eq(DirectFunctionCall1(rtrim1, a), DirectFunctionCall1(rtrim1, b), false,
							  -1);
	if (type_is_array(type))
		return same_array(DatumGetArrayTypeP(a), DatumGetArrayTypeP(b));
	if (type_is_rowtype(type))
		return same_record(type, DatumGetHeapTupleHeader(a), DatumGetHeapTupleHeader(b));
	getTypeOutputInfo(type, &output, &varlena);
	return strcmp(OidOutputFunctionCall(output, a), OidOutputFunctionCall(output, b)) == 0;
}

static bool
same_ordered(CdcBytes a, CdcBytes b)
{
	StringInfoData first = cdc_small_buffer();
	StringInfoData second = cdc_small_buffer();

	cdc_put_ordered(&first, a);
	cdc_put_ordered(&second, b);
	return cdc_bytes_equal(cdc_buffer_bytes(&first), cdc_buffer_bytes(&second));
}

/* A type to read both values as: the target's, unless that would lose something. */
static Oid
common_type(const CdcType *source, const CdcType *target)
{
	if (target->tag == CDC_TAG_INT)
		return NUMERICOID;
	if (target->tag == CDC_TAG_DATE)
		return TIMESTAMPOID;
	if (target->tag == CDC_TAG_TEXT && !target->by_text)
		return source->base == BPCHAROID ? BPCHAROID : TEXTOID;

	/* A label that the target's type lacks is a difference, not an error. */
	return type_is_enum(target->base) ? TEXTOID : target->base;
}

static void
column_error_context(void *name)
{
	errcontext("comparing column \"%s\"", (const char *) name);
}

static bool
same_as_common_type(const CdcPairing *pairing, int place, CdcBytes source, CdcBytes target)
{
	ErrorContextCallback context = {error_context_stack, column_error_context,
									unconstify(char *, cdc_paired_column(pairing, place)->name)};
	CdcType type;
	CdcScope scope;
	bool isnull;
	bool same;

	cdc_type_init(&type,
				  common_type(&pairing->sides[CDC_SOURCE].types[place],
							  &pairing->sides[CDC_TARGET].types[place]),
				  -1);
	error_context_stack = &context;
	cdc_scope_for_type(&scope, pairing, type.base);
	same = same_datum(type.base, cdc_value_convert(&type, source, &isnull),
					  cdc_value_convert(&type, target, &isnull));
	cdc_scope_end(&scope);
	error_context_stack = context.previous;
	return same;
}

bool
cdc_same_value(const CdcPairing *pairing, int place, CdcBytes source, CdcBytes target)
{
	CdcTag tag = cdc_value_tag(source);
	CdcTag other = cdc_value_tag(target);
	CdcKind kind = cdc_tag_kind(tag);

	if (cdc_bytes_equal(source, target))
		return true;
	if (tag == CDC_TAG_NULL || other == CDC_TAG_NULL)
		return false;
	if (tag == other && tag == CDC_TAG_NUMERIC)
		return DatumGetBool(
			DirectFunctionCall2(numeric_eq, cdc_value_native(source), cdc_value_native(target)));
	if (tag == other && tag != CDC_TAG_FLOAT4 && tag != CDC_TAG_FLOAT8 && kind != CDC_KIND_TEXT)
		return false;
	if (kind == cdc_tag_kind(other) && kind != CDC_KIND_TEXT)
		return same_ordered(source, target);
	return same_as_common_type(pairing, place, source, target);
}

/* Either may be absent.  The target's may have further values at its end. */
bool
cdc_same_rows(const CdcPairing *pairing, CdcBytes source, CdcBytes target)
{
	if (cdc_bytes_equal(source, target))
		return true;
	if (source.len == 0 || target.len == 0)
		return false;
	for (int i = 0; i < pairing->ncolumns; i++)
	{
		CdcBytes theirs = cdc_get_bytes(&source);
		CdcBytes ours = cdc_get_bytes(&target);

		if (!cdc_bytes_equal(theirs, ours) && !cdc_same_value(pairing, i, theirs, ours))
			return false;
	}
	return true;
}
