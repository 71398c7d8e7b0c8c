#include "exec/scan_bounds.h"

static bool is_about(const DmOperator *scan, const DmScanFilter *filter, DmColumn column)
{
    return !filter->can_fail && filter->form != DM_BY_CUTOFF && filter->columns.count == 1 &&
           scan->node->defines.items[filter->columns.items[0]].column == column;
}

static bool may_pass_value(const DmScanFilter *filter, DmWorker *worker, DmColumn column,
                           const DmExpr *constant, DmArena *scratch)
{
    DmRow kept[DM_BATCH_ROWS];
    DmVector *value = &worker->columns[column];
    *value = dm_vector_repeat(constant->type, &constant->value, 1, scratch);
    if (filter->form == DM_BY_RANGE) {
        int64_t number = dm_integer_at(value->values, value->type.kind == DM_INT32, 0);
        return dm_filter_may_pass_range(filter, number, number);
    }
    if (filter->form == DM_BY_KEY_SET)
        return dm_key_form(filter->keys) == DM_KEYS_UNKNOWN ||
               dm_key_set_select(filter->keys, value, NULL, 1, kept) > 0;
    DmEvaluator evaluator = dm_evaluator(worker, scratch);
    return dm_select(&evaluator, filter->condition, NULL, 1, kept) > 0;
}

static bool misses_list(const DmOperator *scan, DmWorker *worker, const DmScanFilter *filter,
                        const DmExpr *list)
{
    DmColumn column = dm_arg(list, 0)->id;
    if (!is_about(scan, filter, column))
        return false;
    for (uint32_t at = 1; at < list->args.count; at++) {
        if (may_pass_value(filter, worker, column, dm_arg(list, at),
                           dm_fresh_scratch(scan, worker)))
            return false;
    }
    return true;
}

static bool misses_bounds(const DmOperator *scan, DmWorker *worker, const DmScanFilter *filter)
{
    int64_t low = INT64_MIN;
    int64_t high = INT64_MAX;
    DM_EACH (bound, scan->node->values) {
        DmColumn column;
        int64_t first;
        int64_t last;
        if ((*bound)->op == DM_OP_IN && misses_list(scan, worker, filter, *bound))
            return true;
        if (dm_condition_as_range(*bound, &column, &first, &last) &&
            is_about(scan, filter, column)) {
            low = DM_MAX(low, first);
            high = DM_MIN(high, last);
        }
    }
    return !dm_filter_may_pass_range(filter, low, high);
}

const DmScanFilter *dm_filter_beyond_bounds(const DmOperator *scan, DmWorker *worker,
                                            DmScanFilters filters)
{
    DM_EACH (filter, filters) {
        if (scan->node->values.count > 0 && misses_bounds(scan, worker, filter))
            return filter;
    }
    return NULL;
}
