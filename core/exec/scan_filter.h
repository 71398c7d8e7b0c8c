/* scan_filter.h: sorts a scan's conditions into the forms that it can apply most cheaply. */
#ifndef DM_SCAN_FILTER_H
#define DM_SCAN_FILTER_H

#include "exec/cutoff.h"
#include "exec/join_table.h"

typedef enum {
    DM_BY_RANGE,      /* of an integral column; needs no decoding */
    DM_BY_DICTIONARY, /* a condition on one string column, evaluated once per distinct value */
    DM_BY_KEY_SET,    /* a join's runtime filter */
    DM_BY_CUTOFF,     /* of a top-N sort */
    DM_BY_CONDITION
} DmFilterForm;

typedef struct {
    DmFilterForm form;
    DM_LIST(uint32_t) columns; /* positions among the scan's definitions */
    int64_t low;
    int64_t high;
    const DmExpr *condition;
    const DmRuntimeFilter *runtime;
    const DmKeySet *keys;
    const DmCutoff *cutoff;
    bool can_fail; /* such filters come last, and stay in order */
} DmScanFilter;

typedef DM_LIST(DmScanFilter) DmScanFilters;

DmScanFilters dm_scan_filters(DmSite site, const DmNode *scan);

/* Whether the condition is a range of an integral column; `low` is above `high` if it is empty. */
bool dm_condition_as_range(const DmExpr *condition, DmColumn *column, int64_t *low, int64_t *high);

/* False if the filter is sure to remove every row whose value is within the range, or NULL. */
bool dm_filter_may_pass_range(const DmScanFilter *filter, int64_t low, int64_t high);

#endif
