/*
 * mysql.c
 *	  What a MySQL type means for its values, and which of ours can hold them.
 */
#include "postgres.h"

#include "formats/mysql.h"

typedef struct Kind
{
	const char *name;
	const char *sql_type;
	const char *if_unsigned;
	CdcEncoding encoding;
} Kind;

static const Kind kinds[] = {
	{"int", "integer", "bigint"},
	{"varchar", "text", NULL, CDC_AS_PRINTED},
	{"bigint", "bigint", "numeric(20,0)"},
	{"integer", "integer", "bigint"},
	{"mediumint", "integer"},
	{"smallint", "smallint", "integer"},
	{"tinyint", "smallint"},
	{"year", "smallint"},
	{"serial", "numeric(20,0)"},
	{"bool", "boolean"},
	{"boolean", "boolean"},
	{"bit", "numeric(20,0)"},
	{"decimal", "numeric"},
	{"numeric", "numeric"},
	{"float", "real"},
	{"double", "float8"},
	{"real", "float8"},
	{"date", "date"},
	{"datetime", "timestamp"},
	{"timestamp", "timestamp"},
	{"time", "time"},
	{"json", "jsonb"},
	{"enum", "text", NULL, CDC_AS_ORDINAL},
	{"set", "text", NULL, CDC_AS_MASK},
	{"char", "text", NULL, CDC_AS_PRINTED},
	{"binary", "bytea", NULL, CDC_AS_BYTES},
	{"varbinary", "bytea", NULL, CDC_AS_BYTES},
	{"tinyblob", "bytea", NULL, CDC_AS_BYTES},
	{"blob", "bytea", NULL, CDC_AS_BYTES},
	{"mediumblob", "bytea", NULL, CDC_AS_BYTES},
	{"longblob", "bytea", NULL, CDC_AS_BYTES},
	{"geometry", "bytea", NULL, CDC_AS_BYTES},
	{"geometrycollection", "bytea", NULL, CDC_AS_BYTES},
	{"geomcollection", "bytea", NULL, CDC_AS_BYTES},
	{"point", "bytea", NULL, CDC_AS_BYTES},
	{"multipoint", "bytea", NULL, CDC_AS_BYTES},
	{"linestring", "bytea", NULL, CDC_AS_BYTES},
	{"multilinestring", "bytea", NULL, CDC_AS_BYTES},
	{"polygon", "bytea", NULL, CDC_AS_BYTES},
	{"multipolygon", "bytea", NULL, CDC_AS_BYTES},
	{NULL, "text"},
};

/* Takes the type's first word. */
static const Kind *
read_kind(CdcBytes *type)
{
	const Kind *kind = kinds;
	CdcBytes word = cdc_bytes(type->data, 0);

	while (word.len < type->len && isalpha((unsigned char) type->data[word.len]))
		word.len++;
	while (kind->name != NULL && !cdc_bytes_equal_folded(word, cdc_string_bytes(kind->name)))
		kind++;
	(void) cdc_get_raw(type, word.len);
	return kind;
}

CdcDeclared
cdc_mysql_describe(const CdcNode *type)
{
	CdcBytes rest = cdc_node_text(type);
	CdcDeclared declared = {read_kind(&rest)->encoding};

	if ((declared.encoding == CDC_AS_ORDINAL || declared.encoding == CDC_AS_MASK) &&
		cdc_bytes_find(rest, '\''))
		declared.labels = rest;
	return declared;
}

const char *
cdc_mysql_sql_type(const CdcNode *type)
{
	CdcBytes rest = cdc_node_text(type);
	const Kind *kind = read_kind(&rest);
	char *details = cdc_bytes_string(rest);

	if (kind->if_unsigned && (strstr(details, "unsigned") || strstr(details, "UNSIGNED")))
		return kind->if_unsigned;
	if (strcmp(kind->sql_type, "numeric") == 0 && details[0] == '(')
		return psprintf("numeric%.*s", (int) strspn(details, "(0123456789, )"), details);
	return kind->sql_type;
}

/* Takes the next quoted label.  Returns false at the end. */
static bool
read_label(CdcBytes *rest, StringInfo label)
{
	(void) cdc_bytes_split(rest, '\'');
	if (rest->len == 0)
		return false;
	label->len = 0;
	cdc_put_raw(label, cdc_bytes_split(rest, '\''));
	while (cdc_bytes_skip(rest, CDC_NAME("'")))
	{
		cdc_put_byte(label, '\'');
		cdc_put_raw(label, cdc_bytes_split(rest, '\''));
	}
	return true;
}

/* The labels that an ordinal or a mask stands for.  Zero is MySQL's empty string. */
CdcBytes
cdc_mysql_labels(const CdcDeclared *declared, uint64 number)
{
	StringInfoData chosen = cdc_small_buffer();
	StringInfoData label = cdc_small_buffer();
	CdcBytes rest = declared->labels;
	uint64 left = number;

	while (left != 0 && read_label(&rest, &label))
	{
		bool is_mask = declared->encoding == CDC_AS_MASK;

		if (is_mask ? (left & 1) != 0 : left == 1)
		{
			if (chosen.len > 0)
				cdc_put_byte(&chosen, ',');
			cdc_put_raw(&chosen, cdc_buffer_bytes(&label));
		}
		left = is_mask ? left >> 1 : left - 1;
	}
	if (left != 0)
		ereport(ERROR,
				(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				 errmsg("%llu stands for none of the labels %s", (unsigned long long) number,
						cdc_clip(declared->labels))));
	return cdc_buffer_bytes(&chosen);
}
