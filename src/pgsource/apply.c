/*
 * apply.c
 *	  From the stream's relations to members, and from their changes to the engine's calls.
 *
 * The source describes a relation once, before its first row.  So descriptions are kept for
 * all, and matched with a member only when there is a row for it.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/sql.h"
#include "input/report.h"
#include "pgsource/apply.h"
#include "pgsource/changes.h"
#include "pgsource/schema.h"

/* The engine keeps a few bits for each event of a round, so a huge transaction takes several. */
#define MAX_ROUND_EVENTS 1000000

typedef struct Table
{
	CdcMember *member;
	CdcDefinition *definition;
	CdcRowSender *sender; /* while it has events in the round */
} Table;

typedef struct StreamRelation
{
	Oid id;
	MemoryContext context; /* NULL until it has been described */
	CdcWalRelation description;
	Table *table; /* NULL if its changes are not wanted */
	int *fields;
	const CdcDefinition *fits; /* what "fields" is for */
} StreamRelation;

struct CdcTables
{
	CdcRunner *runner;
	CdcPgSource *source;
	CdcMemberState state;
	CdcTrouble *trouble;
	HTAB *relations;
	Oid described; /* the last relation, if no change has come since */
	MemoryContext member_context;
	int64 generation;

	MemoryContext round_context;
	MemoryContext scratch;
	List *calls;
	List *senders; /* of Table */
	int64 events;
	StringInfoData held;
};

CdcTables *
cdc_tables_create(CdcRunner *runner, CdcPgSource *source, CdcMemberState state, CdcTrouble *trouble)
{
	MemoryContext context = runner->context;
	MemoryContext old = MemoryContextSwitchTo(context);
	CdcTables *tables = palloc(sizeof(CdcTables));
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(StreamRelation),
					   .hcxt = context};

	*tables = (CdcTables){runner, source, state,
						  trouble, .generation = -1, .held = cdc_small_buffer()};
	MemoryContextSwitchTo(old);
	tables->relations = hash_create("cdc relations", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	tables->member_context = AllocSetContextCreate(context, "cdc members", ALLOCSET_DEFAULT_SIZES);
	tables->round_context = AllocSetContextCreate(context, "cdc senders", ALLOCSET_DEFAULT_SIZES);
	tables->scratch = AllocSetContextCreate(context, "cdc change", ALLOCSET_DEFAULT_SIZES);
	return tables;
}

static StreamRelation *
relation_numbered(CdcTables *tables, Oid id)
{
	bool found;
	StreamRelation *relation = hash_search(tables->relations, &id, HASH_ENTER, &found);

	if (!found)
		*relation = (StreamRelation){id};
	return relation;
}

