/*
 * wake.h
 *	  What ordinary sessions do for the workers.  See also cdc_wake_at_commit.
 */
#ifndef CDC_WORKER_WAKE_H
#define CDC_WORKER_WAKE_H

extern void cdc_wake_init(void);
extern void cdc_wake_all_at_commit(void);

#endif
