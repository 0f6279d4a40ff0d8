/*
 * network.c
 *	  The loop for HTTP and Kafka handlers.
 *
 * It alternates between a short transaction, which records outcomes and claims
 * more, and a wait on all sockets at once, outside any transaction.  Each handler
 * has its own allowance of flights, so a slow receiver holds up only itself.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/guard.h"
#include "outbox/options.h"
#include "outbox/transport.h"
#include "outbox/wire.h"

#define MAX_SOCKETS 1024
#define MAX_BYTES_IN_FLIGHT (64 * 1024 * 1024) /* for each handler */
#define QUOTED_RESPONSE_BYTES 500

/* A lock wait can swallow the latch of a wake-up. */
#define LONGEST_WAIT (USECS_PER_SEC / 10)

typedef struct Watch
{
	pgsocket socket;
	int events;
	CdcSocketReady ready;
} Watch;

/* While one handler's commands are being claimed. */
typedef struct Boarding
{
	CdcClaim claim;
	size_t bytes;
	CdcFlight *flight;
	const CdcCommand *command;
} Boarding;

static dlist_head flights = DLIST_STATIC_INIT(flights);
static Watch watches[MAX_SOCKETS];
static int nwatches = 0;

const CdcTransport *
cdc_transport(CdcHandlerKind kind)
{
	const CdcTransport *transport =
		kind == CDC_HANDLER_HTTP ? cdc_http_transport : cdc_kafka_transport;

	if (transport == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("this build of cdc_apply has no handlers of kind %s", cdc_kind_names[kind]),
				 errhint("Install pkg-config and the development files of %s and build again, "
						 "or use an external handler.",
						 kind == CDC_HANDLER_HTTP ? "libcurl" : "librdkafka")));
	return transport;
}

/* With no events, stops watching.  Returns false if there are too many. */
bool
cdc_watch_socket(pgsocket socket, int events, CdcSocketReady ready)
{
	int i = 0;

	while (i < nwatches && watches[i].socket != socket)
		i++;
	if (events == 0)
	{
		if (i < nwatches)
			watches[i] = watches[--nwatches];
		return true;
	}
	if (i == MAX_SOCKETS)
		return false;
	watches[i] = (Watch){socket, events, ready};
	nwatches = Max(nwatches, i + 1);
	return true;
}

static void
forget(CdcFlight *flight)
{
	dlist_delete(&flight->node);
	if (flight->state != NULL)
		flight->transport->release(flight);
	MemoryContextDelete(flight->context);
}

/* Attempts still in flight are left to their leases. */
void
cdc_network_close(void)
{
	while (!dlist_is_empty(&flights))
		forget(dlist_head_element(CdcFlight, node, &flights));
	if (cdc_http_transport != NULL)
		cdc_http_transport->close();
	if (cdc_kafka_transport != NULL)
		cdc_kafka_transport->close();
}

/* A library's threads must not be running while exit() takes OpenSSL apart. */
static void
close_at_exit(int code, Datum arg)
{
	cdc_network_close();
}

static bool
prepare(void *arg)
{
	Boarding *boarding = arg;
	const CdcHandler *handler = boarding->claim.handler;
	CdcFlight *flight = boarding->flight;
	CdcHandlerSettings settings;

	flight->transport = cdc_transport(handler->kind);
	if (!cdc_handler_settings(handler, &settings))
		elog(ERROR, "the handler was changed during the claim");
	flight->body = MemoryContextStrdup(flight->context, cdc_wire_json(boarding->command->payload));
	flight->size = strlen(flight->body);
	MemoryContextSwitchTo(flight->context);
	flight->transport->prepare(flight, boarding->command, handler, &settings);
	return true;
}

static void
board(const CdcCommand *command, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "cdc flight", ALLOCSET_SMALL_SIZES);
	CdcFlight *flight = MemoryContextAllocZero(context, sizeof(CdcFlight));
	Boarding *boarding = arg;
	ErrorData *error;

	flight->context = context;
	flight->attempt = (CdcAttempt){command->id, command->handler, command->token};
	dlist_push_tail(&flights, &flight->node);

	boarding->flight = flight;
	boarding->command = command;
	if (!cdc_guard_all(prepare, boarding, &error))
	{
		flight->outcome.error = MemoryContextStrdup(context, cdc_error_text(error));
		flight->landed = true;
	}
	boarding->bytes += flight->size;
	if (boarding->bytes >= MAX_BYTES_IN_FLIGHT)
		boarding->claim.wanted = 0;
}

