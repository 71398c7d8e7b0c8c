/* select.c: the clauses of one SELECT, in the order in which they apply. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "translate/translator.h"

static const char *missing_feature(const Query *query)
{
    if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
        return "WITH that changes data";
    if (query->rowMarks)
        return "row locks";
    if (query->hasWindowFuncs)
        return "window functions";
    if (query->hasTargetSRFs)
        return "set-returning functions";
    if (query->groupingSets)
        return "grouping sets";
    if (query->hasDistinctOn)
        return "DISTINCT ON";
    if (query->limitOption == LIMIT_OPTION_WITH_TIES)
        return "WITH TIES";
    if (query->limitOffset && contain_volatile_functions((Node *) query->targetList))
        return "volatile functions of the rows that an OFFSET skips";
    return NULL;
}

static DmExpr *key_form(DamsonTranslator *t, DmExpr *value, const Node *expr,
                        const SortGroupClause *clause, bool *descending)
{
    Oid type = getBaseType(exprType(expr));
    const TypeCacheEntry *operators =
        lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
    bool is_usual = descending
                        ? clause->sortop == operators->lt_opr || clause->sortop == operators->gt_opr
                        : clause->eqop == operators->eq_opr;
    DmExpr *key =
        is_usual ? damson_comparable(t, value, type, exprCollation(expr), descending) : NULL;
    if (!key)
        damson_decline(t, "%s values of this type, operator or collation: %s",
                       descending ? "sorting" : "grouping", format_type_be(type));
    if (descending)
        *descending = clause->sortop == operators->gt_opr;
    return key;
}

/* Returns what stands for the value above the aggregate. */
DmExpr *damson_group_by(DamsonTranslator *t, DmNode *aggregate, DmExpr *value, const Node *expr,
                        const SortGroupClause *clause)
{
    DmPlan *plan = t->plan;
    DmExpr *form = key_form(t, value, expr, clause, NULL);
    DmExpr *key = dm_expr_column(plan, dm_node_compute(plan, aggregate->inputs.items, form, NULL));
    if (!dm_exprs_contain(aggregate->keys, key))
        DM_APPEND(plan->arena, aggregate->keys, key);
    if (form == value)
        return key;
    return dm_expr_column(plan,
                          dm_node_define(plan, aggregate, value->type, NULL, DM_ANY_VALUE, value));
}

static void start_grouping(DamsonTranslator *t, DmNode **node)
{
    DamsonLevel *level = t->level;
    if (!level->query->hasAggs && !level->query->groupClause) /* one group, whatever the rows */
        *node = dm_node_create(t->plan, DM_NODE_ONE_ROW, NULL);
    DmNode *aggregate = dm_node_create(t->plan, DM_NODE_AGGREGATE, *node);
    List *exprs = NIL;
    ListCell *cell;
    level->input = aggregate->inputs.items;
    foreach (cell, level->query->groupClause) {
        Node *expr = get_sortgroupclause_expr(lfirst(cell), level->query->targetList);
        DM_APPEND(
            t->plan->arena, level->group_values,
            damson_group_by(t, aggregate, damson_translate_expr(t, expr), expr, lfirst(cell)));
        exprs = lappend(exprs, expr);
    }
    level->group_exprs = exprs;
    level->aggregate = *node = aggregate;
    level->input = node;
}

static bool stays_on_coordinator(DamsonTranslator *t, const TargetEntry *target)
{
    Node *expr = (Node *) target->expr;
    List *leaves = NIL;
    if (target->ressortgroupref != 0)
        return false;
    return t->leaves_targets || IsA(expr, Const) || get_typtype(exprType(expr)) == TYPTYPE_PSEUDO ||
           damson_why_not_shippable(damson_cut_leaves(t, expr, &leaves));
}

