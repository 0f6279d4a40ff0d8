/*
 * draft.c
 *	  Reading each value for its column.  Fields keep the names that they came with.
 */
#include "postgres.h"

#include "codec/json.h"
#include "ingest/draft.h"

typedef struct Object
{
	JsonbPair *pairs;
	int count;
} Object;

static bool
is_fault_of_message(int code)
{
	return ERRCODE_TO_CATEGORY(code) == ERRCODE_DATA_EXCEPTION ||
		   ERRCODE_TO_CATEGORY(code) == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   code == CDC_ERRCODE_AMBIGUOUS || code == ERRCODE_FEATURE_NOT_SUPPORTED;
}

/*
 * Like cdc_guard, for the decoders and this file.  They write nothing and hold
 * nothing when they refuse a message, so there is nothing for a subtransaction to
 * undo, and one for each message would cost as much as decoding it.
 */
bool
cdc_attempt(void (*work)(void *arg), void *arg, ErrorData **error)
{
	MemoryContext context = CurrentMemoryContext;

	*error = NULL;
	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		if (!is_fault_of_message(geterrcode()))
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		*error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	return *error == NULL;
}

static bool
is_placeholder(const CdcDraft *draft, const CdcNode *value)
{
	return draft->message->dialect->kafka_connect && value->kind >= CDC_NODE_STRING &&
		   cdc_is_placeholder(&draft->options->placeholder, value);
}

/* Debezium fills the rest of an old row that has only its key with nulls, zeros and blanks. */
static bool
is_filler(const CdcDraft *draft, const CdcNode *value)
{
	CdcBytes text = cdc_node_text(value);

	if (value->kind == CDC_NODE_NULL)
		return true;
	if (!draft->message->dialect->kafka_connect)
		return false;
	return value->kind == CDC_NODE_BOOL || value->kind >= CDC_NODE_ARRAY ||
		   strspn(cdc_bytes_string(text), "0.-:A= ") == (size_t) text.len ||
		   cdc_bytes_start_with(text, CDC_NAME("1970-01-01")) || is_placeholder(draft, value);
}

void
cdc_draft_find_keys(CdcDraft *draft)
{
	const CdcChange *change = draft->change;
	int nkeys = list_length(draft->lane->reg->key);
	int missing = nkeys;

	for (cdc_each_child(value, change->row))
	{
		int part = cdc_lane_field(draft->lane, value->name)->key_part;

		if (part < 0 || is_placeholder(draft, value))
			continue;
		missing -= draft->key[part] == NULL;
		draft->key[part] = value;
		if (missing == 0)
			break;
	}
	for (cdc_each_child(value, change->old))
	{
		const CdcLaneField *field = cdc_lane_field(draft->lane, value->name);

		if (field->key_part < 0)
			draft->has_old_row = draft->has_old_row ||
								 (!value->optional && !is_filler(draft, value));
		else if (!is_placeholder(draft, value) &&
				 !(value->kind == CDC_NODE_NULL && field->not_null))
			draft->old_key[field->key_part] = value;
	}

	/* Either image may leave out the parts that have not changed. */
	for (int i = 0; i < nkeys; i++)
	{
		if (draft->key[i] == NULL)
			draft->key[i] = draft->old_key[i];
		else if (draft->old_key[i] == NULL)
			draft->old_key[i] = draft->key[i];
		else if (!cdc_bytes_equal(draft->key[i]->raw, draft->old_key[i]->raw))
			draft->moves = true;
	}
}

uint64
cdc_draft_hash_key(const CdcDraft *draft, bool old, uint64 seed)
{
	for (int i = 0; i < list_length(draft->lane->reg->key); i++)
		seed = cdc_node_hash(old ? draft->old_key[i] : draft->key[i], seed);
	return seed;
}

