/* cdc/convert_time.c: dates, times and timestamps, from text or from a count of some unit. */
#include <inttypes.h>

#include "base/datetime.h"
#include "base/search.h"
#include "cdc/convert.h"

/* PostgreSQL's infinities as Debezium writes them for a timestamp. Every other spelling becomes these. */
#define INFINITE_FUTURE ((wide)9223372036825200000 * 1000)
#define INFINITE_PAST ((wide)-9223372036832400000 * 1000)

#define FIRST_DATABASE_DAY (-2440588) /* PostgreSQL's first, in 4714 BC. */
#define FIRST_USUAL_DAY (-719528)     /* 0000-01-01 */
#define LAST_USUAL_DAY 2932896        /* 9999-12-31 */

static const char *unit_name(int64_t unit)
{
    return unit == 1                 ? "nanoseconds"
           : unit == 1000            ? "microseconds"
           : unit == NANOS_PER_MILLI ? "milliseconds"
                                     : "seconds";
}

static void from_instant(wide nanos, const type *t, value *out)
{
    if (t->kind == TYPE_DATE)
        *out = value_int(datetime_split(nanos).days);
    else
        *out = value_int(t->kind == TYPE_TIME ? datetime_split(nanos).nanos : nanos);
}

/* A date's infinities overflow in the connector, to one pair of numbers when streamed and another in a snapshot. */
static wide instant_of_days(int64_t days)
{
    if (days == -2147472692 || days == -622191234)
        return INFINITE_FUTURE;
    return days == -2147472691 || days == -625821272 ? INFINITE_PAST : (wide)days * NANOS_PER_DAY;
}

/* With no schema to vouch for it, a date after the year 9999 is likelier a count of seconds, or 20240501. */
static bool counts_days(int64_t count, bool typed)
{
    if (typed)
        return count >= INT32_MIN && count <= INT32_MAX;
    return (count >= FIRST_DATABASE_DAY && count <= LAST_USUAL_DAY) || instant_of_days(count) == INFINITE_FUTURE ||
           instant_of_days(count) == INFINITE_PAST;
}

static wide instant_of_count(int64_t count, int64_t unit)
{
    if (count == INT64_MAX || count == INT64_MIN)
        return count > 0 ? INFINITE_FUTURE : INFINITE_PAST;
    return (wide)count * unit;
}

/* Too coarse a unit throws a present-day instant past the year 9999; too fine a one leaves it in the first weeks of
 * 1970. Whole seconds of the first day pass, since databases use them as stand-ins. */
static const char *implausible(wide nanos, int64_t unit)
{
    if (nanos == 0 || nanos == INFINITE_FUTURE || nanos == INFINITE_PAST)
        return NULL;
    if (nanos < (wide)FIRST_USUAL_DAY * NANOS_PER_DAY || nanos >= (wide)(LAST_USUAL_DAY + 1) * NANOS_PER_DAY)
        return "outside the years 0 to 9999";
    wide distance = nanos < 0 ? -nanos : nanos;
    if (distance >= 60 * NANOS_PER_DAY || (unit > 1 && distance < NANOS_PER_DAY && distance % NANOS_PER_SECOND == 0))
        return NULL;
    return "within weeks of 1970-01-01";
}

static bool wrong_unit(const converter *c, int64_t count, int64_t unit, const char *result, errinfo *err)
{
    error_set(err, ERR_INPUT, (place){0}, "", "%" PRId64 " in %s is %s, and the record has no schema to give the unit",
              count, unit_name(unit), result);
    error_set_remedy(err,
                     "Declare the precision that the source sends (0-3 is milliseconds, 4-6 microseconds, 7-9 "
                     "nanoseconds), or set '%stime-unit' to 's', 'ms', 'us' or 'ns' for the whole table.",
                     c->prefix);
    return false;
}

static bool from_time_of_day(const converter *c, int64_t count, const wire_type *wire, int64_t unit, value *out,
                             errinfo *err)
{
    *out = value_int((wide)count * unit);
    if (out->i >= 0 && out->i <= NANOS_PER_DAY) /* PostgreSQL has 24:00:00. */
        return true;
    if (wire->kind != WIRE_TIME)
        return wrong_unit(c, count, unit, "not within one day", err);
    return fail(err, ERR_INPUT, "Declare the column as BIGINT to keep the count.",
                "%" PRId64 " %s is not a time of day", count, unit_name(unit));
}

