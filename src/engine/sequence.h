/*
 * sequence.h
 *	  Decides the order in which a round's events reach their tables.
 */
#ifndef CDC_SEQUENCE_H
#define CDC_SEQUENCE_H

#include "engine/session.h"

extern void cdc_write_round(CdcSession *session);

#endif