/* Replaces the query's targets by the program's results, and returns what is left to do above. */
static List *split_targets(DamsonTranslator *t, List **results)
{
    Query *query = t->level->query;
    List *above = NIL;
    List *hidden = NIL;
    ListCell *cell;
    foreach (cell, query->targetList) {
        TargetEntry *target = lfirst(cell);
        TargetEntry *rest = flatCopyTargetEntry(target);
        Node *expr = (Node *) target->expr;
        if (target->ressortgroupref != 0)
            hidden = lappend(hidden, target);
        if (target->resjunk)
            continue;
        rest->ressortgroupref = 0;
        if (!stays_on_coordinator(t, target))
            rest->expr = (Expr *) damson_leaf_param(expr, results);
        else if (!IsA(expr, Const))
            rest->expr = (Expr *) damson_cut_leaves(t, expr, results);
        above = lappend(above, rest);
    }
    query->targetList = NIL;
    foreach (cell, *results)
        query->targetList =
            lappend(query->targetList, makeTargetEntry(lfirst(cell), 0, NULL, false));
    foreach (cell, hidden) {
        lfirst_node(TargetEntry, cell)->resjunk = true;
        query->targetList = lappend(query->targetList, lfirst(cell));
    }
    return above;
}

/* Equal targets share one value, so that what sorts and what is shown is computed once. */
static DmExprList translate_targets(DamsonTranslator *t)
{
    List *targets = t->level->query->targetList;
    DmExprList values = {0};
    ListCell *cell;
    foreach (cell, targets) {
        const TargetEntry *target = lfirst(cell);
        DmExpr *value = NULL;
        for (uint32_t at = 0; !value && at < values.count; at++) {
            if (equal(list_nth_node(TargetEntry, targets, (int) at)->expr, target->expr))
                value = values.items[at];
        }
        DM_APPEND(t->plan->arena, values,
                  value ? value : damson_translate_expr(t, (Node *) target->expr));
    }
    return values;
}

static void replace_value(DmExprList values, const DmExpr *old, DmExpr *replacement)
{
    DM_EACH (value, values) {
        if (*value == old)
            *value = replacement;
    }
}

static DmExpr *value_of_clause(const Query *query, DmExprList values, SortGroupClause *clause)
{
    const TargetEntry *target = get_sortgroupclause_tle(clause, query->targetList);
    uint32_t position = 0;
    while (list_nth(query->targetList, (int) position) != target)
        position++;
    return values.items[position];
}

static void apply_distinct(DamsonTranslator *t, DamsonRows *rows)
{
    Query *query = t->level->query;
    DmNode *aggregate = dm_node_create(t->plan, DM_NODE_AGGREGATE, rows->node);
    DmExprList before = rows->values;
    before.items = dm_copy(t->plan->arena, before.items, before.count * sizeof(DmExpr *));
    ListCell *cell;
    foreach (cell, query->distinctClause) {
        DmExpr *value = value_of_clause(query, before, lfirst(cell));
        Node *expr = get_sortgroupclause_expr(lfirst(cell), query->targetList);
        replace_value(rows->values, value,
                      damson_group_by(t, aggregate, value, expr, lfirst(cell)));
    }
    rows->node = aggregate;
}

/* PostgreSQL computes a dear value only for the rows that a LIMIT keeps. */
static bool waits_for_limit(const Query *query, const DmExpr *value)
{
    return query->limitCount &&
           (dm_expr_contains_op(value, DM_OP_HOST) || dm_expr_contains_op(value, DM_OP_SINGLE));
}

static void compute_value(DamsonTranslator *t, DamsonRows *rows, DmExpr *value)
{
    replace_value(rows->values, value,
                  dm_expr_column(t->plan, dm_node_compute(t->plan, &rows->node, value, NULL)));
}

static void apply_order(DamsonTranslator *t, DamsonRows *rows)
{
    DmPlan *plan = t->plan;
    Query *query = t->level->query;
    DmOrder order = {0};
    ListCell *cell;
    /* Values are computed where the rows are, before a Gather has brought them together. */
    DM_EACH (value, rows->values) {
        if (!waits_for_limit(query, *value))
            compute_value(t, rows, *value);
    }
    foreach (cell, query->sortClause) {
        SortGroupClause *clause = lfirst(cell);
        compute_value(t, rows, value_of_clause(query, rows->values, clause));
        DmSortKey key = {.nulls_first = clause->nulls_first};
        DmExpr *form =
            key_form(t, value_of_clause(query, rows->values, clause),
                     get_sortgroupclause_expr(clause, query->targetList), clause, &key.descending);
        key.column = dm_node_compute(plan, &rows->node, form, NULL);
        DM_APPEND(plan->arena, order, key);
    }
    rows->node = dm_node_create(plan, DM_NODE_SORT, rows->node);
    rows->node->order = order;
}

