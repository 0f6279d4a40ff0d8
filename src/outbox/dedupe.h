/*
 * dedupe.h
 *	  The dedupe values of the last seven days.
 *
 * The value's latch, not a unique index, keeps two senders apart, so that an
 * expired row can simply be ignored until someone prunes it.
 */
#ifndef CDC_OUTBOX_DEDUPE_H
#define CDC_OUTBOX_DEDUPE_H

extern int64 cdc_dedupe_find(int32 handler, Datum value, TransactionId *sender);
extern void cdc_dedupe_remember(int32 handler, Datum value, int64 id);
extern int cdc_dedupe_prune(int most);

#endif
