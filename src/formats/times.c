/*
 * times.c
 *	  Dates, times and durations, as ISO text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "formats/values.h"

#define UNIX_EPOCH_DAYS (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE)
#define YEAR_10000_MS INT64CONST(253402300800000)
#define MOST_DIGITS_IN_MS 3
#define DATE_LEN 10

/* The PostgreSQL JDBC driver's infinities, as Debezium passes them on. */
#define JDBC_INFINITY INT64CONST(9223372036825200000)
#define JDBC_MINUS_INFINITY INT64CONST(-9223372036832400000)
#define DATE_INFINITY (-2147472692)
#define DATE_MINUS_INFINITY (-2147472691)

static void
refuse_count(int64 count, const char *what)
{
	ereport(ERROR,
			(errcode(CDC_ERRCODE_AMBIGUOUS),
			 errmsg("%lld is out of range for %s in the unit that the connector uses by default",
					(long long) count, what),
			 errhint("Set option \"time_unit\" to \"ms\", \"us\" or \"ns\".")));
}

static CdcBytes
print_time(Datum value, Oid type)
{
	return cdc_string_bytes(JsonEncodeDateTime(NULL, value, type, NULL));
}

static void
report_range(int64 count)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			 errmsg("time %lld is out of range", (long long) count)));
}

static int64
microseconds(int64 count, int64 unit)
{
	int64 result = count;

	if (unit == CDC_NANOSECONDS)
		return count / 1000 + (count % 1000 >= 500) - (count % 1000 < -500);
	if (unit == CDC_MILLISECONDS && pg_mul_s64_overflow(count, 1000, &result))
		report_range(count);
	return result;
}

static CdcBytes
read_days(const CdcReading *reading, int64 days)
{
	if (days == DATE_INFINITY || days == DATE_MINUS_INFINITY)
		return days == DATE_INFINITY ? CDC_NAME("infinity") : CDC_NAME("-infinity");
	if (days != (int32) days || !IS_VALID_DATE(days + UNIX_EPOCH_DAYS))
	{
		if (reading->declared.encoding == CDC_AS_DAYS)
			report_range(days);
		refuse_count(days, "a date");
	}
	return print_time(DateADTGetDatum((DateADT) (days + UNIX_EPOCH_DAYS)), DATEOID);
}

static CdcBytes
with_zone(const CdcReading *reading, CdcBytes text)
{
	if (reading->wanted->class != CDC_WANTS_TIMESTAMPTZ || reading->options->time_zone == NULL)
		return text;
	return cdc_string_bytes(psprintf("%s %s", cdc_bytes_string(text), reading->options->time_zone));
}

/* Debezium counts in ms up to three digits of precision, and in us above. */
static int
unit_by_precision(const CdcWanted *wanted, int otherwise)
{
	if (wanted->typmod < 0)
		return otherwise;
	return wanted->typmod <= MOST_DIGITS_IN_MS ? CDC_MILLISECONDS : CDC_MICROSECONDS;
}

/* A reading past the year 9999 means that the source's precision is not the target's. */
static int
implied_instant_unit(const CdcReading *reading, int64 count)
{
	int unit = unit_by_precision(reading->wanted, reading->dialect->timestamp_unit);
	bool fits_ms = count > -YEAR_10000_MS && count < YEAR_10000_MS;
	bool fits_us = count > -YEAR_10000_MS * 1000 && count < YEAR_10000_MS * 1000;

	if (reading->options->time_unit != 0)
		return reading->options->time_unit;
	if (unit == 0 && fits_ms && count != 0)
		ereport(ERROR,
				(errcode(CDC_ERRCODE_AMBIGUOUS),
				 errmsg("timestamp %lld could count milliseconds or microseconds", (long long) count),
				 errhint("Set option \"time_unit\" to \"ms\" or \"us\", or give the column the "
						 "source's precision.")));
	if (unit == CDC_MILLISECONDS ? !fits_ms : !fits_us)
		refuse_count(count, "a timestamp");
	return unit != 0 ? unit : CDC_MICROSECONDS;
}

