/*
 * ingest.c
 *	  Decode, route, identify, place, read the values, stage.
 *
 * The steps that a message can make fail run under cdc_attempt and write nothing.
 * Notes, holds and events are written between them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "common/guard.h"
#include "common/hooks.h"
#include "ingest/commits.h"
#include "ingest/epochs.h"
#include "ingest/held.h"
#include "ingest/identity.h"
#include "ingest/ingest.h"
#include "ingest/inserts.h"
#include "ingest/rekey.h"
#include "ingest/restart.h"
#include "ingest/route.h"
#include "ingest/snapshots.h"
#include "ingest/tally.h"
#include "ingest/tombstones.h"
#include "input/stager.h"
#include "message/decoded_row.h"
#include "message/notes.h"
#include "message/reread.h"
#include "message/scrub.h"
#include "message/truncates.h"
#include "store/holds.h"

/* One transaction in so many removes old notes and adds up the tallies. */
#define TIDY_EVERY 16

struct CdcIngest
{
	MemoryContext context;
	MemoryContext message_context;
	MemoryContext change_context;
	CdcStager *stager;
	CdcRouter router;
	CdcLastCommit last_commit;
	List *tallies;
	List *destinations;
	CdcTargetMaker *maker; /* or NULL */

	int awaiting;	/* whether any held message awaits a note; -1 if not known yet */
	List *released; /* their ids, to be tried after the message in hand */

	int64 staged;
	int64 held;
	TimestampTz began_at;
	char *last_problem;
};

/* The message in hand, and the change. */
typedef struct Job
{
	CdcRawMessage raw;
	CdcMessage message;
	CdcChange as_sent;	  /* before its position was worked on */
	CdcTargetDesc *first; /* of its target */
	CdcDecodedRow decoded;
	CdcDelivery event;
	uint64 held_identity;
	CdcObstacle obstacle;
} Job;

static const char *const skipped_kinds[] = {
	[CDC_MESSAGE_BLANK] = "blank",
	[CDC_MESSAGE_TOMBSTONE] = "tombstone",
	[CDC_MESSAGE_HEARTBEAT] = "heartbeat",
	[CDC_MESSAGE_MARKER] = "marker",
	[CDC_MESSAGE_SCHEMA] = "schema",
};

/* It belongs to the current memory context. */
CdcIngest *
cdc_ingest_begin(void)
{
	CdcIngest *ingest = palloc0(sizeof(CdcIngest));

	ingest->context = ingest->router.context = CurrentMemoryContext;
	ingest->message_context =
		AllocSetContextCreate(CurrentMemoryContext, "cdc message", 64 * 1024, 64 * 1024,
							  ALLOCSET_DEFAULT_MAXSIZE);
	ingest->change_context =
		AllocSetContextCreate(CurrentMemoryContext, "cdc change", ALLOCSET_DEFAULT_SIZES);
	ingest->stager = cdc_stager_create();
	ingest->awaiting = -1;
	ingest->began_at = GetCurrentTimestamp();
	return ingest;
}

static void
skip(CdcIngest *ingest, const Job *job, const char *kind)
{
	MemoryContext old = MemoryContextSwitchTo(ingest->context);

	ingest->tallies = cdc_tally_add(ingest->tallies, &job->raw, kind);
	MemoryContextSwitchTo(old);
}

/* A note has been made, unless the subject is empty. */
static void
release_awaiting(CdcIngest *ingest, Oid target, CdcBytes subject)
{
	MemoryContext old;
	ListCell *cell;
	List *ids;

	if (subject.len > 0 && ingest->awaiting < 0)
		ingest->awaiting = cdc_any_message_awaits();
	if (subject.len == 0 || ingest->awaiting == 0)
		return;
	ids = cdc_messages_awaiting(target, subject);
	old = MemoryContextSwitchTo(ingest->context);
	foreach(cell, ids)
		ingest->released =
			lappend(ingest->released, memcpy(palloc(sizeof(int64)), lfirst(cell), sizeof(int64)));
	MemoryContextSwitchTo(old);
}

