/*
 * shape.h
 *	  The types of the parts of a target's versions.
 */
#ifndef CDC_SHAPE_H
#define CDC_SHAPE_H

#include "codec/value.h"

#define CDC_MAX_VERSION_PARTS 8

typedef struct CdcShape
{
	int nparts; /* 0 until declared or inferred */
	CdcType parts[CDC_MAX_VERSION_PARTS];
} CdcShape;

extern void cdc_check_version_type(const CdcType *type);
extern CdcShape *cdc_shape_create(void);
extern void cdc_shape_add(CdcShape *shape, Oid type);
extern void cdc_shape_widen(CdcShape *shape);
extern CdcShape *cdc_shape_parse(const char *types);
extern char *cdc_shape_text(const CdcShape *shape);
extern bool cdc_shapes_comparable(const CdcShape *a, const CdcShape *b);

extern bool cdc_in_parentheses(CdcBytes text);
extern CdcBytes cdc_split_parts(CdcBytes text);

#endif
