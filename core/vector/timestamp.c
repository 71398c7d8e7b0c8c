/* timestamp.c: assisted functions of dates and timestamps, for the years 1 to 9999. */
#include "vector/calendar.h"
#include "vector/numeric_layout.h"
#include "vector/operators.h"

#define FIRST_USUAL_DATE (-730119)
#define USUAL_DATES_END 2921940
#define USUAL_MONTHS (9999 * 12)
#define UNIX_EPOCH_DATE (-10957)
#define SECOND INT64_C(1000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define SECOND_DIGITS 6

typedef struct {
    int32_t date;
    int64_t time; /* since midnight */
} Moment;

static bool is_usual(int64_t date)
{
    return date >= FIRST_USUAL_DATE && date < USUAL_DATES_END;
}

static bool is_of_date(const DmExpr *expr)
{
    return dm_arg(expr, 0)->type.kind == DM_INT32;
}

static bool read_moment(const DmExpr *expr, const void *subject, Moment *moment)
{
    int32_t date =
        is_of_date(expr) ? *(const int32_t *) subject : dm_date_of(*(const int64_t *) subject);
    if (!is_usual(date))
        return false;
    *moment = (Moment){
        date, is_of_date(expr) ? 0 : *(const int64_t *) subject - date * DM_MICROSECONDS_PER_DAY};
    return true;
}

static int32_t days_since_monday(int32_t date)
{
    return (date - FIRST_USUAL_DATE) % 7;
}

static int64_t first_date_of(DmTimeField field, int32_t date)
{
    DmCivilDate civil = dm_civil_date(date);
    switch (field) {
    case DM_TIME_YEAR:
        return dm_month_start(civil.year, 1);
    case DM_TIME_QUARTER:
        return dm_month_start(civil.year, civil.month - (civil.month - 1) % 3);
    case DM_TIME_MONTH:
        return date - civil.day + 1;
    case DM_TIME_WEEK:
        return date - days_since_monday(date);
    default:
        return date;
    }
}

bool dm_attempt_date_trunc(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    DmTimeField field = (DmTimeField) dm_setting(expr, 1);
    int64_t unit = field == DM_TIME_SECOND   ? SECOND
                   : field == DM_TIME_MINUTE ? MINUTE
                   : field == DM_TIME_HOUR   ? HOUR
                                             : DM_MICROSECONDS_PER_DAY;
    Moment moment;
    if (field > DM_TIME_SECOND || !read_moment(expr, subject, &moment))
        return false;
    *(int64_t *) result =
        first_date_of(field, moment.date) * DM_MICROSECONDS_PER_DAY + moment.time / unit * unit;
    return true;
}

/* Seconds are given in microseconds. A week belongs to the year of its Thursday. */
static int64_t field_of(DmTimeField field, Moment moment)
{
    int32_t weekday = days_since_monday(moment.date) + 1;
    bool is_of_week = field == DM_TIME_WEEK || field == DM_TIME_ISO_YEAR;
    int32_t date = is_of_week ? moment.date - weekday + 4 : moment.date;
    DmCivilDate civil = dm_civil_date(date);
    switch (field) {
    case DM_TIME_YEAR:
    case DM_TIME_ISO_YEAR:
        return civil.year;
    case DM_TIME_QUARTER:
        return (civil.month + 2) / 3;
    case DM_TIME_MONTH:
        return civil.month;
    case DM_TIME_WEEK:
        return (date - dm_month_start(civil.year, 1)) / 7 + 1;
    case DM_TIME_DAY:
        return civil.day;
    case DM_TIME_HOUR:
        return moment.time / HOUR;
    case DM_TIME_MINUTE:
        return moment.time % HOUR / MINUTE;
    case DM_TIME_SECOND:
        return moment.time % MINUTE;
    case DM_TIME_DAY_OF_WEEK:
        return weekday % 7;
    case DM_TIME_ISO_DAY_OF_WEEK:
        return weekday;
    case DM_TIME_DAY_OF_YEAR:
        return date - dm_month_start(civil.year, 1) + 1;
    default:
        return (date - UNIX_EPOCH_DATE) * DM_MICROSECONDS_PER_DAY + moment.time;
    }
}

bool dm_attempt_date_part(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    DmTimeField field = (DmTimeField) dm_setting(expr, 1);
    Moment moment;
    if (!read_moment(expr, subject, &moment))
        return false;
    int64_t number = field_of(field, moment);
    bool has_fraction = field == DM_TIME_SECOND || field == DM_TIME_EPOCH;
    int64_t seconds = number / SECOND;
    if (expr->type.kind == DM_NUMERIC)
        *(DmNumeric *) result = !has_fraction      ? dm_small(number, 0)
                                : is_of_date(expr) ? dm_small(seconds, 0)
                                                   : dm_small(number, SECOND_DIGITS);
    else if (field == DM_TIME_SECOND) /* rounded twice, as by PostgreSQL */
        *(double *) result = (double) seconds + (double) (number % SECOND) / SECOND;
    else
        *(double *) result = (double) number / (has_fraction ? SECOND : 1);
    return true;
}

/* Months come first, and keep the day if the month has it. */
bool dm_attempt_add_interval(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    int64_t months = dm_setting(expr, 1);
    int64_t days = dm_setting(expr, 2);
    Moment moment;
    if (!read_moment(expr, subject, &moment) || months > USUAL_MONTHS || months < -USUAL_MONTHS ||
        days > INT32_MAX || days < INT32_MIN)
        return false;
    int64_t date = moment.date;
    if (months != 0) {
        DmCivilDate civil = dm_civil_date(moment.date);
        if (civil.year * 12 + months < 12)
            return false;
        int64_t start = dm_month_start(civil.year, civil.month + months);
        int64_t end = dm_month_start(civil.year, civil.month + months + 1);
        date = DM_MIN(start + civil.day, end) - 1;
    }
    int64_t sum;
    if (!is_usual(date) || !is_usual(date + days) ||
        __builtin_add_overflow((date + days) * DM_MICROSECONDS_PER_DAY + moment.time,
                               dm_setting(expr, 3), &sum) ||
        !is_usual(dm_date_of(sum)))
        return false;
    *(int64_t *) result = sum;
    return true;
}