static void
identify_held(void *arg)
{
	Job *job = arg;

	job->held_identity = cdc_held_identity(&job->raw, job->decoded.change ? &job->as_sent : NULL);
}

/* For a message that could not be decoded, and so has not been routed. */
static CdcBytes
scrub_unrouted(CdcIngest *ingest, const Job *job, CdcBytes text)
{
	CdcChange guess = {0};
	ListCell *cell;

	if (job->decoded.change != NULL)
		return text;
	cdc_split_table_name(cdc_guess_table(text), &guess);
	cdc_name_table(job->raw.options->table, &guess);
	cdc_name_table(job->raw.options->topic, &guess);
	foreach(cell, cdc_route(&ingest->router, job->raw.sender, guess.table)->targets)
	{
		const CdcRegistration *reg = cdc_registration_read(lfirst_oid(cell), NULL);

		text = reg ? cdc_scrub(&job->raw, text, &reg->options) : text;
	}
	return text;
}

/* Holds the change in hand, or the whole message if there is none. */
static void
hold(CdcIngest *ingest, Job *job)
{
	const CdcChange *change = job->decoded.change;
	CdcRawMessage part = job->raw;
	ErrorData *error;

	if (change != NULL)
		part.text = cdc_excerpt(&job->message, change, &part.places_before);
	if (change != NULL && job->as_sent.position.kind == CDC_POSITION_IN_TRANSACTION)
		part.commit = job->as_sent.position.parts[0].small;
	if (job->decoded.desc != NULL)
		part.target = job->decoded.desc->reg->relid;
	if (OidIsValid(part.target))
		part.text = cdc_scrub(&part, part.text,
							  &cdc_router_desc(&ingest->router, part.target)->reg->options);
	else
		part.text = scrub_unrouted(ingest, job, part.text);
	if (!cdc_attempt(identify_held, job, &error))
		job->held_identity = cdc_held_identity(&part, NULL);
	job->raw.hold = 0;
	if (!cdc_hold_message(&part, &job->obstacle, job->held_identity))
		return;

	ingest->held++;
	if (job->obstacle.awaits.len > 0)
		ingest->awaiting = true;
	if (ingest->last_problem != NULL && job->obstacle.awaits.len > 0)
		return;
	if (ingest->last_problem != NULL)
		pfree(ingest->last_problem);
	ingest->last_problem = MemoryContextStrdup(
		ingest->context, psprintf("A message (%s): %s", job->obstacle.reason, job->obstacle.detail));
}

static bool
attempt(void (*step)(void *job), Job *job)
{
	const CdcNode *column;
	ErrorData *error;

	if (cdc_attempt(step, job, &error))
		return true;
	column = job->decoded.column;
	job->obstacle = (CdcObstacle){CDC_REASON_BAD_MESSAGE, cdc_error_text(error)};
	if (column != NULL)
		job->obstacle = (CdcObstacle){
			error->sqlerrcode == CDC_ERRCODE_AMBIGUOUS ?
				CDC_REASON_AMBIGUOUS_VALUE :
				CDC_REASON_BAD_VALUE,
			psprintf("column \"%s\": %s", cdc_clip(column->name), job->obstacle.detail)};
	return false;
}

static void
decode(void *arg)
{
	Job *job = arg;

	if (job->raw.text.data == NULL)
		job->raw.text = CDC_NAME("null");
	job->message = (CdcMessage){job->raw.text, job->raw.places_before,
								job->raw.options->order_by_seq != 0, job->raw.options,
								job->raw.parsed, job->raw.parsed_key};
	cdc_decode(job->raw.format, &job->message);
}

static void
find_feed(void *arg)
{
	CdcDecodedRow *decoded = &((Job *) arg)->decoded;

	cdc_decoded_mark_excluded(decoded);
	decoded->feed = cdc_feed_name(decoded);
}

