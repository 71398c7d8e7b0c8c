/* date.c: arithmetic on dates, and their casts and commonest fields. */
#include "base/error.h"
#include "vector/calendar.h"
#include "vector/numeric.h"
#include "vector/operators.h"

#define FIRST_DATE (-2451545)         /* 4714-11-24 BC */
#define DATES_END 2145031949          /* 5874898-01-01 */
#define TIMESTAMP_DATES_END 106751983 /* 294277-01-01 */

static bool is_infinite(int32_t date)
{
    return date == INT32_MIN || date == INT32_MAX;
}

DmVector dm_compute_date_shift(const DmCall *call)
{
    const int32_t *dates = call->args[0].values;
    const int32_t *days = call->args[1].values;
    int64_t sign = call->expr->op == DM_OP_DATE_ADD ? 1 : -1;
    int32_t *results = DM_ARRAY(call->scratch, int32_t, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        int64_t date = dates[row] + sign * days[row];
        if (is_infinite(dates[row]))
            date = dates[row];
        else if ((date < FIRST_DATE || date >= DATES_END) && !dm_call_is_null(call, row))
            dm_raise(DM_DATETIME_OVERFLOW, "date out of range");
        results[row] = (int32_t) date;
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_date_difference(const DmCall *call)
{
    const int32_t *a = call->args[0].values;
    const int32_t *b = call->args[1].values;
    int32_t *results = DM_ARRAY(call->scratch, int32_t, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        if ((is_infinite(a[row]) || is_infinite(b[row])) && !dm_call_is_null(call, row))
            dm_raise(DM_DATETIME_OVERFLOW, "cannot subtract infinite dates");
        results[row] = (int32_t) ((int64_t) a[row] - b[row]);
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_date_to_timestamp(const DmCall *call)
{
    const int32_t *dates = call->args[0].values;
    int64_t *results = DM_ARRAY(call->scratch, int64_t, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        if (dates[row] >= FIRST_DATE && dates[row] < TIMESTAMP_DATES_END)
            results[row] = dates[row] * DM_MICROSECONDS_PER_DAY;
        else if (is_infinite(dates[row]) || dm_call_is_null(call, row))
            results[row] = dates[row] < 0 ? INT64_MIN : INT64_MAX;
        else if (call->expr->op == DM_OP_MIDNIGHT)
            results[row] = INT64_MAX - 1;
        else
            dm_raise(DM_DATETIME_OVERFLOW, "date out of range for timestamp");
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_timestamp_to_date(const DmCall *call)
{
    const int64_t *timestamps = call->args[0].values;
    int32_t *results = DM_ARRAY(call->scratch, int32_t, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        int64_t time = timestamps[row];
        if (time == INT64_MIN || time == INT64_MAX)
            results[row] = time < 0 ? INT32_MIN : INT32_MAX;
        else
            results[row] = dm_date_of(time);
    }
    return dm_call_result(call, results);
}

DM_INLINE int32_t field_of(int32_t date, DmDateField field)
{
    DmCivilDate civil = dm_civil_date(date);
    switch (field) {
    case DM_FIELD_YEAR:
        return civil.year > 0 ? civil.year : civil.year - 1; /* 1 BC is -1 */
    case DM_FIELD_QUARTER:
        return (civil.month + 2) / 3;
    case DM_FIELD_MONTH:
        return civil.month;
    default:
        return civil.day;
    }
}

/* An infinite date has an infinite year, and no other field. */
static DmVector with_infinities(const DmCall *call, DmVector fields)
{
    const int32_t *dates = call->args[0].values;
    if (call->expr->id != DM_FIELD_YEAR) {
        uint8_t *nulls = dm_alloc(call->scratch, call->count);
        for (uint32_t row = 0; row < call->count; row++)
            nulls[row] = is_infinite(dates[row]) || dm_call_is_null(call, row);
        fields.nulls = nulls;
        return fields;
    }
    DmNumeric *years = DM_ARRAY(call->scratch, DmNumeric, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        years[row] = is_infinite(dates[row])
                         ? dm_numeric_special(dates[row] < 0 ? DM_MINUS_INFINITY : DM_PLUS_INFINITY)
                         : dm_numeric_from_decimal(((const int64_t *) fields.values)[row], 0);
    return dm_call_result(call, years);
}

DmVector dm_compute_extract(const DmCall *call)
{
    const int32_t *dates = call->args[0].values;
    DmDateField field = call->expr->id;
    int64_t *values = DM_ARRAY(call->scratch, int64_t, call->count);
    bool has_infinity = false;
    for (uint32_t row = 0, count = call->count; row < count; row++) {
        values[row] = field_of(dates[row], field);
        has_infinity |= is_infinite(dates[row]);
    }
    DmVector fields = dm_call_decimals(call, values, 0);
    return has_infinity ? with_infinities(call, fields) : fields;
}