static CdcBytes
read_instant(const CdcReading *reading, int64 count)
{
	bool declared = reading->declared.encoding == CDC_AS_INSTANT;
	Timestamp instant;
	int64 unit;

	if (count >= JDBC_INFINITY || count <= JDBC_MINUS_INFINITY)
		return count > 0 ? CDC_NAME("infinity") : CDC_NAME("-infinity");
	unit = declared ? reading->declared.detail : implied_instant_unit(reading, count);
	if (pg_add_s64_overflow(microseconds(count, unit), UNIX_EPOCH_DAYS * USECS_PER_DAY, &instant) ||
		!IS_VALID_TIMESTAMP(instant))
		report_range(count);
	return with_zone(reading, print_time(TimestampGetDatum(instant), TIMESTAMPOID));
}

/* MySQL's times are always in us. */
static int64
duration_unit(const CdcReading *reading)
{
	if (reading->declared.encoding == CDC_AS_DURATION)
		return reading->declared.detail;
	if (reading->options->time_unit != 0)
		return reading->options->time_unit;
	if (reading->wanted->class == CDC_WANTS_INTERVAL || reading->dialect->mysql)
		return CDC_MICROSECONDS;
	return unit_by_precision(reading->wanted, CDC_MICROSECONDS);
}

/* In hours, which both time and interval read. */
static CdcBytes
read_duration(const CdcReading *reading, int64 count)
{
	int64 signed_us = microseconds(count, duration_unit(reading));
	uint64 us = signed_us < 0 ? -(uint64) signed_us : (uint64) signed_us;

	if (reading->wanted->class == CDC_WANTS_TIME && us > USECS_PER_DAY &&
		reading->declared.encoding != CDC_AS_DURATION && reading->options->time_unit == 0)
		refuse_count(count, "a time of day");
	return cdc_string_bytes(psprintf("%s%02llu:%02d:%02d.%06d", signed_us < 0 ? "-" : "",
									 (unsigned long long) (us / USECS_PER_HOUR),
									 (int) (us / USECS_PER_MINUTE % MINS_PER_HOUR),
									 (int) (us / USECS_PER_SEC % SECS_PER_MINUTE),
									 (int) (us % USECS_PER_SEC)));
}

/* Oracle's DATE has a time of day, and so is counted like a timestamp. */
CdcBytes
cdc_read_time_count(const CdcReading *reading, int64 count)
{
	CdcEncoding encoding = reading->declared.encoding;
	CdcTypeClass class = reading->wanted->class;

	if (encoding < CDC_AS_DAYS || encoding > CDC_AS_DURATION)
	{
		if (class == CDC_WANTS_TIME || class == CDC_WANTS_INTERVAL)
			encoding = CDC_AS_DURATION;
		else if (class == CDC_WANTS_DATE &&
				 (reading->options->time_unit == 0 ||
				  (reading->options->column == NULL && count == (int32) count)))
			encoding = CDC_AS_DAYS;
		else
			encoding = CDC_AS_INSTANT;
	}
	if (encoding == CDC_AS_DAYS)
		return read_days(reading, count);
	return encoding == CDC_AS_INSTANT ? read_instant(reading, count) :
										read_duration(reading, count);
}

static bool
starts_with_date(CdcBytes text)
{
	return text.len >= DATE_LEN && text.data[4] == '-' && text.data[7] == '-';
}

static bool
is_zero_date(CdcBytes text)
{
	return starts_with_date(text) &&
		   (memcmp(text.data + 5, "00", 2) == 0 || memcmp(text.data + 8, "00", 2) == 0);
}

static bool
lacks_zone(CdcBytes text)
{
	if (!starts_with_date(text))
		return false;
	for (int i = DATE_LEN + 1; i < text.len; i++)
	{
		if (!isdigit((unsigned char) text.data[i]) && text.data[i] != ':' && text.data[i] != '.')
			return false;
	}
	return text.len != DATE_LEN + 1;
}