bool
cdc_tables_describe(CdcTables *tables, const CdcWalMessage *message)
{
	StreamRelation *relation = relation_numbered(tables, message->relation);
	bool is_news = relation->context != NULL || relation->table == NULL;
	MemoryContext old;

	if (relation->context == NULL)
		relation->context = AllocSetContextCreate(tables->runner->context, "cdc relation", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(relation->context);
	old = MemoryContextSwitchTo(relation->context);
	relation->description = cdc_wal_relation(message);
	relation->fields = palloc(sizeof(int) * relation->description.count);
	relation->fits = NULL;
	tables->described = relation->id;
	MemoryContextSwitchTo(old);
	return is_news;
}

static void
load_members(CdcTables *tables)
{
	MemoryContext old = MemoryContextSwitchTo(tables->member_context);
	HASH_SEQ_STATUS scan;
	StreamRelation *relation;
	ListCell *cell;
	ListCell *leaf;

	for (hash_seq_init(&scan, tables->relations); (relation = hash_seq_search(&scan)) != NULL;)
	{
		relation->table = NULL;
		relation->fits = NULL;
	}
	MemoryContextReset(tables->member_context);
	foreach(cell, cdc_members(tables->runner->id))
	{
		Table *table = palloc0(sizeof(Table));

		table->member = lfirst(cell);
		if (table->member->state != tables->state ||
			(tables->state == CDC_MEMBER_COPYING && !cdc_member_is_ours(table->member)))
			continue;
		table->definition = cdc_unpack_definition(table->member->definition);
		foreach(leaf,
				lappend_oid(cdc_files_of(table->definition, NULL), (Oid) table->definition->id))
			relation_numbered(tables, lfirst_oid(leaf))->table = table;
	}
	MemoryContextSwitchTo(old);
}

void
cdc_tables_begin(CdcTables *tables)
{
	if (tables->generation != tables->runner->sub->tables_generation)
		load_members(tables);
	tables->generation = tables->runner->sub->tables_generation;
	resetStringInfo(&tables->held);
}

static void
blame(CdcTables *tables, const Table *table)
{
	tables->trouble->member = table ? table->member->number : 0;
}

static void
raise_doubt(CdcTables *tables, const char *why)
{
	tables->trouble->is_doubt = true;
	ereport(ERROR, (errcode(CDC_ERRCODE_RESTART), errmsg_internal("%s", why)));
}

static void
run_call(CdcTables *tables, CdcCall *call)
{
	ListCell *cell;

	MemoryContextSwitchTo(call->context);
	cdc_engine_run(call);
	foreach(cell, call->appliers)
	{
		const CdcApplier *applier = lfirst(cell);

		if (applier->counts.held > 0 && tables->held.len == 0)
			appendStringInfo(&tables->held, "Table %s: %s", cdc_sql_relation(applier->reg->relid),
							 cdc_describe_hold(applier->last_hold));
	}
	if (tables->runner->mode >= CDC_RUN_CALL && !cdc_stops_on_error(tables->runner->sub))
		cdc_report(call, PG_INT64_MAX, &(int64){0});
	cdc_call_end(call);
}

/* Applies the events gathered so far, and closes their targets. */
static void
run_round(CdcTables *tables)
{
	MemoryContext old = MemoryContextSwitchTo(tables->round_context);
	ListCell *cell;
	ListCell *call;

	foreach(cell, tables->senders)
	{
		blame(tables, lfirst(cell));
		cdc_sender_finish(((Table *) lfirst(cell))->sender);
		((Table *) lfirst(cell))->sender = NULL;
	}
	forboth(cell, tables->senders, call, tables->calls)
	{
		blame(tables, lfirst(cell));
		if (lfirst(call) != NULL)
			run_call(tables, lfirst(call));
	}
	blame(tables, NULL);
	MemoryContextSwitchTo(old);
	MemoryContextReset(tables->round_context);
	tables->senders = tables->calls = NIL;
	tables->events = 0;
}

static bool
takes_field(const CdcTarget *target, const char *name)
{
	int number = cdc_target_find_column(target, cdc_string_bytes(name));

	return (number >= 0 && cdc_column_is_known(&target->columns[number])) ||
		   cdc_is_excluded(&target->reg->options, cdc_string_bytes(name));
}

/* Targets that foreign keys tie together share a call, which is listed with the first. */
static void
open_table(CdcTables *tables, Table *table)
{
	MemoryContext old = MemoryContextSwitchTo(tables->round_context);
	CdcApplier *applier = NULL;
	CdcCall *call = NULL;
	ListCell *cell;

	cdc_check_right(table->member->target, CDC_WRITE);
	foreach(cell, tables->calls)
		applier = applier || lfirst(cell) == NULL ?
					  applier :
					  cdc_call_find(lfirst(cell), table->member->target);
	if (applier == NULL)
	{
		applier = cdc_call_begin(table->member->target, false);
		call = applier->call;
	}
	MemoryContextSwitchTo(tables->round_context);
	cdc_applier_open(applier);
	foreach(cell, applier->reg->options.unknown_columns != CDC_UNKNOWN_IGNORE ?
					  table->definition->columns :
					  NIL)
	{
		const char *name = ((CdcSourceColumn *) lfirst(cell))->name;

		if (!takes_field(applier->target, name))
			raise_doubt(tables, psprintf("Its target has lost column \"%s\".", name));
	}
	table->sender = cdc_sender_begin(applier, table->definition, tables->source->subscription);
	tables->senders = lappend(tables->senders, table);
	tables->calls = lappend(tables->calls, call);
	MemoryContextSwitchTo(old);
}

/* The rows no longer have the member's definition.  The catalog may be several changes ahead. */
static void
follow_change(CdcTables *tables, StreamRelation *relation)
{
	CdcConnection *control = cdc_control(tables->source);
	Table *table = relation->table;
	CdcDefinition *now = cdc_current_definition(tables->source, control, table->definition->id);
	CdcDefinition *then = now ? cdc_definition_between(&relation->description, table->definition,
													   now) :
								NULL;
	const char *doubt = then ? cdc_doubt_about(control, table->definition, now) :
							   "Its columns have changed several times.";
	MemoryContext old;

	if (doubt != NULL || (doubt = cdc_doubt_about(control, table->definition, then)) != NULL)
		raise_doubt(tables, doubt);
	run_round(tables);
	cdc_runner_lock(tables->runner);
	blame(tables, table);
	cdc_follow_definition(tables->runner->sub, table->member, then);
	cdc_member_save(tables->runner->sub, table->member);
	cdc_subscription_save(tables->runner->sub);

	old = MemoryContextSwitchTo(tables->member_context);
	table->member->definition = DatumGetByteaPCopy(PointerGetDatum(table->member->definition));
	table->definition = cdc_unpack_definition(table->member->definition);
	MemoryContextSwitchTo(old);
	(void) cdc_relation_fits(&relation->description, table->definition, relation->fields);
}

/* In the order of the definition's columns. */
static CdcBytes *
arrange(const StreamRelation *relation, const CdcBytes *values)
{
	CdcBytes *row = palloc(sizeof(CdcBytes) * relation->description.count);

	for (int i = 0; i < relation->description.count; i++)
		row[i] = values[relation->fields[i]];
	return row;
}

/*
 * An update that brings a row into a filter comes as an insert, but still without the large
 * values that it left alone.  Should one have changed since, the stream will say so.
 */
static void
fetch_unchanged(CdcTables *tables, const CdcDefinition *table, CdcBytes *row)
{
	StringInfoData list = cdc_small_buffer();
	StringInfoData key = cdc_small_buffer();
	PGresult *found;
	int count = 0;
	ListCell *cell;

	foreach(cell, table->columns)
	{
		const CdcSourceColumn *column = lfirst(cell);
		CdcBytes value = row[foreach_current_index(cell)];

		if (value.len == CDC_UNCHANGED)
			appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", quote_identifier(column->name));
		else if (column->key_place > 0)
			appendStringInfo(&key, "%s%s = %s", count++ > 0 ? " AND " : "", quote_identifier(column->name),
							 quote_literal_cstr(cdc_bytes_string(value)));
	}
	if (list.len == 0)
		return;
	found = count > 0 && count == list_length(cdc_key_columns(table)) ?
				cdc_queryf(cdc_control(tables->source), "SELECT %s FROM %s WHERE %s", list.data,
						   cdc_table_sql(table), key.data) :
				NULL;
	if (PQntuples(found) != 1)
		raise_doubt(tables, "A row has entered the filter without all of its values.");
	for (int i = 0, field = 0; i < list_length(table->columns); i++)
	{
		if (row[i].len == CDC_UNCHANGED)
			row[i] = cdc_string_bytes(cdc_result_text(found, 0, field++));
	}
}

static void
send_change(CdcTables *tables, Table *table, const CdcRowChange *change)
{
	if (table->sender == NULL)
		open_table(tables, table);
	cdc_sender_add(table->sender, change);
	if (++tables->events >= MAX_ROUND_EVENTS)
		run_round(tables);
}

/*
 * A partition's rows may come under its root's name, but the first follows the partition's own
 * description.  One that we do not know could be gone again before the catalog is next read.
 */
static void
check_partition(CdcTables *tables, const Table *table)
{
	if (OidIsValid(tables->described) && table->definition->is_partitioned &&
		relation_numbered(tables, tables->described)->table != table)
		raise_doubt(tables, "Its partitions have changed.");
}

static void
change_row(CdcTables *tables, const CdcWalMessage *message, CdcMoment moment)
{
	StreamRelation *relation = hash_search(tables->relations, &message->relation, HASH_FIND, NULL);
	CdcRowChange change = {message->kind == CDC_WAL_INSERT ? CDC_OP_INSERT :
						   message->kind == CDC_WAL_UPDATE ?
															 CDC_OP_UPDATE :
															 CDC_OP_DELETE,
						   moment};
	CdcBytes *values;
	int count;

	if (relation == NULL || relation->context == NULL)
		cdc_protocol_error("a row of a table that it has not described");
	if (relation->table == NULL)
		return;
	count = relation->description.count;
	values = palloc(sizeof(CdcBytes) * count * 2);
	blame(tables, relation->table);
	check_partition(tables, relation->table);
	if (relation->fits != relation->table->definition &&
		!cdc_relation_fits(&relation->description, relation->table->definition, relation->fields))
		follow_change(tables, relation);
	relation->fits = relation->table->definition;

	if (cdc_wal_rows(message, count, values, values + count))
		change.old = arrange(relation, values);
	if (change.op != CDC_OP_DELETE)
		change.row = arrange(relation, values + count);
	if (change.op == CDC_OP_INSERT && relation->fits->filter[0] != '\0')
		fetch_unchanged(tables, relation->fits, unconstify(CdcBytes *, change.row));
	send_change(tables, relation->table, &change);
}

static void
truncate_tables(CdcTables *tables, const CdcWalMessage *message, CdcMoment moment)
{
	List *truncated = cdc_wal_truncated(message);
	ListCell *cell;

	foreach(cell, truncated)
	{
		Table *table = relation_numbered(tables, lfirst_oid(cell))->table;

		if (table == NULL)
			continue;
		blame(tables, table);
		if (table->definition->id != lfirst_oid(cell))
			raise_doubt(tables, "A partition has been truncated.");
		send_change(tables, table, &(CdcRowChange){CDC_OP_TRUNCATE, moment});
	}
}

void
cdc_tables_change(CdcTables *tables, const CdcWalMessage *message, CdcMoment moment)
{
	MemoryContext old = MemoryContextSwitchTo(tables->scratch);

	if (message->kind == CDC_WAL_TRUNCATE)
		truncate_tables(tables, message, moment);
	else
		change_row(tables, message, moment);
	tables->described = InvalidOid;
	blame(tables, NULL);
	MemoryContextSwitchTo(old);
	MemoryContextReset(tables->scratch);
}

const char *
cdc_tables_finish(CdcTables *tables)
{
	run_round(tables);
	return tables->held.len > 0 ? tables->held.data : NULL;
}
