/*
 * order.c
 *	  Appending to a key's commands, and removing from them.
 *
 * Each look at a key and the write that depends on it share one hold of the
 * key's brief lock.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "outbox/order.h"
#include "outbox/walk.h"

/* What a sender finds at the end of a key. */
typedef struct Tail
{
	TransactionId sender; /* to wait for */
	bool settled;		  /* a command whose remover, if one comes, will see ours */
	bool in_flux;		  /* a command that may go without its remover seeing ours */
	int64 gone_upto;	  /* no command with this id or a lower one is left */
} Tail;

static Tail
look_at_tail(CdcQueue *queue, const CdcCommand *command)
{
	Tail tail = {0};
	CdcWalk walk;

	cdc_walk_key(&walk, queue, command->handler, command->key, 0);
	while (!tail.settled && !TransactionIdIsValid(tail.sender) &&
		   cdc_walk_next(&walk, BackwardScanDirection) && walk.row.id > tail.gone_upto)
	{
		tail.sender = walk.sender;
		if (walk.standing == CDC_ROW_IN_FLUX)
			tail.in_flux = true;
		else if (!cdc_walk_is_gone(&walk))
			tail.settled = true;

		/* It was first once, so the key's dead rows need not be walked. */
		if (walk.row.state != CDC_COMMAND_BLOCKED && cdc_walk_was_committed(&walk))
			tail.gone_upto = walk.row.id - 1;
	}
	cdc_walk_end(&walk);
	return tail;
}

static void
leave_handover(CdcQueue *queue, const CdcCommand *command, int64 after)
{
	CdcCommand handover = {.handler = command->handler,
						   .state = CDC_COMMAND_HANDOVER,
						   .created_at = GetCurrentTimestamp(),
						   .handover_after = after,
						   .key = command->key};

	handover.run_at = handover.created_at;
	cdc_queue_insert(queue, &handover);
}

/*
 * Inserts the command, or returns the transaction to wait for before trying
 * again.
 */
TransactionId
cdc_order_append(CdcQueue *queue, CdcCommand *command)
{
	LOCKTAG lock;
	Tail tail;

	command->state = CDC_COMMAND_READY;
	command->due = command->run_at;
	if (command->key == 0)
	{
		cdc_queue_insert(queue, command);
		return InvalidTransactionId;
	}

	lock = cdc_brief_lock(queue, CDC_LOCK_KEY, command->handler, command->key);
	tail = look_at_tail(queue, command);
	if (!TransactionIdIsValid(tail.sender))
	{
		if (tail.settled || tail.in_flux)
			command->state = CDC_COMMAND_BLOCKED;
		cdc_queue_insert(queue, command);
		if (tail.in_flux && !tail.settled)
			leave_handover(queue, command, tail.gone_upto);
	}
	cdc_brief_unlock(&lock);
	return tail.sender;
}

/* Makes the key's first command ready.  Returns false if that must be tried later. */
static bool
advance(CdcQueue *queue, int32 handler, Datum key, int64 after)
{
	bool found = false;
	bool done;
	CdcWalk walk;

	cdc_walk_key(&walk, queue, handler, key, after);
	while (!found && cdc_walk_next(&walk, ForwardScanDirection))
		found = !cdc_walk_is_gone(&walk);

	if (!found)
		done = true;
	else if (walk.row.state != CDC_COMMAND_BLOCKED)
		done = walk.standing != CDC_ROW_IN_FLUX;
	else
	{
		CdcCommand first = walk.row;

		done = walk.standing == CDC_ROW_SETTLED && cdc_queue_lock(queue, &first, false);
		if (done)
		{
			first.state = CDC_COMMAND_READY;
			first.due = first.run_at;
			cdc_queue_update(queue, &first);
		}
	}
	cdc_walk_end(&walk);
	return done;
}

/* The caller has locked the row. */
void
cdc_order_remove(CdcQueue *queue, CdcCommand *command)
{
	LOCKTAG lock;

	if (command->key == 0)
	{
		cdc_queue_delete(queue, command);
		return;
	}
	lock = cdc_brief_lock(queue, CDC_LOCK_KEY, command->handler, command->key);
	cdc_queue_delete(queue, command);

	/* Whoever would have made a blocked one ready will find the next instead. */
	if (command->state != CDC_COMMAND_BLOCKED &&
		!advance(queue, command->handler, command->key, command->id))
		leave_handover(queue, command, command->id);
	cdc_brief_unlock(&lock);
}

/* Does what a handover asks, and deletes it.  Returns false if it is too early. */
bool
cdc_order_take_over(CdcQueue *queue, CdcCommand *handover)
{
	LOCKTAG lock = cdc_brief_lock(queue, CDC_LOCK_KEY, handover->handler, handover->key);
	bool done = advance(queue, handover->handler, handover->key, handover->handover_after);

	cdc_brief_unlock(&lock);

	/* Locked last, so that a claim writes nothing while the sender stays open. */
	if (done && cdc_queue_lock(queue, handover, false))
		cdc_queue_delete(queue, handover);
	return done;
}