static bool
is_in_flight(int64 id)
{
	dlist_iter iter;

	dlist_foreach(iter, &flights)
	{
		if (dlist_container(CdcFlight, node, iter.cur)->attempt.id == id)
			return true;
	}
	return false;
}

/* Every HTTP handler gets one flight, even when the others have taken all. */
static void
claim_for(CdcDriver *driver, const CdcHandler *handler)
{
	bool is_http = handler->kind == CDC_HANDLER_HTTP;
	const CdcTransport *transport = is_http ? cdc_http_transport : cdc_kafka_transport;
	Boarding boarding = {.claim = {.handler = handler, .callback = board, .arg = &boarding}};
	int requests = 0;
	int own = 0;
	dlist_iter iter;

	dlist_foreach(iter, &flights)
	{
		CdcFlight *flight = dlist_container(CdcFlight, node, iter.cur);

		requests += flight->transport == cdc_http_transport;
		if (flight->attempt.handler == handler->id)
		{
			own++;
			boarding.bytes += flight->size;
		}
	}
	boarding.claim.wanted = cdc_option_number(handler->shown.options, "max_in_flight",
											  transport ? transport->default_in_flight : 1) -
							own;
	boarding.claim.still_running = is_in_flight;
	if (is_http)
		boarding.claim.wanted =
			Min(boarding.claim.wanted, Max(CDC_MAX_IN_FLIGHT - requests, own == 0));
	if (boarding.claim.wanted > 0 && boarding.bytes < MAX_BYTES_IN_FLIGHT)
		cdc_driver_claim(driver, &boarding.claim);
}

static CdcFlight *
first_landed(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &flights)
	{
		CdcFlight *flight = dlist_container(CdcFlight, node, iter.cur);

		if (flight->landed)
			return flight;
	}
	return NULL;
}

/* Returns whether the latch is set.  The libraries close sockets as they like, hence a new set. */
static bool
serve_sockets(long timeout_ms)
{
	WaitEventSet *set = cdc_create_wait_event_set(nwatches + 2);
	CdcSocketReady *ready = palloc(sizeof(CdcSocketReady) * (nwatches + 1));
	WaitEvent *events = palloc(sizeof(WaitEvent) * (nwatches + 2));
	bool woken = false;
	int count;

	for (int i = 0; i < nwatches; i++)
	{
		ready[i] = watches[i].ready;
		(void) AddWaitEventToSet(set, watches[i].events, watches[i].socket, NULL, &ready[i]);
	}
	(void) AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);

	/* A latch that is already set can end the wait before any socket is looked at. */
	if (timeout_ms > 0)
		(void) AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	count = WaitEventSetWait(set, timeout_ms, events, nwatches + 2, PG_WAIT_EXTENSION);
	FreeWaitEventSet(set);

	for (int i = 0; i < count; i++)
	{
		if (events[i].events & WL_LATCH_SET)
			woken = true;
		else
			(*(CdcSocketReady *) events[i].user_data)(events[i].fd, (int) events[i].events);
	}
	pfree(ready);
	pfree(events);
	return woken;
}

static TimestampTz
tend(const CdcTransport *transport)
{
	return transport ? transport->tend() : DT_NOEND;
}

/* Gives up on the flights that are overdue, and returns the next deadline. */
static TimestampTz
time_out(TimestampTz now)
{
	TimestampTz next = DT_NOEND;
	dlist_iter iter;

	dlist_foreach(iter, &flights)
	{
		CdcFlight *flight = dlist_container(CdcFlight, node, iter.cur);

		if (flight->landed || flight->deadline == 0)
			continue;
		next = Min(next, flight->deadline);
		if (flight->deadline <= now)
		{
			flight->outcome.error = "Timeout was reached";
			flight->quote_response = false;
			flight->landed = true;
		}
	}
	return next;
}

