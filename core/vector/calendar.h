/* calendar.h: dates are days, and timestamps microseconds, since 2000-01-01 in the Gregorian
 * calendar. The least and the greatest integer of each are its infinities.
 *
 * Years are counted from March here, so that a leap day comes last and five months always take 153
 * days. */
#ifndef DM_CALENDAR_H
#define DM_CALENDAR_H

#include "base/base.h"

#define DM_MICROSECONDS_PER_DAY INT64_C(86400000000)
#define DM_DAYS_PER_400_YEARS 146097
#define DM_DAYS_PER_4_YEARS 1461
#define DM_BASE_YEAR (-4800) /* starts a 400-year cycle, before the first date */
#define DM_DAYS_SINCE_BASE_MARCH (17 * DM_DAYS_PER_400_YEARS - 60) /* on 2000-01-01 */

typedef struct {
    int32_t year; /* 1 BC is 0 */
    int32_t month;
    int32_t day;
} DmCivilDate;

/* Centuries and years are counted in quarter days, which absorbs the leap days. */
DM_INLINE DmCivilDate dm_civil_date(int32_t date)
{
    uint64_t quarter_days = 4 * (uint64_t) ((uint32_t) date + DM_DAYS_SINCE_BASE_MARCH) + 3;
    uint32_t centuries = (uint32_t) (quarter_days / DM_DAYS_PER_400_YEARS);
    uint32_t in_century = (uint32_t) (quarter_days % DM_DAYS_PER_400_YEARS) | 3;
    uint32_t day_of_year = in_century % DM_DAYS_PER_4_YEARS / 4;
    uint32_t since_march = (5 * day_of_year + 2) / 153;
    bool is_next_year = since_march >= 10;
    return (DmCivilDate){
        .year = DM_BASE_YEAR +
                (int32_t) (100 * centuries + in_century / DM_DAYS_PER_4_YEARS + is_next_year),
        .month = (int32_t) (is_next_year ? since_march - 9 : since_march + 3),
        .day = (int32_t) (day_of_year - (153 * since_march + 2) / 5 + 1)};
}

/* The date on which a month starts. `month` may lie outside the year, but not before the base. */
static inline int64_t dm_month_start(int64_t year, int64_t month)
{
    int64_t months = (year - DM_BASE_YEAR) * 12 + month - 3;
    int64_t years = months / 12;
    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * (months % 12) + 2) / 5 -
           DM_DAYS_SINCE_BASE_MARCH;
}

static inline int32_t dm_date_of(int64_t timestamp)
{
    return (int32_t) (timestamp / DM_MICROSECONDS_PER_DAY -
                      (timestamp % DM_MICROSECONDS_PER_DAY < 0));
}

#endif