/* This hashes all that the later steps will, so they cannot fail at it. */
static void
identify(void *arg)
{
	Job *job = arg;

	cdc_decoded_find_keys(&job->decoded);
	cdc_identify(&job->raw, &job->decoded, &job->event);
	if (job->decoded.has_old_row || job->decoded.moves)
		(void) cdc_node_hash(job->decoded.change->old, 0);
}

static void
read_values(void *arg)
{
	cdc_decoded_read(&((Job *) arg)->decoded);
}

/* Debezium's delete and insert for a key change.  False if the change must be held. */
static bool
pair_up(CdcIngest *ingest, Job *job, CdcWhichRow which)
{
	CdcDecodedRow *decoded = &job->decoded;

	if (job->message.rekeying != CDC_REKEY_BY_PAIR || decoded->change->snapshot ||
		decoded->desc->reg->options.keyless)
		return true;
	decoded->pair = job->as_sent.position.pair;
	if (decoded->change->op == CDC_OP_INSERT)
		return cdc_pair_insert(decoded, &job->obstacle);
	if (decoded->change->op != CDC_OP_DELETE)
		return true;
	release_awaiting(ingest, decoded->desc->reg->relid, cdc_note_delete(decoded, which));
	return cdc_pair_delete(decoded, &job->obstacle);
}

/*
 * An event keeps its message if reading that again could matter: if it may be held
 * for its values, key, version or source.  For all it would add a third to the time.
 */
static bool
needs_message(const CdcDecodedRow *decoded)
{
	int nparts = decoded->desc->reg->options.shape->nparts;

	return decoded->is_doubtful || (nparts != 0 && nparts != CDC_POSITION_PARTS) ||
		   decoded->desc->judges_values || decoded->old_key_data != NULL ||
		   decoded->change->position.kind == CDC_POSITION_NONE ||
		   decoded->change->op == CDC_OP_TRUNCATE;
}

static void
note_destination(CdcIngest *ingest, const CdcDecodedRow *decoded)
{
	CdcDestination *destination;
	MemoryContext old;
	ListCell *cell;

	if (decoded->desc->is_listed)
		return;
	decoded->desc->is_listed = true;

	/* Another feed or epoch of the target may have come first. */
	foreach(cell, ingest->destinations)
	{
		if (((CdcDestination *) lfirst(cell))->target == decoded->desc->reg->relid)
			return;
	}
	old = MemoryContextSwitchTo(ingest->context);
	destination = palloc(sizeof(CdcDestination));
	*destination =
		(CdcDestination){decoded->desc->reg->relid, cdc_source_table_name(decoded->change->table)};
	ingest->destinations = lappend(ingest->destinations, destination);
	MemoryContextSwitchTo(old);
}

static void
stage(CdcIngest *ingest, Job *job)
{
	const CdcDecodedRow *decoded = &job->decoded;
	const CdcTargetOptions *options = &decoded->desc->reg->options;
	CdcDelivery *event = &job->event;
	int places_before;

	event->op = decoded->change->op;
	event->version = cdc_position_version(&decoded->change->position);
	event->data = decoded->data;
	event->old_key = decoded->old_key_data;
	event->literal = true;

	/* A delete that lacks the field of history_time makes do with its commit time. */
	event->has_time = options->history_time != NULL && decoded->change->time.ms != 0 &&
					  (cdc_time_field(options) == NULL || !cdc_op_is_upsert(event->op));
	event->time = cdc_source_timestamp(decoded->change->time);
	if (needs_message(decoded))
	{
		event->message = cdc_scrub(&job->raw,
								   cdc_excerpt(&job->message, decoded->change, &places_before),
								   options);
		event->reading = cdc_describe_reading(job->raw.format, decoded);
	}
	if (!(job->message.is_tombstone && job->message.has_tombstones))
		cdc_note_source(decoded->desc, decoded->source);
	if (event->op == CDC_OP_TRUNCATE)
		cdc_note_truncate(decoded, event->id);
	cdc_stager_add(ingest->stager, decoded->desc->reg->relid, event);
	note_destination(ingest, decoded);
	ingest->staged++;
}