/* In jsonb's order, which fields often have already.  The last of two with one name stays. */
static void
put_pair(Object *object, CdcBytes name, JsonbValue value)
{
	JsonbPair *pairs = object->pairs;
	int low = 0;
	int high = object->count;

	while (low < high)
	{
		int middle = (low + high) / 2;
		const JsonbValue *key = &pairs[middle].key;
		int order = key->val.string.len - name.len;

		if (order == 0)
			order = cdc_bytes_compare(cdc_bytes(key->val.string.val, name.len), name);
		if (order == 0)
		{
			pairs[middle].value = value;
			return;
		}
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	memmove(pairs + low + 1, pairs + low, sizeof(JsonbPair) * (object->count++ - low));
	pairs[low].key = cdc_json_string(name);
	pairs[low].value = value;
}

static Jsonb *
finish_object(const Object *object)
{
	JsonbValue json = {.type = jbvObject, .val.object = {object->count, object->pairs}};
	JsonbParseState *state = NULL;

	/* Only pushJsonbValue can unpack a document. */
	for (int i = 0; i < object->count; i++)
	{
		if (object->pairs[i].value.type == jbvBinary)
			return JsonbValueToJsonb(pushJsonbValue(&state, WJB_VALUE, &json));
	}
	return JsonbValueToJsonb(&json);
}

static void
read_field(CdcDraft *draft, Object *object, const CdcLaneField *field, const CdcNode *value)
{
	draft->column = value;
	put_pair(object, value->name,
			 cdc_read_value(draft->message->dialect,
							cdc_column_options(draft->options, value->name),
							&field->wanted, value));
	draft->column = NULL;
}

static Jsonb *
read_key(CdcDraft *draft, const CdcNode *const *key)
{
	JsonbPair pairs[INDEX_MAX_KEYS];
	Object object = {pairs};

	for (int i = 0; i < list_length(draft->lane->reg->key); i++)
	{
		if (key[i] != NULL)
			read_field(draft, &object, cdc_lane_field(draft->lane, key[i]->name), key[i]);
	}
	return object.count > 0 ? finish_object(&object) : NULL;
}

/* Returns the columns that the image names. */
static Bitmapset *
read_image(CdcDraft *draft, Object *object, const CdcNode *image)
{
	Bitmapset *named = NULL;

	for (cdc_each_child(value, image))
	{
		const CdcLaneField *field = cdc_lane_field(draft->lane, value->name);

		named = bms_add_member(named, field->attnum);
		if (field->attnum == 0 &&
			(value->optional || draft->lane->reg->unknown_columns == CDC_UNKNOWN_IGNORE))
			continue;
		if (is_placeholder(draft, value))
			draft->has_placeholders = true;
		else if (field->attnum != 0)
			read_field(draft, object, field, value);
		else
		{
			put_pair(object, value->name, cdc_sketch_value(value));
			draft->has_unknown_columns = true;
		}
	}
	return named;
}

static bool
omitted_is_null(const CdcDraft *draft, const CdcValueOptions *options)
{
	return options->omitted != 0 ? options->omitted == CDC_OMITTED_NULL :
								   draft->message->dialect->omits_nulls;
}

static Jsonb *
read_row(CdcDraft *draft)
{
	const CdcChange *change = draft->change;
	const CdcNode *old = draft->fill_from_old ? change->old : NULL;
	List *nullable = draft->options->columns != NIL ||
							 omitted_is_null(draft, &draft->options->values) ?
						 cdc_lane_nullable(draft->lane) :
						 NIL;
	int nkeys = list_length(draft->lane->reg->key);
	Object object = {palloc(sizeof(JsonbPair) * (change->row->count + (old ? old->count : 0) +
												 list_length(nullable) + nkeys))};
	Bitmapset *named = read_image(draft, &object, old);
	ListCell *cell;

	named = bms_join(named, read_image(draft, &object, change->row));
	for (int i = 0; change->old != NULL && i < nkeys; i++)
	{
		const CdcNode *part = draft->key[i];

		if (part != NULL && part == draft->old_key[i])
		{
			const CdcLaneField *field = cdc_lane_field(draft->lane, part->name);

			named = bms_add_member(named, field->attnum);
			read_field(draft, &object, field, part);
		}
	}
	foreach(cell, nullable)
	{
		const CdcLaneField *field = lfirst(cell);

		if (!bms_is_member(field->attnum, named) &&
			omitted_is_null(draft, cdc_column_options(draft->options, field->name)))
			put_pair(&object, field->name, (JsonbValue){.type = jbvNull});
	}
	return finish_object(&object);
}

/* After cdc_draft_find_keys.  The data is literal; see codec/json.h. */
void
cdc_draft_read(CdcDraft *draft)
{
	if (draft->change->op == CDC_OP_DELETE)
		draft->data = read_key(draft, draft->key);
	else if (draft->change->op != CDC_OP_TRUNCATE)
		draft->data = read_row(draft);
	if (draft->moves && !draft->fill_from_old)
		draft->old_key_data = read_key(draft, draft->old_key);
}
