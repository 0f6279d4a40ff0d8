/*
 * shared.c
 *	  Waking processes, and keeping two of them from one task.
 *
 * A wake-up is never lost: it stays in a slot until the process next looks for
 * work, and the launcher takes over whatever is in the slot of one that has ended.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "worker/shared.h"

#define SHARED_NAME "cdc_apply"

CdcShared *cdc_shared;
CdcSlot *cdc_my_slot;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(CdcShared));
	RequestNamedLWLockTranche(SHARED_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	cdc_shared = ShmemInitStruct(SHARED_NAME, sizeof(CdcShared), &found);
	if (!found)
		*cdc_shared = (CdcShared){.lock = &GetNamedLWLockTranche(SHARED_NAME)->lock};
	LWLockRelease(AddinShmemInitLock);
}

void
cdc_shared_request(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

void
cdc_wake_launcher(void)
{
	if (cdc_shared->launcher != NULL)
		SetLatch(cdc_shared->launcher);
}

/* Wakes one process, an idle one if it can.  False if there is none that will stay. */
bool
cdc_slots_wake(Oid database, CdcService service, TimestampTz due)
{
	CdcSlot *chosen = NULL;

	cdc_foreach_slot(slot)
	{
		if (cdc_slot_serves(slot, database, service) && slot->leave_at == 0 &&
			(chosen == NULL || (slot->idle && !chosen->idle)))
			chosen = slot;
	}
	if (chosen == NULL)
		return false;
	if (chosen->latch != NULL)
		SetLatch(chosen->latch);
	if (chosen->due > due && !chosen->idle && service == CDC_SERVICE_APPLY)
		cdc_wake_launcher(); /* it may need help */
	chosen->due = Min(chosen->due, due);
	return true;
}

void
cdc_slot_dismiss(CdcSlot *slot, TimestampTz now)
{
	if (slot->leave_at == 0)
		slot->leave_at = now;
	if (slot->latch != NULL)
		SetLatch(slot->latch);
}

static void
leave_request(Oid database, int services)
{
	int i = 0;

	while (i < cdc_shared->nrequests && cdc_shared->requests[i].database != database)
		i++;
	if (i == CDC_MAX_REQUESTS)
		cdc_shared->overflowed = true;
	else if (i == cdc_shared->nrequests)
		cdc_shared->requests[cdc_shared->nrequests++] = (CdcRequest){database, services};
	else
		cdc_shared->requests[i].services |= services;
	cdc_wake_launcher();
}

/* Cannot fail, and so may follow a commit. */
void
cdc_wake_now(Oid database, int services)
{
	TimestampTz now = GetCurrentTimestamp();

	cdc_shared_lock();
	for (int service = 0; service < CDC_SERVICES; service++)
	{
		if ((services & 1 << service) && cdc_slots_wake(database, (CdcService) service, now))
			services &= ~(1 << service);
	}
	if (services != 0)
		leave_request(database, services);
	cdc_shared_unlock();
}

/*
 * False if another process of this service is at work on one of the targets.
 * "more_due" is when our next task is, so that the launcher can send help if this
 * one takes long.
 */
bool
cdc_claim_task(const CdcTaskClaim *claim, const List *targets, TimestampTz more_due)
{
	TimestampTz now = GetCurrentTimestamp();
	bool taken = false;

	cdc_shared_lock();
	cdc_foreach_slot(slot)
	{
		taken |= slot != cdc_my_slot && slot->pid != 0 &&
				 cdc_slot_serves(slot, MyDatabaseId, cdc_my_slot->service) &&
				 list_member_oid(targets, slot->claim.target);
	}
	if (!taken)
	{
		cdc_my_slot->claim = *claim;
		cdc_my_slot->since = now;
		if (more_due < cdc_my_slot->due)
		{
			cdc_my_slot->due = more_due;
			cdc_wake_launcher();
		}
	}
	cdc_shared_unlock();
	return !taken;
}

void
cdc_unclaim_task(void)
{
	cdc_shared_lock();
	cdc_my_slot->claim.target = InvalidOid;
	cdc_my_slot->has_worked = true;
	cdc_shared_unlock();
}

static bool
is_our_loss(const CdcLoss *loss)
{
	return loss->database == MyDatabaseId && loss->service == cdc_my_slot->service;
}

/* True, once, if another process died over this task. */
bool
cdc_take_loss(const CdcTaskClaim *claim)
{
	bool found = false;

	cdc_shared_lock();
	for (CdcLoss *loss = cdc_shared->losses; loss < cdc_shared->losses + cdc_shared->nslots; loss++)
	{
		if (is_our_loss(loss) && loss->claim.target == claim->target &&
			loss->claim.source_hash == claim->source_hash &&
			strcmp(loss->claim.kind, claim->kind) == 0)
		{
			loss->database = InvalidOid;
			found = true;
		}
	}
	cdc_shared_unlock();
	return found;
}

/* Their tasks were not due when we looked, so someone else has done them. */
void
cdc_forget_losses(TimestampTz before)
{
	cdc_shared_lock();
	for (CdcLoss *loss = cdc_shared->losses; loss < cdc_shared->losses + cdc_shared->nslots; loss++)
	{
		if (is_our_loss(loss) && loss->time < before)
			loss->database = InvalidOid;
	}
	cdc_shared_unlock();
}