/* Java signs a year past 9999 or before 0, and its year 0 is 1 BC. */
static CdcBytes
without_signed_year(CdcBytes text)
{
	char *string = cdc_bytes_string(text);
	char *rest;
	long year = strtol(string, &rest, 10);

	if (rest - string < 4 || rest - string > 8 || *rest != '-')
		return text;
	return cdc_string_bytes(
		psprintf("%04ld%s%s", year > 0 ? year : 1 - year, rest, year > 0 ? "" : " BC"));
}

/* The result has no data if it is NULL. */
CdcBytes
cdc_read_time_text(const CdcReading *reading, CdcBytes text)
{
	if (reading->wanted->class > CDC_WANTS_TIMESTAMPTZ || text.len == 0)
		return text;
	if (is_zero_date(text))
	{
		if (!reading->options->null_zero_dates)
			ereport(ERROR,
					(errcode(CDC_ERRCODE_AMBIGUOUS),
					 errmsg("PostgreSQL has no date like \"%s\"", cdc_clip(text)),
					 errhint("Set option \"zero_dates\" to \"null\".")));
		return CDC_NO_BYTES;
	}
	if (text.data[0] == '+' || text.data[0] == '-' || cdc_bytes_start_with(text, CDC_NAME("0000-")))
		return without_signed_year(text);

	/* GoldenGate puts a colon between the date and the time. */
	if (starts_with_date(text) && text.len > DATE_LEN && text.data[DATE_LEN] == ':')
	{
		char *copy = cdc_bytes_string(text);

		copy[DATE_LEN] = ' ';
		text.data = copy;
	}
	return reading->options->time_zone && lacks_zone(text) ? with_zone(reading, text) : text;
}

static long long
part(const CdcNode *fields, const char *name)
{
	const CdcNode *field = cdc_node_field(fields, cdc_string_bytes(name));
	int64 number = 0;

	if (field != NULL && (!cdc_node_integer(field, &number) || number == PG_INT64_MIN))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("the \"%s\" of a time is not a whole number", name)));
	return number;
}

/* Debezium's structured temporal mode. */
CdcBytes
cdc_read_time_fields(const CdcReading *reading, const CdcNode *fields)
{
	CdcBytes special = cdc_field_text(fields, "specialValue");
	long long offset = part(fields, "offsetSeconds");
	long long nanos = part(fields, "nanos");
	StringInfoData text;

	if (cdc_is_word(special, "POSITIVE_INFINITY") || cdc_is_word(special, "NEGATIVE_INFINITY"))
		return special.data[0] == 'N' ? CDC_NAME("-infinity") : CDC_NAME("infinity");
	initStringInfo(&text);
	if (cdc_field(fields, "seconds"))
		appendStringInfo(&text, "%lld years %lld months %lld days %lld hours %lld minutes "
								"%lld seconds %lld microseconds",
						 part(fields, "years"), part(fields, "months"), part(fields, "days"),
						 part(fields, "hours"), part(fields, "minutes"), part(fields, "seconds"),
						 (long long) microseconds(nanos, CDC_NANOSECONDS));
	if (cdc_field(fields, "year"))
		appendStringInfo(&text, "%0*lld-%02lld-%02lld%s", part(fields, "year") < 0 ? 5 : 4,
						 part(fields, "year"), part(fields, "month"), part(fields, "day"),
						 cdc_field(fields, "hour") ? " " : "");
	if (cdc_field(fields, "hour"))
		appendStringInfo(&text, "%02lld:%02lld:%02lld.%09lld", part(fields, "hour"),
						 part(fields, "minute"), part(fields, "second"), nanos);
	if (cdc_field(fields, "offsetSeconds"))
		appendStringInfo(&text, "%c%02lld:%02lld:%02lld", offset < 0 ? '-' : '+',
						 llabs(offset) / SECS_PER_HOUR, llabs(offset) / 60 % 60,
						 llabs(offset) % 60);
	return text.len > 0 ? cdc_read_time_text(reading, cdc_buffer_bytes(&text)) : fields->raw;
}
