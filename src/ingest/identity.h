/*
 * identity.h
 *	  The id and version of an event that comes from a message.
 */
#ifndef CDC_IDENTITY_H
#define CDC_IDENTITY_H

#include "ingest/parcel.h"
#include "store/log.h"

extern void cdc_identify(const CdcParcel *parcel, CdcDraft *draft, CdcDelivery *event);
extern CdcBytes cdc_position_version(const CdcPosition *position);
extern uint64 cdc_held_identity(const CdcParcel *parcel, const CdcChange *change);

#endif