/* It takes a position that is final already, or else its seq.  False if it must be held. */
static bool
deliver_tombstone(CdcIngest *ingest, Job *job)
{
	CdcDecodedRow *decoded = &job->decoded;
	bool by_seq;

	if (!cdc_place_tombstone(job->first, &job->raw, decoded, &job->obstacle) ||
		!cdc_enter_epoch(decoded, &job->obstacle))
		return false;
	by_seq = decoded->change->position.kind == CDC_POSITION_NONE;
	decoded->source = cdc_find_source(&job->raw, decoded);
	if (!attempt(identify, job) || !attempt(read_values, job))
		return false;
	if (by_seq && cdc_knows_partition(job->first, &job->raw))
		cdc_add_epoch_to_position(decoded);
	cdc_note_tombstone(job->first, &job->raw, decoded);
	stage(ingest, job);
	return true;
}

/* For a record that has been staged, of a partition that may have tombstones. */
static void
note_record(CdcIngest *ingest, Job *job)
{
	CdcDecodedRow *decoded = &job->decoded;
	bool is_first = !cdc_knows_partition(job->first, &job->raw);
	bool is_deleted = cdc_note_record(job->first, &job->raw, decoded);

	if (is_first)
		release_awaiting(ingest, InvalidOid, cdc_partition_subject(&job->raw));
	if (!is_deleted)
		return;
	decoded->change->op = CDC_OP_DELETE;
	cdc_place_after(&decoded->change->position);
	job->event = (CdcDelivery){0};
	cdc_identify(&job->raw, decoded, &job->event);
	cdc_decoded_read(decoded);
	stage(ingest, job);
}

static bool
widen(CdcIngest *ingest, Job *job)
{
	const char *problem =
		ingest->maker->widen(ingest->maker, &job->message, job->decoded.change, job->first);

	if (problem != NULL)
		job->obstacle = (CdcObstacle){CDC_REASON_BAD_VALUE, problem};
	return problem == NULL;
}

/* For a change that has its target.  False if it must be held. */
static bool
deliver(CdcIngest *ingest, Job *job)
{
	CdcDecodedRow *decoded = &job->decoded;
	CdcChange *change = decoded->change;
	CdcWhichRow which;

	if (!attempt(find_feed, job) || (ingest->maker != NULL && !widen(ingest, job)))
		return false;
	if (job->message.is_tombstone && job->message.has_tombstones)
		return deliver_tombstone(ingest, job);
	if (!cdc_enter_epoch(decoded, &job->obstacle))
		return false;
	decoded->source = cdc_find_source(&job->raw, decoded);
	if (!attempt(identify, job) || !cdc_check_restart(decoded, &job->obstacle))
		return false;
	if (change->position.kind >= CDC_POSITION_SNAPSHOT)
		cdc_place_among_snapshots(decoded->desc, change);
	which = cdc_which_row(decoded, &job->obstacle);
	decoded->fill_from_old = which == CDC_ROW_DISPLACED;
	if (!attempt(read_values, job) || !pair_up(ingest, job, which) || which == CDC_ROW_UNCERTAIN ||
		!cdc_check_arrival(decoded, &job->obstacle))
		return false;

	if (cdc_op_is_upsert(change->op))
		release_awaiting(ingest, decoded->desc->reg->relid, cdc_note_arrival(decoded));
	cdc_add_epoch_to_position(decoded);
	if (which == CDC_ROW_DISPLACED && change->op == CDC_OP_DELETE)
		skip(ingest, job, "replaced");
	else if (change->op == CDC_OP_TRUNCATE || cdc_place_beside_truncate(decoded, &job->obstacle))
		stage(ingest, job);
	else
		return false;
	if (job->message.has_tombstones && job->raw.seq != NULL)
		note_record(ingest, job);
	return true;
}

