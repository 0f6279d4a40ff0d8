/*
 * tree.c
 *	  Building the tree from the tokens of PostgreSQL's JSON lexer.
 */
#include "postgres.h"

#include "common/int.h"
#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "formats/tree.h"

#define NODES_AT_ONCE 64
#define CLIP_LEN 100

typedef struct Parser
{
	JsonLexContext *lex;
	CdcBytes text;
	int values;
	CdcNode *spare;
} Parser;

/* The start of a text, for an error message.  "%.100s" could cut a character in two. */
char *
cdc_clip(CdcBytes text)
{
	int len = text.len > 0 ? pg_mbcliplen(text.data, text.len, CLIP_LEN) : 0;

	return psprintf("%s%s", cdc_bytes_string(cdc_bytes(text.data, len)), len < text.len ? "..." : "");
}

static JsonLexContext *
make_lexer(CdcBytes text)
{
	return makeJsonLexContextCstringLen(NULL, text.data, text.len, GetDatabaseEncoding(), false);
}

/* The server's parser says it best. */
static void
report_syntax(const Parser *parser)
{
	JsonLexContext *lex = make_lexer(parser->text);
	JsonSemAction nothing = {0};
	JsonParseErrorType error = pg_parse_json(lex, &nothing);

	ereport(ERROR,
			(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			 errmsg("the message is not valid JSON"),
			 errdetail_internal("%s", cdc_clip(cdc_string_bytes(json_errdetail(error, lex)))),
			 errhint("Send one whole JSON value, with no Kafka key before it. COPY's text format "
					 "corrupts JSON escapes.")));
}

void
cdc_report_limit(const char *what, int limit)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("a message cannot have more than %d %s", limit, what)));
}

static inline void
advance(Parser *parser)
{
	if (json_lex(parser->lex) != JSON_SUCCESS)
		report_syntax(parser);
}

/* Returns the token's text. */
static inline CdcBytes
expect(Parser *parser, JsonTokenType type)
{
	const JsonLexContext *lex = parser->lex;
	CdcBytes token;

	if (lex->token_type != type)
		report_syntax(parser);
	token = cdc_bytes(lex->token_start, (int) (lex->token_terminator - lex->token_start));
	advance(parser);
	return token;
}

static pg_wchar
read_code_unit(CdcBytes *in)
{
	char bytes[2];

	(void) hex_decode(cdc_get_raw(in, 4).data, 4, bytes);
	return (uint8) bytes[0] << 8 | (uint8) bytes[1];
}

