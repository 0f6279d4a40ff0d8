/*
 * copy.c
 *	  A group of members is copied under the snapshot of a temporary slot.
 *
 * The subscription's own stream skips a member until it is handed over, which takes both
 * to be at the same position.  The process that streams gets there before it copies.  A
 * helper copies first, and then catches up from its slot while the stream goes on.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/guard.h"
#include "pgsource/compare.h"
#include "pgsource/copy.h"
#include "pgsource/load.h"
#include "pgsource/schema.h"
#include "subscription/targets.h"
#include "worker/service.h"

/* A slot takes some time to make, so a helper copies small tables together. */
#define GROUP_BYTES (8 * 1024 * 1024)
#define GROUP_TABLES 50

/* For the stream to wait for a member that is in doubt, rather than go on without it. */
#define QUICK_BYTES (64 * 1024 * 1024)
#define QUICK_SLOT_MS 2000

#define WORKER_SLOT_MS 10000
#define HANDOVER_POLL_MS 10

typedef struct Copy
{
	CdcPgSource *source;
	CdcStream *stream; /* NULL in a helper, until it catches up */
	List *members;
	List *definitions;
	CdcSourceSnapshot snapshot;
	CdcMember *current;
	XLogRecPtr streamed_to; /* by the subscription's own stream */
	ErrorData *error;
} Copy;

bool
cdc_is_quick_to_copy(const CdcMember *member)
{
	return member->state == CDC_MEMBER_DOUBTFUL && member->size <= QUICK_BYTES;
}

/* The largest take longest, so they go first. */
static int
compare_sizes(const ListCell *a, const ListCell *b)
{
	int64 first = ((CdcMember *) lfirst(a))->size;
	int64 second = ((CdcMember *) lfirst(b))->size;

	return (first < second) - (first > second);
}

/* One that has failed goes alone, since a failure costs a helper its whole group. */
static bool
fits_group(const List *group, const CdcMember *member)
{
	int64 size = member->size;
	ListCell *cell;

	foreach(cell, group)
		size += ((CdcMember *) lfirst(cell))->size;
	return group == NIL ||
		   (size <= GROUP_BYTES && list_length(group) < GROUP_TABLES && member->failures == 0 &&
			((CdcMember *) linitial(group))->failures == 0);
}

static bool
create_schema(void *name)
{
	cdc_create_schema(name);
	return true;
}

static void
claim(CdcRunner *runner, Copy *copy, CdcMember *member)
{
	/* Two copies must not both make it.  If it cannot be made, the copy will say so. */
	if (!OidIsValid(member->target))
		(void) cdc_guard(create_schema, cdc_target_schema(runner->sub, member->source_schema),
						 &(ErrorData *){NULL});
	cdc_member_set_state(runner->sub, member, CDC_MEMBER_COPYING, member->detail);
	copy->members = lappend(copy->members, member);
}

static void
claim_group(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;
	List *members = cdc_members(runner->id);
	ListCell *cell;

	list_sort(members, compare_sizes);
	foreach(cell, members)
	{
		CdcMember *member = lfirst(cell);

		if (cdc_member_awaits_copy(member) && member->source_id != 0 &&
			(runner->mode != CDC_RUN_HELPER ||
			 (!cdc_is_quick_to_copy(member) && fits_group(copy->members, member))))
			claim(runner, copy, member);
	}
}

static void
take_snapshot(Copy *copy, int timeout_ms)
{
	copy->snapshot = cdc_take_snapshot(copy->source, timeout_ms);
	copy->definitions = cdc_read_definitions(copy->snapshot.connection, copy->source->publication,
											 copy->source->owns_publication, 0);
}

static void
fill_target(CdcRunner *runner, Copy *copy, CdcMember *member, CdcDefinition *table)
{
	const CdcSubscription *sub = runner->sub;
	CdcDifferences differences;
	Snapshot snapshot;
	const char *held;

	if (!table->is_published)
		ereport(ERROR,
				(errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				 errmsg("it could not be added to the publication yet"),
				 errdetail("It may be locked at the source.")));
	cdc_check_unaltered(copy->snapshot.connection, table);
	if (cdc_prepare_target(sub, member, table))
	{
		member->rows_copied = cdc_load_table(copy->snapshot.connection, table, member->target);
		cdc_finish_target(sub, member, table);
		if (member->rows_copied >= 0)
			return;
	}
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	differences = cdc_compare_member(sub, member->target, table, &copy->snapshot, snapshot);
	member->rows_copied = differences.source_rows;
	held = cdc_make_equal(sub, &differences, &copy->snapshot, snapshot, NULL);
	cdc_spool_free(differences.findings);
	UnregisterSnapshot(snapshot);
	if (held != NULL && cdc_stops_on_error(sub))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_EXCEPTION),
				 errmsg("a row cannot be copied, and on_error is \"stop\""),
				 errdetail_internal("%s", held)));
}

/* The subscription is locked only at the end, so that a long copy keeps nobody waiting. */
static void
copy_current(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;
	CdcMember *member = copy->current;
	CdcDefinition *table = cdc_find_definition(copy->definitions, member->source_id);
	bool is_usable = table != NULL && table->problem[0] == '\0';

	if (is_usable)
		fill_target(runner, copy, member, table);
	cdc_runner_lock(runner);
	if (is_usable)
		cdc_member_set_state(runner->sub, member,
							 copy->stream ? CDC_MEMBER_STREAMING : CDC_MEMBER_COPYING,
							 cdc_remark_on(runner->sub, table));
	else
		cdc_member_set_aside(runner->sub, member, table);
	cdc_subscription_save(runner->sub);
}

