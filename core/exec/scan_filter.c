#include "exec/scan_filter.h"

#include "plan/exprs.h"
#include "plan/row_id.h"
#include "vector/numeric.h"

static uint32_t position_of(const DmNode *scan, DmColumn column)
{
    return (uint32_t) (dm_node_definition(scan, column) - scan->defines.items);
}

/* The greatest value of the column's type that is not above the constant. */
static int64_t floor_of(const DmExpr *constant, DmType column, bool *exact)
{
    *exact = true;
    if (constant->type.kind == DM_INT32)
        return constant->value.int32;
    if (constant->type.kind == DM_INT64)
        return constant->value.int64;
    DmNumeric value = constant->type.kind == DM_NUMERIC
                          ? constant->value.numeric
                          : dm_numeric_from_decimal(constant->value.int64, constant->type.scale);
    return dm_numeric_floor_decimal(value, column.scale, exact);
}

bool dm_condition_as_range(const DmExpr *condition, DmColumn *column, int64_t *low, int64_t *high)
{
    DmExpr *subject;
    DmExpr *bound;
    DmOp op;
    if (!dm_expr_compares_to_constant(condition, &subject, &op, &bound) || op == DM_OP_NOT_EQUAL)
        return false;
    subject = dm_expr_unwidened(subject);
    bound = dm_expr_unwidened(bound);
    if (subject->op != DM_OP_COLUMN || !dm_kind_is_integral(subject->type.kind) || bound->is_null)
        return false;
    bool exact;
    DmInt128 floor = floor_of(bound, subject->type, &exact);
    DmInt128 ceiling = floor + !exact;
    DmInt128 first = op == DM_OP_GREATER                              ? floor + 1
                     : op == DM_OP_GREATER_EQUAL || op == DM_OP_EQUAL ? ceiling
                                                                      : INT64_MIN;
    DmInt128 last = op == DM_OP_LESS                              ? ceiling - 1
                    : op == DM_OP_LESS_EQUAL || op == DM_OP_EQUAL ? floor
                                                                  : INT64_MAX;
    *column = subject->id;
    *low = first > last ? INT64_MAX : (int64_t) first;
    *high = first > last ? INT64_MIN : (int64_t) last;
    return true;
}

static void add_range(DmArena *arena, DmScanFilters *filters, uint32_t position, int64_t low,
                      int64_t high)
{
    DM_EACH (filter, *filters) {
        if (filter->form == DM_BY_RANGE && filter->columns.items[0] == position) {
            filter->low = DM_MAX(filter->low, low);
            filter->high = DM_MIN(filter->high, high);
            return;
        }
    }
    DmScanFilter filter = {.form = DM_BY_RANGE, .low = low, .high = high};
    DM_APPEND(arena, filter.columns, position);
    DM_APPEND(arena, *filters, filter);
}

static void add_condition(DmPlan *plan, const DmNode *scan, DmScanFilters *filters,
                          const DmExpr *condition)
{
    DmColumn column;
    int64_t low;
    int64_t high;
    if (dm_condition_as_range(condition, &column, &low, &high) &&
        dm_source_is_stored(dm_node_definition(scan, column)->source)) {
        add_range(plan->arena, filters, position_of(scan, column), low, high);
        return;
    }
    DmScanFilter filter = {
        .form = DM_BY_CONDITION, .condition = condition, .can_fail = dm_expr_can_fail(condition)};
    DmColumnList columns = {0};
    dm_expr_add_columns(plan, condition, &columns);
    DM_EACH (used, columns)
        DM_APPEND(plan->arena, filter.columns, position_of(scan, *used));
    if (columns.count == 1 && dm_column_type(plan, columns.items[0]).kind == DM_STRING &&
        !filter.can_fail)
        filter.form = DM_BY_DICTIONARY;
    DM_APPEND(plan->arena, *filters, filter);
}

DmScanFilters dm_scan_filters(DmSite site, const DmNode *scan)
{
    DmPlan *plan = site.config->plan;
    DmScanFilters filters = {0};
    DM_EACH (condition, scan->conditions) {
        if (!dm_expr_can_fail(*condition))
            add_condition(plan, scan, &filters, *condition);
    }
    DM_EACH (runtime, scan->runtime_filters) {
        DmScanFilter filter = {
            .form = DM_BY_KEY_SET, .runtime = runtime, .keys = dm_keys_for_filter(site, runtime)};
        if (!filter.keys)
            continue;
        DM_APPEND(plan->arena, filter.columns, position_of(scan, runtime->column));
        DM_APPEND(plan->arena, filters, filter);
    }
    DM_EACH (condition, scan->conditions) {
        if (dm_expr_can_fail(*condition))
            add_condition(plan, scan, &filters, *condition);
    }
    return filters;
}

bool dm_filter_may_pass_range(const DmScanFilter *filter, int64_t low, int64_t high)
{
    if (filter->form == DM_BY_KEY_SET)
        return dm_key_set_may_overlap(filter->keys, low, high);
    return filter->form != DM_BY_RANGE || DM_MAX(low, filter->low) <= DM_MIN(high, filter->high);
}
