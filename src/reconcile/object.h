/*
 * object.h
 *	  Many jsonb objects that have the same field names.
 */
#ifndef CDC_RECONCILE_OBJECT_H
#define CDC_RECONCILE_OBJECT_H

#include "utils/jsonb.h"

#include "common/bytes.h"

typedef struct CdcObjectForm CdcObjectForm;

extern CdcObjectForm *cdc_object_form(const CdcBytes *names, int count);

/* The values are scalars or packed documents, in the order of the names. */
extern Jsonb *cdc_object(const CdcObjectForm *form, const JsonbValue *values);

#endif
