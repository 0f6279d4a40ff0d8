/*
 * report.c
 *	  Counts, and warnings about held events and ties.
 */
#include "postgres.h"

#include "input/report.h"
#include "store/holds.h"

/* Describes the run's latest hold, if that is still there. */
static const char *
describe_hold(const CdcRun *run)
{
	CdcHold hold = {0};
	CdcScan scan;
	char *id;

	if (cdc_holds_find(&scan, run->last_hold))
		hold = cdc_hold_read(&scan);
	cdc_scan_close(&scan);
	if (hold.id == 0)
		return "The reasons are in cdc.held.";
	id = cdc_id_text(hold.event.id);
	return id ? psprintf("Event \"%.100s\" (%s): %s", id, hold.reason, hold.detail) :
				psprintf("An event (%s): %s", hold.reason, hold.detail);
}

/* Adds to *held, and raises an error once that is more than max_held. */
void
cdc_report(const CdcSession *session, int64 max_held, int64 *held)
{
	ListCell *cell;

	foreach(cell, session->runs)
	{
		const CdcRun *run = lfirst(cell);
		long long count = run->counts.held;
		const char *detail = count > 0 ? describe_hold(run) : NULL;

		if (run->ties > 0)
			ereport(WARNING,
					(errmsg_plural("%lld event of table \"%s\" has the same key and version as another",
								   "%lld events of table \"%s\" have the same key and version as another",
								   run->ties, (long long) run->ties, cdc_target_name(run->target)),
					 errdetail("They were ordered by operation and then by event id."),
					 errhint("Use a finer version, such as a log position.")));
		*held += count;
		if (count > 0 && *held > max_held)
			ereport(
				ERROR,
				(errcode(ERRCODE_DATA_EXCEPTION),
				 errmsg_plural("%lld event for table \"%s\" would be held, and max_held is %lld",
							   "%lld events for table \"%s\" would be held, and max_held is %lld",
							   count, count, cdc_target_name(run->target), (long long) max_held),
				 errdetail_internal("%s", detail),
				 errhint(
					 "Nothing was applied. Call again without max_held to see them in cdc.held.")));
		if (count > 0)
			ereport(WARNING,
					(errmsg_plural("%lld event for table \"%s\" was held",
								   "%lld events for table \"%s\" were held", count, count,
								   cdc_target_name(run->target)),
					 errdetail_internal("%s", detail),
					 errhint("See cdc.held.")));
	}
}

/* Returns the number received. */
int64
cdc_counts_row(Oid target, CdcCounts counts, Datum *values)
{
	int64 received = counts.applied + counts.stale + counts.duplicates + counts.held;

	values[0] = ObjectIdGetDatum(target);
	values[1] = Int64GetDatum(received);
	values[2] = Int64GetDatum(counts.applied);
	values[3] = Int64GetDatum(counts.stale);
	values[4] = Int64GetDatum(counts.duplicates);
	values[5] = Int64GetDatum(counts.held);
	return received;
}
