/*
 * enroll.h
 *	  Making a table a target.
 */
#ifndef CDC_ENROLL_H
#define CDC_ENROLL_H

#include "catalog/target.h"

extern void cdc_check_first_use(Oid relid);
extern void cdc_enroll(CdcRegistration *reg);
extern void cdc_enroll_with_defaults(Oid relid);

#endif
