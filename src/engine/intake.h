/*
 * intake.h
 *	  The one way into the engine: checks events and adds them to the round.
 */
#ifndef CDC_INTAKE_H
#define CDC_INTAKE_H

#include "engine/receipt.h"
#include "engine/session.h"
#include "store/holds.h"

typedef struct CdcInput
{
	CdcOrigin origin;
	CdcDelivery event;
	int64 batch;
	int64 number;
	CdcBytes row;		 /* instead of data, from cdc.merge */
	const CdcHold *hold; /* if it is being tried again */
} CdcInput;

extern void cdc_intake(CdcRun *run, const CdcInput *inputs, int count);

#endif