static DmExpr *row_count(DamsonTranslator *t, Node *expr)
{
    if (!expr)
        return NULL;
    expr = damson_simplify(t, expr);
    t->level->input = NULL;
    DmExpr *count = damson_translate_expr(t, expr);
    if (count->op != DM_OP_CONSTANT && count->op != DM_OP_PARAM)
        damson_decline(t, "a LIMIT or OFFSET that is computed from rows");
    return count;
}

/* Clients ask for a query's columns with LIMIT 0, and PostgreSQL then runs none of it. */
static void apply_limit(DamsonTranslator *t, DamsonRows *rows)
{
    DmPlan *plan = t->plan;
    DmNode *node = dm_node_create(plan, DM_NODE_LIMIT, rows->node);
    const DmExpr *limit = node->limit = row_count(t, t->level->query->limitCount);
    node->offset = row_count(t, t->level->query->limitOffset);
    rows->node = node;
    if (!limit || limit->op != DM_OP_CONSTANT || limit->is_null || limit->value.int64 != 0)
        return;
    node->inputs.items[0] = dm_node_create(plan, DM_NODE_ONE_ROW, NULL);
    DM_EACH (value, rows->values)
        *value = dm_expr_null(plan, (*value)->type);
}

static DmExprList visible_values(DamsonTranslator *t, DmExprList values)
{
    DmExprList visible = {0};
    ListCell *cell;
    foreach (cell, t->level->query->targetList) {
        if (!lfirst_node(TargetEntry, cell)->resjunk)
            DM_APPEND(t->plan->arena, visible, values.items[foreach_current_index(cell)]);
    }
    return visible;
}

/* The targets of a set operation name the columns of its leftmost query, and mean the result's. */
static DmNode *translate_source(DamsonTranslator *t)
{
    DamsonLevel *level = t->level;
    Node *leftmost = level->query->setOperations;
    if (!leftmost)
        return damson_translate_from(t, (Node *) level->query->jointree);
    DamsonRows result = damson_translate_set_operation(t, leftmost);
    while (IsA(leftmost, SetOperationStmt))
        leftmost = ((SetOperationStmt *) leftmost)->larg;
    level->sources[((RangeTblRef *) leftmost)->rtindex] = result;
    return result.node;
}

DamsonRows damson_translate_select(DamsonTranslator *t, Query *query, DamsonLevel *outer,
                                   List **targets, List **results)
{
    check_stack_depth();
    if (missing_feature(query))
        damson_decline(t, "%s", missing_feature(query));
    DamsonLevel *caller = t->level;
    DamsonLevel *level = DM_NEW(t->plan->arena, DamsonLevel);
    *level = (DamsonLevel){.query = query, .outer = outer};
    level->source_count = list_length(query->rtable) + 1;
    level->sources = DM_NEW_ARRAY(t->plan->arena, DamsonRows, level->source_count);
    t->level = level;
    query->targetList = (List *) damson_simplify(t, (Node *) query->targetList);

    DamsonRows rows = {.node = translate_source(t)};
    bool was_guarded = t->is_guarded;
    t->is_guarded |= level->is_gated;
    level->input = &rows.node;
    if (query->hasAggs || query->groupClause || query->havingQual)
        start_grouping(t, &rows.node);
    damson_add_filter(t, &rows.node, query->havingQual);
    if (targets)
        *targets = split_targets(t, results);
    rows.values = translate_targets(t);
    t->is_guarded = was_guarded;
    if (level->distinct_value)
        damson_expand_distinct_aggregates(t);
    if (query->distinctClause)
        apply_distinct(t, &rows);
    if (query->sortClause)
        apply_order(t, &rows);
    if (query->limitCount || query->limitOffset)
        apply_limit(t, &rows);
    rows.values = visible_values(t, rows.values);
    level->input = NULL;
    t->level = caller;
    return rows;
}