/* Reads what follows a backslash, which the lexer has checked. */
static pg_wchar
read_escape(CdcBytes *in)
{
	static const char letters[] = "bfnrt";
	char letter = (char) cdc_get_byte(in);
	const char *control = strchr(letters, letter);
	pg_wchar code;
	pg_wchar second;

	if (letter != 'u')
		return control ? "\b\f\n\r\t"[control - letters] : letter;
	code = read_code_unit(in);
	if (is_utf16_surrogate_first(code) && cdc_bytes_skip(in, CDC_NAME("\\u")) &&
		is_utf16_surrogate_second(second = read_code_unit(in)))
		return surrogate_pair_to_codepoint(code, second);
	if (is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
		ereport(ERROR,
				(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				 errmsg("a string has half of a Unicode surrogate pair")));
	return code;
}

static void
put_character(StringInfo text, pg_wchar code)
{
	unsigned char bytes[MAX_UNICODE_EQUIVALENT_STRING + 1] = {0};

	if (code < 0x80)
	{
		cdc_put_byte(text, code);
		return;
	}
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		unicode_to_utf8(code, bytes);
	else
		pg_unicode_to_server(code, bytes);
	cdc_put_raw(text, cdc_string_bytes((char *) bytes));
}

static CdcBytes
unescape(CdcBytes rest)
{
	StringInfoData text = cdc_small_buffer();

	while (rest.len > 0)
	{
		cdc_put_raw(&text, cdc_bytes_split(&rest, '\\'));
		if (rest.len > 0)
			put_character(&text, read_escape(&rest));
	}
	return cdc_buffer_bytes(&text);
}

static inline CdcBytes
unquote(CdcBytes token)
{
	CdcBytes inside = cdc_bytes(token.data + 1, token.len - 2);

	return cdc_bytes_find(inside, '\\') ? unescape(inside) : inside;
}

static CdcNode *parse_value(Parser *parser, int depth);

static void
parse_children(Parser *parser, CdcNode *node, JsonTokenType end, int depth)
{
	const char *start = parser->lex->token_start;
	CdcNode **link = &node->first;

	if (depth >= CDC_MAX_MESSAGE_DEPTH)
		cdc_report_limit("levels of nesting", CDC_MAX_MESSAGE_DEPTH);
	for (advance(parser); parser->lex->token_type != end; node->count++)
	{
		CdcBytes name = CDC_NO_BYTES;

		if (node->count > 0)
			(void) expect(parser, JSON_TOKEN_COMMA);
		if (node->kind == CDC_NODE_OBJECT)
		{
			name = unquote(expect(parser, JSON_TOKEN_STRING));
			(void) expect(parser, JSON_TOKEN_COLON);
		}
		*link = parse_value(parser, depth + 1);
		(*link)->name = name;
		link = &(*link)->next;
	}
	node->raw = cdc_bytes(start, (int) (parser->lex->token_terminator - start));
	advance(parser);
}

static CdcNode *
parse_value(Parser *parser, int depth)
{
	JsonTokenType type = parser->lex->token_type;
	CdcNode *node;

	if (parser->values++ % NODES_AT_ONCE == 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (parser->values > CDC_MAX_MESSAGE_VALUES)
			cdc_report_limit("values", CDC_MAX_MESSAGE_VALUES);
		parser->spare = palloc(sizeof(CdcNode) * NODES_AT_ONCE);
	}
	node = parser->spare++;
	*node = (CdcNode){0};
	switch (type)
	{
		case JSON_TOKEN_OBJECT_START:
			node->kind = CDC_NODE_OBJECT;
			parse_children(parser, node, JSON_TOKEN_OBJECT_END, depth);
			return node;
		case JSON_TOKEN_ARRAY_START:
			node->kind = CDC_NODE_ARRAY;
			parse_children(parser, node, JSON_TOKEN_ARRAY_END, depth);
			return node;
		case JSON_TOKEN_STRING:
			node->kind = CDC_NODE_STRING;
			break;
		case JSON_TOKEN_NUMBER:
			node->kind = CDC_NODE_NUMBER;
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			node->kind = CDC_NODE_BOOL;
			break;
		default:
			type = JSON_TOKEN_NULL;
			break;
	}
	node->raw = expect(parser, type);
	return node;
}

/* The text must outlive the tree. */
CdcNode *
cdc_tree_parse(CdcBytes text)
{
	Parser parser = {.lex = make_lexer(text), .text = text};
	CdcNode *root;

	if (text.len > CDC_MAX_MESSAGE_MB * 1024 * 1024)
		cdc_report_limit("megabytes", CDC_MAX_MESSAGE_MB);
	advance(&parser);
	root = parse_value(&parser, 0);
	if (parser.lex->token_type != JSON_TOKEN_END)
		report_syntax(&parser);
	return root;
}

/* NULL if there is none. */
CdcNode *
cdc_node_member(const CdcNode *object, CdcBytes name)
{
	for (cdc_each_child(child, object))
	{
		if (cdc_bytes_equal(child->name, name))
			return child;
	}
	return NULL;
}

/* NULL also if it is null. */
CdcNode *
cdc_node_field(const CdcNode *object, CdcBytes name)
{
	CdcNode *member = cdc_node_member(object, name);

	return cdc_node_is(member, CDC_NODE_NULL) ? NULL : member;
}

/* A string's contents, in which there may be zero bytes; other values as they are written. */
CdcBytes
cdc_node_text(const CdcNode *node)
{
	if (node == NULL)
		return CDC_NO_BYTES;
	return node->kind == CDC_NODE_STRING ? unquote(node->raw) : node->raw;
}

/* A string in which each character stands for one byte. */
CdcBytes
cdc_node_latin1(const CdcNode *node)
{
	CdcBytes rest = cdc_bytes(node->raw.data + 1, node->raw.len - 2);
	StringInfoData bytes = cdc_small_buffer();

	if (GetDatabaseEncoding() != PG_UTF8)
		rest = cdc_string_bytes(pg_server_to_any(cdc_bytes_string(rest), rest.len, PG_UTF8));
	while (rest.len > 0)
	{
		int len = pg_utf_mblen((const unsigned char *) rest.data);
		pg_wchar code = utf8_to_unicode((const unsigned char *) cdc_get_raw(&rest, len).data);

		if (code == '\\')
			code = read_escape(&rest);
		if (code > 0xFF)
			ereport(ERROR,
					(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
					 errmsg("binary data has character U+%04X, which is not a byte", code)));
		cdc_put_byte(&bytes, code);
	}
	return cdc_buffer_bytes(&bytes);
}

/* Whether it is a whole number, quoted or not, that fits. */
bool
cdc_node_integer(const CdcNode *node, int64 *number)
{
	CdcBytes digits = cdc_node_text(node);
	bool negative = cdc_bytes_skip(&digits, CDC_NAME("-"));
	int64 value = 0;

	for (int i = 0; i < digits.len; i++)
	{
		int digit = digits.data[i] - '0';

		if (digit < 0 || digit > 9 || pg_mul_s64_overflow(value, 10, &value) ||
			pg_add_s64_overflow(value, negative ? -digit : digit, &value))
			return false;
	}
	if (digits.len > 0)
		*number = value;
	return digits.len > 0;
}

/* Quoted or not. */
bool
cdc_node_is_true(const CdcNode *node)
{
	return cdc_is_word(cdc_node_text(node), "true");
}

static CdcBytes
number_without_exponent(CdcBytes number)
{
	Datum value;

	if (cdc_bytes_find(number, 'e') == NULL && cdc_bytes_find(number, 'E') == NULL)
		return number;
	value = DirectFunctionCall3(numeric_in, CStringGetDatum(cdc_bytes_string(number)),
								ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	return cdc_string_bytes(DatumGetCString(DirectFunctionCall1(numeric_out, value)));
}

/*
 * The same for a value that has been through jsonb, and without optional fields.
 * Event ids are made of it, so it must never change.
 */
uint64
cdc_node_hash(const CdcNode *node, uint64 seed)
{
	uint64 hash = seed;

	if (node == NULL)
		return hash;
	if (node->kind == CDC_NODE_NUMBER)
		return cdc_hash(number_without_exponent(node->raw), seed + node->kind);
	if (node->kind < CDC_NODE_ARRAY)
		return cdc_hash(cdc_node_text(node), seed + node->kind);
	CHECK_FOR_INTERRUPTS();
	for (cdc_each_child(child, node))
	{
		if (node->kind == CDC_NODE_ARRAY)
			hash = cdc_node_hash(child, hash);
		else if (!child->optional)
			hash += cdc_node_hash(child, cdc_hash(child->name, seed));
	}
	return cdc_hash(CDC_NO_BYTES, hash + node->kind);
}

/* For rows that a format spells in another way.  It has no JSON text. */
CdcNode *
cdc_object_create(void)
{
	CdcNode *object = palloc0(sizeof(CdcNode));

	object->kind = CDC_NODE_OBJECT;
	return object;
}

/* Adds a copy of the value, in front; NULL stands for null. */
CdcNode *
cdc_object_add(CdcNode *object, CdcBytes name, const CdcNode *value)
{
	CdcNode *field = palloc(sizeof(CdcNode));

	*field = value ? *value : (CdcNode){.kind = CDC_NODE_NULL, .raw = CDC_NAME("null")};
	field->name = name;
	field->next = object->first;
	object->first = field;
	object->count++;
	return field;
}
