/*
 * debezium.c
 *	  Debezium's envelope, and the row that ExtractNewRecordState leaves of it.
 */
#include "postgres.h"

#include "formats/debezium.h"

/* Takes off Kafka Connect's wrapper, if there is one.  NULL for a tombstone. */
static CdcNode *
unwrap(CdcNode *root, const CdcNode **schema)
{
	CdcNode *payload = root->count <= 2 ? cdc_node_member(root, CDC_NAME("payload")) : NULL;
	const CdcNode *declared = cdc_node_member(root, CDC_NAME("schema"));

	*schema = NULL;
	if (payload == NULL || (root->count == 2 && declared == NULL) ||
		(payload->kind != CDC_NODE_OBJECT && payload->kind != CDC_NODE_NULL))
		return root;
	*schema = declared;
	return payload->kind == CDC_NODE_NULL ? NULL : payload;
}

static bool
is_heartbeat(const CdcNode *payload)
{
	for (cdc_each_child(field, payload))
	{
		if (!cdc_is_word(field->name, "ts_ms") && !cdc_is_word(field->name, "ts_us") &&
			!cdc_is_word(field->name, "ts_ns"))
			return false;
	}
	return payload->count > 0;
}

/* Both formats share their topics with these. */
static CdcMessageKind
kind_without_op(const CdcNode *payload)
{
	CdcBytes status = cdc_field_text(payload, "status");

	if (payload == NULL)
		return CDC_MESSAGE_TOMBSTONE;
	if (is_heartbeat(payload))
		return CDC_MESSAGE_HEARTBEAT;
	if ((cdc_is_word(status, "BEGIN") || cdc_is_word(status, "END")) &&
		cdc_node_member(payload, CDC_NAME("data_collections")))
		return CDC_MESSAGE_MARKER;
	if (cdc_node_is(cdc_field(payload, "source"), CDC_NODE_OBJECT) &&
		(cdc_field(payload, "ddl") || cdc_field(payload, "tableChanges") ||
		 cdc_field(payload, "historyRecord")))
		return CDC_MESSAGE_SCHEMA;
	return CDC_MESSAGE_CHANGES;
}

void
cdc_decode_debezium(CdcNode *root, CdcMessage *message)
{
	const CdcNode *schema;
	CdcNode *payload = unwrap(root, &schema);
	CdcBytes op = cdc_field_text(payload, "op");
	CdcChange *change;

	if (op.len == 0)
	{
		CdcBytes status = cdc_field_text(payload, "status");

		message->kind = kind_without_op(payload);
		if (cdc_is_word(status, "BEGIN") || cdc_is_word(status, "END") || cdc_field(payload, "ddl"))
			message->kind = status.len > 0 ? CDC_MESSAGE_MARKER : CDC_MESSAGE_SCHEMA;
		if (message->kind != CDC_MESSAGE_CHANGES)
			return;
		op = cdc_require_text(payload, "op", "debezium, and not debezium-flat");
	}
	if (cdc_is_word(op, "m"))
	{
		message->kind = CDC_MESSAGE_MARKER;
		return;
	}
	change = cdc_add_change(message, op, cdc_field(payload, "after"), cdc_field(payload, "before"));
	cdc_debezium_read_source(cdc_field(payload, "source"), op, message, change);
	if (schema != NULL)
	{
		const CdcNode *after = cdc_connect_field(schema, CDC_NAME("after"));
		const CdcNode *before = cdc_connect_field(schema, CDC_NAME("before"));

		cdc_connect_declare(change->row, after);
		cdc_connect_declare(change->old, before ? before : after);
	}
}

/* Gathers the fields that the transform adds, under the names that "source" gives them. */
static CdcNode *
added_fields(CdcNode *row)
{
	CdcNode *source = cdc_object_create();

	for (cdc_each_child(field, row))
	{
		CdcBytes name = field->name;

		if (!cdc_bytes_skip(&name, CDC_NAME("__")))
			continue;
		field->optional = true;
		(void) cdc_bytes_skip(&name, CDC_NAME("source_"));
		(void) cdc_object_add(source, name, field);
	}
	return source;
}

void
cdc_decode_debezium_flat(CdcNode *root, CdcMessage *message)
{
	const CdcNode *schema;
	CdcNode *row = unwrap(root, &schema);
	CdcNode *source = added_fields(row);
	CdcBytes op = cdc_field_text(source, "op");

	if (op.len == 0)
	{
		message->kind = kind_without_op(row);
		if (message->kind != CDC_MESSAGE_CHANGES)
			return;
		if (cdc_field(row, "op") && cdc_node_member(row, CDC_NAME("after")) &&
			cdc_node_member(row, CDC_NAME("before")))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("the message is a whole Debezium envelope"),
					 errhint("Send it as format debezium.")));
		op = CDC_NAME("upsert");
	}
	if (cdc_node_is_true(cdc_field(source, "deleted")))
		op = CDC_NAME("d");
	cdc_debezium_read_source(source, op, message, cdc_add_change(message, op, row, NULL));
	cdc_connect_declare(row, schema);
}