static bool
goes_by_origin(const Job *job, const CdcChange *change)
{
	return job->message.is_tombstone && change->table[CDC_TABLE].len == 0;
}

/* Sets *unmade to why there is no target, if one should have been made. */
static const CdcRoute *
find_route(CdcIngest *ingest, const Job *job, const CdcChange *change, const char **unmade)
{
	const CdcRawMessage *raw = &job->raw;
	const CdcRoute *route;

	if (goes_by_origin(job, change))
	{
		CdcChange named = {0};

		route = cdc_route_by_origin(&ingest->router, raw);
		cdc_name_table(raw->options->topic, &named);
		return route->targets != NIL ? route : cdc_route(&ingest->router, raw->sender, named.table);
	}
	route = cdc_route(&ingest->router, raw->sender, change->table);
	if (route->targets != NIL || ingest->maker == NULL ||
		(*unmade = ingest->maker->make(ingest->maker, &job->message, change)) != NULL)
		return route;
	ingest->router.routes = NIL;
	return cdc_route(&ingest->router, raw->sender, change->table);
}

/* A row that is held for its route keeps its commit position, which outlasts the note. */
static void
take_change(CdcIngest *ingest, Job *job, CdcChange *change)
{
	const CdcRawMessage *raw = &job->raw;
	bool placed = change->position.kind != CDC_POSITION_IN_TRANSACTION ||
				  cdc_find_commit(&ingest->last_commit, raw, &change->position, &job->obstacle);
	Oid target = raw->target;

	job->as_sent = *change;
	job->decoded = (CdcDecodedRow){raw->options, &job->message, change};
	job->event = (CdcDelivery){0};
	if (!OidIsValid(target))
	{
		const char *unmade = NULL;
		const CdcRoute *route = find_route(ingest, job, change, &unmade);

		if (route->targets == NIL && raw->options->skip_unrouted)
		{
			skip(ingest, job, "unrouted");
			return;
		}
		if (list_length(route->targets) == 1)
			target = linitial_oid(route->targets);
		else
			job->obstacle = (CdcObstacle){
				route->targets ? CDC_REASON_AMBIGUOUS_ROUTE : CDC_REASON_NO_ROUTE,
				unmade ? psprintf("%s %s", unmade, cdc_route_problem(route)) :
						 cdc_route_problem(route),
				goes_by_origin(job, change) ? cdc_partition_subject(raw) : CDC_NO_BYTES};
	}
	if (OidIsValid(target))
		job->decoded.desc = job->first = cdc_router_desc(&ingest->router, target);
	if (!OidIsValid(target) || !placed || !deliver(ingest, job))
		hold(ingest, job);
}

static void
take_message(CdcIngest *ingest, const CdcRawMessage *raw)
{
	Job job = {*raw};
	ListCell *cell;

	if (OidIsValid(raw->target))
		(void) cdc_router_desc(&ingest->router, raw->target);
	if (!attempt(decode, &job))
	{
		hold(ingest, &job);
		return;
	}
	if (job.message.kind != CDC_MESSAGE_CHANGES)
		skip(ingest, &job, skipped_kinds[job.message.kind]);
	if (job.message.commit.kind == CDC_POSITION_KNOWN)
		release_awaiting(ingest, InvalidOid,
						 cdc_note_commit(&ingest->last_commit, raw, &job.message));

	MemoryContextSwitchTo(ingest->change_context);
	foreach(cell, job.message.changes)
	{
		CHECK_FOR_INTERRUPTS();
		take_change(ingest, &job, lfirst(cell));
		MemoryContextReset(ingest->change_context);
	}
}

