/*
 * schedule.h
 *	  Decides the order in which a round's events reach their tables.
 */
#ifndef CDC_SCHEDULE_H
#define CDC_SCHEDULE_H

#include "engine/session.h"

extern void cdc_schedule(CdcSession *session);

#endif