static void
postpone_deadlines(int64 microseconds)
{
	dlist_iter iter;

	dlist_foreach(iter, &flights)
	{
		CdcFlight *flight = dlist_container(CdcFlight, node, iter.cur);

		if (flight->deadline != 0)
			flight->deadline += microseconds;
	}
}

/* Until a flight lands, the latch is set or something is due. */
static void
fly(TimestampTz due)
{
	TimestampTz until = Min(due, GetCurrentTimestamp() + LONGEST_WAIT);
	bool woken = false;

	(void) serve_sockets(0);
	for (;;)
	{
		TimestampTz http = tend(cdc_http_transport);
		TimestampTz kafka = tend(cdc_kafka_transport);
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz deadline = time_out(now);

		CHECK_FOR_INTERRUPTS();
		until = Min(until, deadline);
		if (woken || first_landed() != NULL || now >= until)
			return;
		woken = serve_sockets(TimestampDifferenceMilliseconds(now, Min(until, Min(http, kafka))));
	}
}

static CdcOutcome
outcome_of(const CdcFlight *flight, const CdcHandler *handler)
{
	CdcOutcome outcome = flight->outcome;

	if (outcome.error == NULL && flight->response_cut && handler->on_result != NULL)
		return (CdcOutcome){"it was delivered, but the response is longer than max_response", true};
	if (outcome.error != NULL && flight->quote_response && flight->response.len > 0)
		outcome.error = psprintf(
			"%s: %s", outcome.error,
			cdc_wire_read_text(cdc_bytes_trim(cdc_bytes(
				flight->response.data, Min(flight->response.len, QUOTED_RESPONSE_BYTES)))));
	return outcome;
}

/*
 * A user's function gets a transaction that holds no other command's locks.  It
 * may be slow, so the other flights get that time back, and are then attended to.
 */
static void
record(CdcDriver *driver, const CdcFlight *flight)
{
	CdcHandler *handler = cdc_handler_by_id(flight->attempt.handler);
	TimestampTz start = GetCurrentTimestamp();
	CdcOutcome outcome;

	if (handler == NULL)
		return;
	outcome = outcome_of(flight, handler);
	if (outcome.error != NULL || handler->on_result == NULL)
	{
		cdc_attempt_end(&flight->attempt, handler, outcome);
		return;
	}
	driver->commit();
	driver->begin("recording a response");
	if ((handler = cdc_handler_by_id(flight->attempt.handler)) != NULL)
		cdc_attempt_run(driver, &flight->attempt, handler, NULL,
						cdc_wire_read_result(flight->response));
	driver->commit();
	postpone_deadlines(GetCurrentTimestamp() - start);
	fly(DT_NOBEGIN);
	driver->begin("sending commands");
}

static void
take_turn(CdcDriver *driver)
{
	bool proceed = driver->proceed();
	CdcFlight *landed;
	dlist_iter iter;
	ListCell *cell;

	/* Outcomes come first, so that no claim takes a command that is still ours. */
	driver->begin("sending commands");
	while ((landed = first_landed()) != NULL)
	{
		record(driver, landed);
		forget(landed);
	}

	driver->next_due = proceed ? DT_NOEND : DT_NOBEGIN;
	foreach(cell, proceed ? cdc_handlers() : NIL)
	{
		if (cdc_kind_is_network(((CdcHandler *) lfirst(cell))->kind))
			claim_for(driver, lfirst(cell));
	}
	driver->commit();

	dlist_foreach(iter, &flights)
	{
		CdcFlight *flight = dlist_container(CdcFlight, node, iter.cur);

		if (!flight->launched && !flight->landed)
			flight->transport->launch(flight);
		flight->launched = true;
	}
}

void
cdc_run_network(CdcDriver *driver)
{
	static bool closes_at_exit = false;

	if (!closes_at_exit)
		before_shmem_exit(close_at_exit, 0);
	closes_at_exit = true;

	take_turn(driver);
	while (!dlist_is_empty(&flights))
	{
		fly(driver->next_due == DT_NOBEGIN ? DT_NOEND : driver->next_due);
		take_turn(driver);
	}

	/* An idle producer has to be closed in time. */
	if (cdc_kafka_transport != NULL)
	{
		TimestampTz idle_until = cdc_kafka_transport->tend();

		driver->next_due = Min(driver->next_due, idle_until);
	}
}