/* One that another transaction has, or that we may no longer stage, waits for cdc.retry(). */
static void
take_released(CdcIngest *ingest, int64 id)
{
	CdcRawMessage raw;

	if (!cdc_read_held_message(id, &raw) ||
		!(OidIsValid(raw.target) ? cdc_has_right(raw.target, CDC_WRITE) :
								   raw.sender == GetUserId()) ||
		!cdc_take_held_message(id, false))
		return;
	ingest->held -= raw.received_at >= ingest->began_at;
	take_message(ingest, &raw);
}

void
cdc_ingest_add(CdcIngest *ingest, const CdcRawMessage *raw)
{
	MemoryContext old = MemoryContextSwitchTo(ingest->message_context);

	take_message(ingest, raw);
	for (int i = 0; i < list_length(ingest->released); i++)
	{
		MemoryContextReset(ingest->message_context);
		MemoryContextSwitchTo(ingest->message_context);
		take_released(ingest, *(int64 *) list_nth(ingest->released, i));
	}
	list_free_deep(ingest->released);
	ingest->released = NIL;
	MemoryContextSwitchTo(old);
	MemoryContextReset(ingest->message_context);
}

/* For one that the caller has found to be unreadable. */
void
cdc_ingest_hold(CdcIngest *ingest, const CdcRawMessage *raw, const char *problem)
{
	hold(ingest, &(Job){*raw, .obstacle = {CDC_REASON_BAD_MESSAGE, problem}});
}

void
cdc_ingest_make_targets(CdcIngest *ingest, CdcTargetMaker *maker)
{
	ingest->maker = maker;
	ingest->router.own_schema = maker->schema;
}

/* Of CdcDestination.  It outlasts cdc_ingest_finish. */
List *
cdc_ingest_destinations(const CdcIngest *ingest)
{
	return ingest->destinations;
}

/* Where a message's first change would go; InvalidOid if nowhere. */
Oid
cdc_ingest_destination(CdcIngest *ingest, const CdcRawMessage *raw)
{
	Job job = {*raw};
	const CdcRoute *route;

	if (OidIsValid(raw->target) || !attempt(decode, &job) || job.message.changes == NIL)
		return raw->target;
	route = cdc_route(&ingest->router, raw->sender,
					  ((CdcChange *) linitial(job.message.changes))->table);
	return list_length(route->targets) == 1 ? linitial_oid(route->targets) : InvalidOid;
}

static void
tidy_now_and_then(void)
{
	static TransactionId tidied;
	TransactionId xid = GetTopTransactionIdIfAny();

	if (xid == tidied || !TransactionIdIsValid(xid) ||
		cdc_hash(CDC_NO_BYTES, xid) % TIDY_EVERY != 0)
		return;
	tidied = xid;
	cdc_notes_expire();
	cdc_tallies_combine();
}

static void
save_notes(CdcTargetDesc *desc)
{
	ListCell *cell;

	cdc_save_clocks(desc);
	cdc_save_inserts(desc);
	cdc_save_partitions(desc);
	foreach(cell, desc->others)
		save_notes(lfirst(cell));
}

/* Returns the number of events staged. */
int64
cdc_ingest_finish(CdcIngest *ingest)
{
	MemoryContext old = MemoryContextSwitchTo(ingest->message_context);
	long long held = ingest->held;
	ListCell *cell;

	foreach(cell, ingest->router.descs)
		save_notes(lfirst(cell));
	cdc_stager_finish(ingest->stager);
	cdc_tallies_save(ingest->tallies);
	tidy_now_and_then();
	MemoryContextSwitchTo(old);
	MemoryContextDelete(ingest->message_context);
	MemoryContextDelete(ingest->change_context);
	if (held > 0)
		ereport(WARNING,
				(errmsg_plural("%lld message was held", "%lld messages were held", held, held),
				 errdetail_internal("%s", ingest->last_problem),
				 errhint("See cdc.held. cdc.retry() takes options too.")));
	return ingest->staged;
}

static void
forget_target(Oid target)
{
	cdc_notes_clear(target);
	(void) cdc_forget_held_messages(target, true);
}

void
cdc_ingest_init(void)
{
	cdc_on_forget(forget_target);
}
