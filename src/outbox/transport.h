/*
 * transport.h
 *	  Between the network loop and the libraries that do the sending.
 *
 * A library calls back into its transport, where nothing may raise an error.
 */
#ifndef CDC_OUTBOX_TRANSPORT_H
#define CDC_OUTBOX_TRANSPORT_H

#include "lib/ilist.h"

#include "outbox/driver.h"

typedef struct CdcTransport CdcTransport;

/* One attempt, from its claim until its outcome is recorded. */
typedef struct CdcFlight
{
	dlist_node node;
	MemoryContext context;
	CdcAttempt attempt;
	const CdcTransport *transport;
	void *state; /* the transport's */
	char *body;
	size_t size;
	bool launched;
	TimestampTz deadline; /* zero if the transport gives up by itself */

	/* The transport sets these when it has landed. */
	bool landed;
	CdcOutcome outcome;
	CdcBytes response;
	bool response_cut;
	bool quote_response; /* in the error */
} CdcFlight;

struct CdcTransport
{
	int default_in_flight;

	/* Refuses bad settings, and returns the destination without its secrets. */
	char *(*check)(const CdcHandlerSettings *settings);

	/* In the claiming transaction and the flight's memory.  Sends nothing. */
	void (*prepare)(CdcFlight *flight, const CdcCommand *command, const CdcHandler *handler,
					const CdcHandlerSettings *settings);

	/* These run outside any transaction. */
	void (*launch)(CdcFlight *flight);
	TimestampTz (*tend)(void); /* runs timers; when is the next? */
	void (*release)(CdcFlight *flight);
	void (*close)(void); /* after every flight is released */
};

typedef void (*CdcSocketReady)(pgsocket socket, int events);

/* NULL if built without the library. */
extern const CdcTransport *const cdc_http_transport;
extern const CdcTransport *const cdc_kafka_transport;

extern const CdcTransport *cdc_transport(CdcHandlerKind kind);
extern bool cdc_watch_socket(pgsocket socket, int events, CdcSocketReady ready);

#endif