static void
copy_each(CdcRunner *runner, Copy *copy)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "cdc copy", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, copy->members)
	{
		copy->current = lfirst(cell);
		(void) cdc_runner_transaction(runner, CDC_NO_LOCK, copy_current, copy);
		copy->current = NULL;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
}

/* The error is that of the member in hand, if there is one, and else of all. */
static void
release_group(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;
	ListCell *cell;

	foreach(cell, cdc_members(runner->id))
	{
		CdcMember *member = lfirst(cell);
		bool is_blamed = copy->error->sqlerrcode != CDC_ERRCODE_RESTART &&
						 (copy->current == NULL || copy->current->number == member->number);

		if (cdc_member_is_ours(member))
			cdc_member_set_state(runner->sub, member,
								 is_blamed ? CDC_MEMBER_FAILED : CDC_MEMBER_WAITING,
								 is_blamed ? cdc_error_text(copy->error) : member->detail);
	}
}

/* False if there was nothing to copy.  After an error, the runner starts afresh. */
static bool
copy_group(CdcRunner *runner, Copy *copy, CdcWork work)
{
	(void) cdc_runner_transaction(runner, 0, claim_group, copy);
	if (copy->members == NIL || cdc_runner_try(runner, work, copy, &copy->error))
		return copy->members != NIL;
	(void) cdc_runner_transaction(runner, 0, release_group, copy);
	cdc_runner_restart();
	return false;
}

static void
stream_then_copy(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;

	take_snapshot(copy, runner->mode == CDC_RUN_WORKER ? WORKER_SLOT_MS : 0);
	copy->stream->heeds_barriers = false;
	cdc_stream_reach(copy->stream, copy->snapshot.position, 0);
	(void) cdc_stream_transaction(copy->stream, 0, cdc_stream_apply_all, copy->stream);
	copy_each(runner, copy);
}

void
cdc_copy_here(CdcStream *stream)
{
	(void) copy_group(stream->runner, &(Copy){stream->source, stream}, stream_then_copy);
}

static void
snapshot_quickly(CdcRunner *runner, void *copy)
{
	take_snapshot(copy, QUICK_SLOT_MS);
}

static void
stream_and_copy(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;
	ListCell *cell;

	cdc_stream_apply_all(runner, copy->stream);
	foreach(cell, cdc_members(runner->id))
	{
		if (!cdc_is_quick_to_copy(lfirst(cell)))
			continue;
		copy->current = lfirst(cell);
		copy->stream->trouble.member = copy->current->number;
		claim(runner, copy, copy->current);
		cdc_subscription_save(runner->sub);
		copy_current(runner, copy);
	}
}

/*
 * Members that are in doubt are still in step with the others.  One transaction takes all to
 * a later position, so that readers see nothing amiss.  False if the source is not ready for it.
 */
bool
cdc_copy_in_step(CdcStream *stream)
{
	Copy copy = {stream->source, stream};

	if (!cdc_runner_try(stream->runner, snapshot_quickly, &copy, &copy.error))
		return false;
	stream->heeds_barriers = false;
	stream->bound = copy.snapshot.position;
	return cdc_stream_transaction(stream, 0, stream_and_copy, &copy);
}

static void
note_position(CdcRunner *runner, void *copy)
{
	((Copy *) copy)->streamed_to = runner->sub->position;
}

/* The lock keeps the subscription's stream where it is. */
static void
hand_over(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;
	ListCell *cell;

	copy->stream->bound = runner->sub->position;
	cdc_stream_apply_all(runner, copy->stream);
	foreach(cell, cdc_members(runner->id))
	{
		CdcMember *member = lfirst(cell);

		if (cdc_member_is_ours(member))
			cdc_member_set_state(runner->sub, member, CDC_MEMBER_STREAMING, member->detail);
	}
}

static void
copy_then_catch_up(CdcRunner *runner, void *arg)
{
	Copy *copy = arg;
	TimestampTz round_began;

	take_snapshot(copy, 0);
	copy_each(runner, copy);
	(void) cdc_query(copy->snapshot.connection, "COMMIT");
	copy->stream = cdc_stream_start(runner, copy->source, copy->snapshot.connection,
									copy->snapshot.slot, copy->snapshot.position,
									CDC_MEMBER_COPYING);

	/* Until what is left takes no time worth mentioning. */
	for (int rounds = 0; rounds < 10;)
	{
		(void) cdc_runner_transaction(runner, CDC_NO_LOCK, note_position, copy);
		round_began = GetCurrentTimestamp();
		if (copy->streamed_to < copy->stream->position)
		{
			cdc_stream_confirm(copy->stream, InvalidXLogRecPtr);
			cdc_wake_service(CDC_SERVICE_SUBSCRIPTIONS);
			cdc_nap(HANDOVER_POLL_MS);
			continue;
		}
		cdc_stream_reach(copy->stream, copy->streamed_to, CDC_NO_LOCK);
		rounds += TimestampDifferenceExceeds(round_began, GetCurrentTimestamp(), 100) ? 1 : 10;
	}
	(void) cdc_stream_transaction(copy->stream, 0, hand_over, copy);
}

void
cdc_copy_as_helper(CdcRunner *runner)
{
	LOCKTAG alive = cdc_subscription_locktag(CDC_LOCK_COPIER, MyProcPid);

	(void) cdc_subscription_session_lock(&alive, true);
	for (bool more = true; more; cdc_runner_close(runner))
	{
		MemoryContextSwitchTo(runner->context);
		more = copy_group(runner, &(Copy){cdc_runner_source(runner)}, copy_then_catch_up);
		cdc_wake_service(CDC_SERVICE_SUBSCRIPTIONS);
	}
}
