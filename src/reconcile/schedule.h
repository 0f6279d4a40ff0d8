/*
 * schedule.h
 *	  Reconciliation as a kind of schedule.
 */
#ifndef CDC_RECONCILE_SCHEDULE_H
#define CDC_RECONCILE_SCHEDULE_H

/* For _PG_init. */
extern void cdc_reconcile_init(void);

#endif
