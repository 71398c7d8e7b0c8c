#include "optimizer/estimate.h"

#include <math.h>

#include "plan/exprs.h"
#include "vector/eval.h"

/* Guesses, for what no statistic covers. */
#define EQUALITY_SHARE 0.005
#define RANGE_SHARE (1.0 / 3)
#define PATTERN_SHARE 0.05
#define NULL_SHARE 0.05
#define OTHER_SHARE 0.5
#define ROWS_PER_GROUP 10.0
#define DAYS_PER_YEAR 365.0

static double equality_share(const DmPlan *plan, const DmExpr *a, const DmExpr *b)
{
    double distinct = fmax(dm_distinct_values(plan, a), dm_distinct_values(plan, b));
    bool known = dm_distinct_values(plan, a) > 0 && dm_distinct_values(plan, b) > 0;
    return known ? 1 / distinct : EQUALITY_SHARE;
}

static double guess(DmPlan *plan, const DmOptimizerOptions *options, const DmExpr *condition)
{
    switch (condition->op) {
    case DM_OP_AND:
        return dm_selectivity(plan, options, condition->args);
    case DM_OP_OR: {
        double failing = 1;
        DM_EACH (arg, condition->args)
            failing *= 1 - dm_selectivity(plan, options, (DmExprList){arg, 1, 1});
        return 1 - failing;
    }
    case DM_OP_NOT:
        return 1 - dm_selectivity(plan, options, condition->args);
    case DM_OP_EQUAL:
        return equality_share(plan, dm_arg(condition, 0), dm_arg(condition, 1));
    case DM_OP_NOT_EQUAL:
    case DM_OP_DISTINCT:
        return 1 - equality_share(plan, dm_arg(condition, 0), dm_arg(condition, 1));
    case DM_OP_IN:
        return fmin(1, (condition->args.count - 1) *
                           equality_share(plan, dm_arg(condition, 0), dm_arg(condition, 1)));
    case DM_OP_LESS:
    case DM_OP_LESS_EQUAL:
    case DM_OP_GREATER:
    case DM_OP_GREATER_EQUAL:
        return RANGE_SHARE;
    case DM_OP_LIKE:
        return PATTERN_SHARE;
    case DM_OP_IS_NULL:
        return NULL_SHARE;
    default:
        return OTHER_SHARE;
    }
}

static bool is_testable(DmPlan *plan, const DmExpr *condition, DmColumn *column)
{
    DmColumnList columns = {0};
    dm_expr_add_columns(plan, condition, &columns);
    if (columns.count != 1 || dm_expr_can_fail(condition) || dm_expr_calls_host(condition) ||
        dm_expr_contains_op(condition, DM_OP_PARAM))
        return false;
    *column = columns.items[0];
    return true;
}

/* How many values the conditions single out, or 0 if they may pass any number. */
static uint32_t values_named(DmExprList conditions)
{
    DM_EACH (condition, conditions) {
        DmOp op = (*condition)->op;
        if ((op == DM_OP_EQUAL || op == DM_OP_IN) &&
            dm_expr_unwidened(dm_arg(*condition, 0))->op == DM_OP_COLUMN)
            return (*condition)->args.count - 1;
    }
    return 0;
}

static double share_of_sample(DmPlan *plan, DmExprList conditions, DmColumn column,
                              const DmColumnSample *sample)
{
    DmVector *columns = DM_ARRAY(plan->arena, DmVector, column + 1);
    DmEvaluator evaluator = {.columns = columns, .scratch = plan->arena};
    DmExpr *all = dm_expr_connect(plan, DM_OP_AND, conditions);
    DmRow kept[DM_BATCH_ROWS];
    columns[column] = sample->values;
    dm_expr_prepare(all, plan->arena);
    uint32_t kept_count = dm_select(&evaluator, all, NULL, sample->count, kept);

    double passing[2] = {0, 0}; /* of the frequent values, and of the rest */
    uint32_t frequent_hits = 0;
    for (uint32_t hit = 0; hit < kept_count; hit++) {
        passing[kept[hit] >= sample->frequent_count] += sample->shares[kept[hit]];
        frequent_hits += kept[hit] < sample->frequent_count;
    }
    uint32_t rest_count = sample->count - sample->frequent_count;
    if (rest_count == 0)
        return passing[0];
    double share_per_point = sample->shares[sample->count - 1];
    uint32_t named = values_named(conditions);
    if (named == 0)
        return passing[0] + fmax(passing[1], share_per_point / 4);
    /* Whether a rare value happens to be in the sample says nothing about how rare it is. */
    double rest_distinct = fmax(1, plan->columns.items[column].distinct - sample->frequent_count);
    double rare_hits = fmax(0, (double) named - frequent_hits);
    return passing[0] + share_per_point * rest_count * fmin(1, rare_hits / rest_distinct);
}

double dm_selectivity(DmPlan *plan, const DmOptimizerOptions *options, DmExprList conditions)
{
    double share = 1;
    DmColumnList sampled = {0};
    DM_EACH (condition, conditions) {
        DmColumn column;
        DmColumnSample sample;
        bool testable = is_testable(plan, *condition, &column);
        if (testable && dm_columns_contain(sampled, column))
            continue;
        if (!testable || !options->sample(options->context, column, &sample)) {
            share *= guess(plan, options, *condition);
            continue;
        }
        DmExprList together = {0};
        DM_EACH (other, conditions) {
            DmColumn other_column;
            if (is_testable(plan, *other, &other_column) && other_column == column)
                DM_APPEND(plan->arena, together, *other);
        }
        DM_APPEND(plan->arena, sampled, column);
        share *= share_of_sample(plan, together, column, &sample);
    }
    return fmin(share, 1);
}

double dm_distinct_values(const DmPlan *plan, const DmExpr *expr)
{
    if (expr->op == DM_OP_COLUMN)
        return plan->columns.items[expr->id].distinct;
    if (expr->type.kind == DM_BOOL)
        return 2;
    double distinct = 1;
    DM_EACH (arg, expr->args)
        distinct *= dm_distinct_values(plan, *arg);
    if (expr->op != DM_OP_EXTRACT || distinct == 0)
        return distinct;
    static const double cycle[] = {
        [DM_FIELD_QUARTER] = 4, [DM_FIELD_MONTH] = 12, [DM_FIELD_DAY] = 31};
    return expr->id == DM_FIELD_YEAR ? ceil(distinct / DAYS_PER_YEAR) : cycle[expr->id];
}

double dm_group_count(const DmPlan *plan, DmExprList keys, double rows)
{
    double combinations = 1;
    DM_EACH (key, keys) {
        double distinct = dm_distinct_values(plan, *key);
        combinations *= distinct > 0 ? distinct : fmax(1, rows / ROWS_PER_GROUP);
        combinations = fmin(combinations, 1e15);
    }
    /* So many are hit when `rows` are drawn at random from the combinations. */
    return fmax(1, -combinations * expm1(-rows / combinations));
}
