/*
 * version.h
 *	  Versions, as given and as compared.
 *
 * A "given" version is a series of tagged values, made without knowing the
 * target.  Resolving it against the target's shape yields bytes that compare by
 * memcmp.  No bytes at all means no version, which is below every other.
 */
#ifndef CDC_VERSION_H
#define CDC_VERSION_H

#include "codec/value.h"

#define CDC_MAX_VERSION_PARTS 8
#define CDC_MAX_VERSION_SIZE 500

/* The types of the parts of a target's versions. */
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

extern void cdc_put_given_version(StringInfo buf, CdcType *type, Datum datum, bool isnull);
extern CdcBytes cdc_version_argument(FunctionCallInfo fcinfo, int n);
extern bool cdc_version_is_absent(CdcBytes given);
extern bool cdc_looks_like_time(const char *text);
extern char *cdc_given_version_text(CdcBytes given);

extern void cdc_version_resolve(CdcShape *shape, CdcBytes given, StringInfo version);
extern CdcBytes cdc_version_given(const CdcShape *shape, CdcBytes version);
extern CdcBytes cdc_version_least(CdcShape *shape);

#endif
