/*
 * wake.h
 *	  What ordinary sessions do for the workers.  See also cdc_wake_at_commit.
 */
#ifndef CDC_WORKER_WAKE_H
#define CDC_WORKER_WAKE_H

#include "nodes/nodes.h"

/* wake.c */
extern void cdc_wake_init(void);
extern void cdc_wake_all_at_commit(void);

/* evict.c */
extern void cdc_evict_for(Node *command);

#endif
