/*
 * colocate.h
 *	  Keeping a target's state and history wherever Citus has put its rows.
 */
#ifndef CDC_COLOCATE_H
#define CDC_COLOCATE_H

#include "catalog/target.h"

extern void cdc_citus_prepare(CdcTarget *target);
extern void cdc_citus_drop_state(CdcRegistration *reg);
extern void cdc_citus_follow_owner(const CdcRegistration *reg);

#endif