static bool from_count(const converter *c, const datum *d, int64_t count, const wire_type *wire, const type *t,
                       arena *a, value *out, errinfo *err)
{
    bool typed = wire->kind == WIRE_DATE || wire->unit;
    int64_t unit = wire->unit ? wire->unit : c->time_unit ? c->time_unit : unit_of_precision(t->precision);
    if (t->kind == TYPE_TIME && (!typed || wire->kind == WIRE_TIME))
        return from_time_of_day(c, count, wire, unit, out, err);
    if (wire->kind == WIRE_TIME || (wire->kind == WIRE_DATE && t->kind == TYPE_TIME))
        return convert_mismatch(d, t, a, err);

    bool days = typed ? wire->kind == WIRE_DATE : t->kind == TYPE_DATE;
    if (days && !counts_days(count, typed))
        return fail(err, ERR_INPUT,
                    "Declare the column as TIMESTAMP(3): Oracle's DATE, for one, comes in milliseconds. As BIGINT it "
                    "keeps the number.",
                    "%" PRId64 " is too large for a count of days", count);
    wide nanos = days ? instant_of_days(count) : instant_of_count(count, unit);
    if (!typed && !days) {
        const char *result = !c->time_unit ? implausible(nanos, unit) : datetime_fits(nanos) ? NULL : "out of range";
        if (result)
            return wrong_unit(c, count, unit, result, err);
    }
    from_instant(nanos, t, out);
    return true;
}

/* Spreadsheets and data frames save a date as its midnight. Any other time would be lost, so it stays an error. */
static bool read_midnight(slice text, int64_t *days)
{
    text = text_trim(text);
    size_t date_len = search_any(text, (byte_set){{' ', 'T', 't', 't', 't'}});
    wide nanos;
    return date_len < text.len && datetime_read_date((slice){text.ptr, date_len}, days) &&
           datetime_read_timestamp(text, &nanos) && nanos == (wide)*days * NANOS_PER_DAY;
}

static bool from_text(slice text, const type *t, arena *a, value *out, errinfo *err)
{
    if (t->kind != TYPE_TIME && (slice_equal(text, SLICE("infinity")) || slice_equal(text, SLICE("-infinity")))) {
        from_instant(text.ptr[0] == '-' ? INFINITE_PAST : INFINITE_FUTURE, t, out);
        return true;
    }
    int64_t days;
    if (t->kind == TYPE_DATE && read_midnight(text, &days)) {
        *out = value_int(days);
        return true;
    }
    if (text.len > 0 && text.ptr[text.len - 1] == 'Z' && !memchr(text.ptr, ':', text.len))
        text.len--; /* Debezium's ISO dates carry a zone. */
    return text_read(t, text, a, out, err);
}

bool convert_time(const converter *c, const datum *d, const wire_type *wire, const type *t, arena *a, value *out,
                  errinfo *err)
{
    int64_t count;
    if (d->kind == DATUM_STRING)
        return from_text(datum_text(d, a), t, a, out, err);
    return datum_to_int(d, &count) ? from_count(c, d, count, wire, t, a, out, err) : convert_mismatch(d, t, a, err);
}

bool time_to_count(const type *t, wide time, int64_t unit, int64_t limit, int64_t *out, errinfo *err)
{
    wide count = t->kind == TYPE_DATE ? time : datetime_floor(time, unit) / unit;
    if (unit == 1 && (time == INFINITE_FUTURE || time == INFINITE_PAST))
        count = time > 0 ? INT64_MAX : INT64_MIN;
    *out = (int64_t)count;
    if (count <= limit && count >= -limit - 1)
        return true;
    return fail(err, ERR_INPUT, "Declare the sink's column with fewer fraction digits, or cast it to STRING.",
                "the value is too far from 1970 to be written in %s", t->kind == TYPE_DATE ? "days" : unit_name(unit));
}
