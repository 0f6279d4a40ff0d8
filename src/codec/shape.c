/*
 * shape.c
 *	  Declaring, printing and comparing the types of versions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "codec/ordered.h"
#include "codec/shape.h"

static bool
is_version_type(const CdcType *type)
{
	return type->base == BPCHAROID || (!type->by_text && type->tag != CDC_TAG_BOOL &&
									   type->tag != CDC_TAG_BYTEA && type->tag != CDC_TAG_JSONB);
}

static void
check_part_count(int nparts)
{
	if (nparts >= CDC_MAX_VERSION_PARTS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a version cannot have more than %d parts", CDC_MAX_VERSION_PARTS)));
}

void
cdc_check_version_type(const CdcType *type)
{
	if (!is_version_type(type))
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("type %s cannot be a version", format_type_be(type->oid)),
				 errhint("Use a number, timestamp, date, pg_lsn, uuid or text, or several of them.")));
}

CdcShape *
cdc_shape_create(void)
{
	return palloc0(sizeof(CdcShape));
}

void
cdc_shape_add(CdcShape *shape, Oid type)
{
	CdcType *part = &shape->parts[shape->nparts];

	check_part_count(shape->nparts);
	cdc_type_init(part, getBaseType(type), -1);
	cdc_check_version_type(part);
	if (part->tag == CDC_TAG_TEXT)
		cdc_type_init(part, TEXTOID, -1);
	else if (part->tag == CDC_TAG_FLOAT4 || part->tag == CDC_TAG_FLOAT8)
		cdc_type_init(part, NUMERICOID, -1);
	part->context = GetMemoryChunkContext(shape);
	shape->nparts++;
}

/* From one integer to any number. */
void
cdc_shape_widen(CdcShape *shape)
{
	shape->nparts = 0;
	cdc_shape_add(shape, NUMERICOID);
}

bool
cdc_in_parentheses(CdcBytes text)
{
	return text.len >= 2 && text.data[0] == '(' && text.data[text.len - 1] == ')';
}

/* Turns "(a,b)", as a record prints, or "a,b" into text values. */
CdcBytes
cdc_split_parts(CdcBytes text)
{
	StringInfoData parts;
	StringInfoData part;
	bool quoted = false;
	int depth = 0;

	text = cdc_bytes_trim(text);
	if (cdc_in_parentheses(text))
		text = cdc_bytes(text.data + 1, text.len - 2);
	initStringInfo(&parts);
	initStringInfo(&part);
	for (int i = 0; i < text.len; i++)
	{
		char c = text.data[i];

		if (quoted && i + 1 < text.len && (c == '\\' || (c == '"' && text.data[i + 1] == '"')))
			cdc_put_byte(&part, text.data[++i]);
		else if (c == '"')
			quoted = !quoted;
		else if (c == ',' && !quoted && depth == 0)
		{
			cdc_put_tagged(&parts, CDC_TAG_TEXT, cdc_buffer_bytes(&part));
			resetStringInfo(&part);
		}
		else if (quoted || part.len > 0 || !scanner_isspace(c))
		{
			depth += quoted ? 0 : (c == '(') - (c == ')');
			cdc_put_byte(&part, c);
		}
	}
	cdc_put_tagged(&parts, CDC_TAG_TEXT, cdc_buffer_bytes(&part));
	return cdc_buffer_bytes(&parts);
}

/* Reads a list of type names. */
CdcShape *
cdc_shape_parse(const char *types)
{
	CdcShape *shape = cdc_shape_create();
	CdcBytes names = cdc_split_parts(cdc_string_bytes(types));

	while (names.len > 0)
	{
		char *name = cdc_bytes_string(cdc_bytes_trim(cdc_value_payload(cdc_get_bytes(&names))));
		Oid type;
		int32 typmod;

		if (pg_strcasecmp(name, "number") == 0)
			type = NUMERICOID;
		else if (pg_strcasecmp(name, "lsn") == 0)
			type = LSNOID;
		else
			parseTypeString(name, &type, &typmod, 0);
		cdc_shape_add(shape, type);
	}
	return shape;
}

char *
cdc_shape_text(const CdcShape *shape)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < shape->nparts; i++)
		appendStringInfo(&text, "%s%s", i > 0 ? ", " : "", format_type_be(shape->parts[i].oid));
	return text.data;
}

bool
cdc_shapes_comparable(const CdcShape *a, const CdcShape *b)
{
	if (a->nparts != b->nparts)
		return false;
	for (int i = 0; i < a->nparts; i++)
	{
		if (cdc_tag_kind(a->parts[i].tag) != cdc_tag_kind(b->parts[i].tag))
			return false;
	}
	return true;
}
