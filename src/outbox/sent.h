/*
 * sent.h
 *	  The dedupe values of the last seven days.
 *
 * The value's brief lock, not a unique index, keeps two senders apart, so that an
 * expired row can simply be ignored until someone prunes it.
 */
#ifndef CDC_OUTBOX_SENT_H
#define CDC_OUTBOX_SENT_H

extern int64 cdc_sent_find(int32 handler, Datum value, TransactionId *sender);
extern void cdc_sent_remember(int32 handler, Datum value, int64 id);
extern int cdc_sent_prune(int most);

#endif
