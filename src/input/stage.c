/*
 * stage.c
 *	  cdc.stage(): one JSON event.
 */
#include "postgres.h"

#include "codec/version.h"
#include "common/arguments.h"
#include "input/stager.h"

PG_FUNCTION_INFO_V1(cdc_stage);

Datum
cdc_stage(PG_FUNCTION_ARGS)
{
	Oid target = cdc_relation_argument(fcinfo, 0, "target");
	CdcDelivery event = cdc_delivery(cdc_bytes_argument(fcinfo, 1), cdc_version_argument(fcinfo, 2),
									 cdc_bytes_argument(fcinfo, 3),
									 PG_ARGISNULL(4) ? NULL : PG_GETARG_JSONB_P(4),
									 PG_ARGISNULL(5) ? NULL : PG_GETARG_JSONB_P(5));
	CdcStager *stager = cdc_stager_create();

	cdc_stager_add(stager, target, &event);
	cdc_stager_finish(stager);
	PG_RETURN_VOID();
}
