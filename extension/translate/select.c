/* select.c: the clauses of one SELECT, in the order in which they apply. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "compat/planner.h"
#include "translate/translator.h"

/* PostgreSQL expands such a set before it groups the rows, and any other afterwards. */
static bool has_set_as_key(const Query *query)
{
    List *keys = list_copy(query->groupClause);
    ListCell *cell;
    foreach (cell, query->windowClause) {
        const WindowClause *window = lfirst(cell);
        keys = list_concat(list_concat(keys, window->partitionClause), window->orderClause);
    }
    return expression_returns_set((Node *) get_sortgrouplist_exprs(keys, query->targetList));
}

static const char *missing_feature(const Query *query)
{
    if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
        return "WITH that changes data";
    if (query->rowMarks)
        return "row locks";
    if (query->hasTargetSRFs && has_set_as_key(query))
        return "set-returning functions as the keys of groups or windows";
    if (query->hasTargetSRFs && query->hasDistinctOn && query->sortClause)
        return "set-returning functions after DISTINCT ON"; /* which a sort postpones */
    if (query->limitOffset && contain_volatile_functions((Node *) query->targetList))
        return "volatile functions of the rows that an OFFSET skips";
    return NULL;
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
    DmNode **input = t->level->input;
    ListCell *cell;
    t->level->input = NULL; /* so that a volatile call stays above */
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
    t->level->input = input;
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
        bool may_share = !contain_volatile_functions((Node *) target->expr);
        for (uint32_t at = 0; !value && at < values.count; at++) {
            const Expr *earlier = list_nth_node(TargetEntry, targets, (int) at)->expr;
            if (earlier == target->expr || (may_share && equal(earlier, target->expr)))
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

/* PostgreSQL computes a dear value only for the rows that a LIMIT keeps. The division that ends an
 * average can wait too, since it cannot fail. */
static bool waits_for_limit(const Query *query, const TargetEntry *target, const DmExpr *value)
{
    return query->limitCount &&
           (dm_expr_contains_op(value, DM_OP_HOST) || dm_expr_contains_op(value, DM_OP_SINGLE) ||
            (IsA(target->expr, Aggref) && value->type.kind == DM_NUMERIC));
}

static void compute_value(DamsonTranslator *t, DamsonRows *rows, DmExpr *value)
{
    replace_value(rows->values, value,
                  dm_expr_column(t->plan, dm_node_compute(t->plan, &rows->node, value, NULL)));
}

static DmColumn key_column(DamsonTranslator *t, DamsonRows *rows, SortGroupClause *clause,
                           DmSortKey *key)
{
    Query *query = t->level->query;
    compute_value(t, rows, value_of_clause(query, rows->values, clause));
    DmExpr *form =
        damson_key_form(t, value_of_clause(query, rows->values, clause),
                        get_sortgroupclause_expr(clause, query->targetList), clause, key);
    return dm_node_compute(t->plan, &rows->node, form, NULL);
}

static DmOrder sort_keys(DamsonTranslator *t, DamsonRows *rows)
{
    DmOrder order = {0};
    ListCell *cell;
    foreach (cell, t->level->query->sortClause) {
        DmSortKey key;
        key.column = key_column(t, rows, lfirst(cell), &key);
        DM_APPEND(t->plan->arena, order, key);
    }
    return order;
}

static void apply_distinct_on(DamsonTranslator *t, DamsonRows *rows)
{
    DmExprList keys = {0};
    ListCell *cell;
    foreach (cell, t->level->query->distinctClause)
        DM_APPEND(t->plan->arena, keys,
                  dm_expr_column(t->plan, key_column(t, rows, lfirst(cell), NULL)));
    DmOrder order = sort_keys(t, rows);
    damson_keep_top_ranks(t, &rows->node, keys, order, DM_ROW_NUMBER, 1);
}

static int64 known_count(DamsonTranslator *t, Node *expr)
{
    const Const *count = expr ? (Const *) damson_simplify(t, expr) : NULL;
    if (count &&
        (!IsA(count, Const) || count->constisnull || DatumGetInt64(count->constvalue) < 0 ||
         DatumGetInt64(count->constvalue) > PG_INT64_MAX / 2))
        damson_decline(t, "WITH TIES after a count that is not a plain number");
    return count ? DatumGetInt64(count->constvalue) : 0;
}

/* Ranks take the limit's place. */
static void apply_ties(DamsonTranslator *t, DamsonRows *rows, DmOrder order)
{
    Query *query = t->level->query;
    int64 count = known_count(t, query->limitCount);
    if (count == 0)
        return;
    damson_keep_top_ranks(t, &rows->node, (DmExprList){0}, order, DM_RANK,
                          count + known_count(t, query->limitOffset));
    query->limitCount = NULL;
}

static void apply_order(DamsonTranslator *t, DamsonRows *rows)
{
    DmPlan *plan = t->plan;
    Query *query = t->level->query;
    /* Values are computed where the rows are, before a Gather has brought them together. */
    for (uint32_t at = 0; at < rows->values.count; at++) {
        if (!waits_for_limit(query, list_nth(query->targetList, (int) at), rows->values.items[at]))
            compute_value(t, rows, rows->values.items[at]);
    }
    DmOrder order = sort_keys(t, rows);
    if (query->limitCount && query->limitOption == LIMIT_OPTION_WITH_TIES)
        apply_ties(t, rows, order);
    if (query->hasTargetSRFs) /* a set keeps its own order among equal keys */
        DM_APPEND(plan->arena, order, (DmSortKey){.column = dm_node_number(plan, &rows->node)});
    rows->node = dm_node_create(plan, DM_NODE_SORT, rows->node);
    rows->node->order = order;
}

static DmExpr *row_count(DamsonTranslator *t, Node *expr)
{
    if (!expr)
        return NULL;
    expr = damson_simplify(t, expr);
    if (IsA(expr, Const))
        return damson_constant(t, (Const *) expr);
    if (!damson_is_self_contained(expr))
        damson_decline(t, "a LIMIT or OFFSET that is computed from rows");
    return damson_param(t, expr);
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

static DamsonCost *target_costs(DamsonTranslator *t)
{
    List *targets = t->level->query->targetList;
    DamsonCost *costs = palloc(sizeof *costs * list_length(targets));
    ListCell *cell;
    foreach (cell, targets)
        costs[foreach_current_index(cell)] =
            damson_cost_of(t, (Node *) lfirst_node(TargetEntry, cell)->expr);
    return costs;
}

/* The targets of a set operation name the columns of its leftmost query, and mean the result's. */
static DmNode *translate_source(DamsonTranslator *t)
{
    DamsonLevel *level = t->level;
    Node *leftmost = level->query->setOperations;
    if (!leftmost) {
        damson_place_volatile_conditions(t);
        return damson_translate_from(t, (Node *) level->query->jointree);
    }
    DamsonRows result = damson_translate_set_operation(t, leftmost);
    while (IsA(leftmost, SetOperationStmt))
        leftmost = ((SetOperationStmt *) leftmost)->larg;
    level->sources[((RangeTblRef *) leftmost)->rtindex] = result;
    return result.node;
}

void damson_flatten_or_decline(DamsonTranslator *t, Query *query)
{
    const char *obstacle = damson_flatten_query(query);
    if (obstacle)
        damson_decline(t, "%s", obstacle);
}

DamsonRows damson_translate_select(DamsonTranslator *t, Query *query, DamsonLevel *outer,
                                   List **targets, List **results)
{
    check_stack_depth();
    damson_flatten_or_decline(t, query); /* first, since it writes out the keys of groups */
    if (missing_feature(query))
        damson_decline(t, "%s", missing_feature(query));
    DamsonLevel *caller = t->level;
    DamsonLevel *level = DM_NEW(t->plan->arena, DamsonLevel);
    *level = (DamsonLevel){.query = query, .outer = outer, .reader = caller};
    level->source_count = list_length(query->rtable) + 1;
    level->sources = DM_NEW_ARRAY(t->plan->arena, DamsonRows, level->source_count);
    t->level = level;
    damson_keep_keys_whole(query);
    query->targetList = (List *) damson_simplify(t, (Node *) query->targetList);

    DamsonRows rows = {.node = translate_source(t)};
    bool was_guarded = t->is_guarded;
    t->is_guarded |= level->is_gated;
    level->input = &rows.node;
    if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual)
        damson_start_grouping(t, &rows.node);
    damson_add_filter(t, &rows.node, query->havingQual);
    if (query->hasWindowFuncs)
        damson_apply_windows(t, &rows.node);
    if (query->hasTargetSRFs)
        damson_apply_set_functions(t, &rows.node);
    if (targets)
        *targets = split_targets(t, results);
    rows.values = translate_targets(t);
    t->is_guarded = was_guarded;
    if (level->aggregate)
        damson_finish_grouping(t);
    if (query->distinctClause && query->hasDistinctOn)
        apply_distinct_on(t, &rows);
    else if (query->distinctClause)
        apply_distinct(t, &rows);
    if (query->sortClause)
        apply_order(t, &rows);
    if (query->limitCount || query->limitOffset)
        apply_limit(t, &rows);
    rows.values = visible_values(t, rows.values);
    if (outer)
        rows.costs = target_costs(t);
    level->input = NULL;
    t->level = caller;
    return rows;
}
