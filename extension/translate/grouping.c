/* grouping.c: GROUP BY and grouping sets, and the steps that the aggregates need below them.
 *
 * While a query's expressions are translated there is just one aggregate node. At the end it gets
 * what it needs of these, from the bottom up: a first grouping by all keys; a blank row, for groups
 * that exist without input; a copy of each row for each grouping set; the host's aggregates; and a
 * grouping by the values of DISTINCT aggregates. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat/planner.h"
#include "optimizer/grouping.h"
#include "translate/translator.h"

DmExpr *damson_key_form(DamsonTranslator *t, DmExpr *value, const Node *expr,
                        const SortGroupClause *clause, DmSortKey *order)
{
    Oid type = getBaseType(exprType(expr));
    const TypeCacheEntry *operators =
        lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
    bool is_usual = order
                        ? clause->sortop == operators->lt_opr || clause->sortop == operators->gt_opr
                        : clause->eqop == operators->eq_opr;
    DmExpr *key = is_usual ? damson_comparable(t, value, expr, order) : NULL;
    if (!key)
        damson_decline(t, "%s values of this type, operator or collation: %s",
                       order ? "sorting" : "grouping", format_type_be(type));
    if (order)
        *order = (DmSortKey){.descending = clause->sortop == operators->gt_opr,
                             .nulls_first = clause->nulls_first};
    return key;
}

static DmExpr *add_key(DmPlan *plan, DmNode *aggregate, DmExpr *key, DmExpr *shown)
{
    if (!dm_exprs_contain(aggregate->keys, key))
        DM_APPEND(plan->arena, aggregate->keys, key);
    if (!shown)
        return key;
    return dm_expr_column(plan,
                          dm_node_define(plan, aggregate, shown->type, NULL, DM_ANY_VALUE, shown));
}

DmExpr *damson_group_by(DamsonTranslator *t, DmNode *aggregate, DmExpr *value, const Node *expr,
                        const SortGroupClause *clause)
{
    DmPlan *plan = t->plan;
    DmExpr *form = damson_key_form(t, value, expr, clause, NULL);
    DmColumn key = damson_own_column(t, aggregate->inputs.items, form);
    return add_key(plan, aggregate, dm_expr_column(plan, key), form == value ? NULL : value);
}

static bool is_part_of(Node *node, void *part)
{
    return node && !IsA(node, Aggref) &&
           (equal(node, part) || expression_tree_walker(node, is_part_of, part));
}

static bool is_inside_result(const Query *query, Node *key)
{
    ListCell *cell;
    foreach (cell, query->targetList) {
        Node *target = (Node *) lfirst_node(TargetEntry, cell)->expr;
        if (!equal(target, key) && is_part_of(target, key))
            return true;
    }
    return is_part_of(query->havingQual, key);
}

static bool may_use_other_columns(Node *node, void *keys)
{
    if (node && IsA(node, Var))
        return ((Var *) node)->varlevelsup == 0 && !list_member(keys, node);
    return node &&
           (IsA(node, SubLink) || expression_tree_walker(node, may_use_other_columns, keys));
}

static Node *wrap_keys(Node *node, void *keys)
{
    if (!node || IsA(node, Aggref) || IsA(node, Query))
        return node;
    Node *copy = expression_tree_mutator(node, wrap_keys, keys);
    return list_member(keys, node) ? damson_kept_whole(copy) : copy;
}

/* Each of its fields is the same throughout a group. */
static bool is_row_of_columns(const Node *key)
{
    ListCell *cell;
    if (!IsA(key, RowExpr))
        return false;
    foreach (cell, ((const RowExpr *) key)->args) {
        if (!IsA(lfirst(cell), Var) && !damson_is_fixed(lfirst(cell)))
            return false;
    }
    return true;
}

/* Simplifying turns NOT (a = b) into a <> b, which is no longer the key a = b. PostgreSQL computes
 * that from one row of the group, but the engine might take each column from another. */
void damson_keep_keys_whole(Query *query)
{
    if (!query->groupClause)
        return;
    query->targetList = (List *) damson_flatten_join_columns(query, (Node *) query->targetList);
    query->havingQual = damson_flatten_join_columns(query, query->havingQual);
    List *keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
    List *at_risk = NIL;
    ListCell *cell;
    foreach (cell, keys) {
        Node *key = lfirst(cell);
        if (!is_row_of_columns(key) && may_use_other_columns(key, keys) &&
            is_inside_result(query, key))
            at_risk = lappend(at_risk, key);
    }
    query->targetList = (List *) wrap_keys((Node *) query->targetList, at_risk);
    query->havingQual = wrap_keys(query->havingQual, at_risk);
}

/* Translating makes new expressions, such as a = 1 from CASE a WHEN 1. Those must not pass for a
 * key, which is NULL in the sets that leave it out. */
static void mark_uses_of_keys(DamsonTranslator *t)
{
    Query *query = t->level->query;
    List *keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
    query->targetList = (List *) wrap_keys((Node *) query->targetList, keys);
    if (query->havingQual)
        query->havingQual = (Node *) make_ands_explicit(
            (List *) wrap_keys((Node *) damson_split_condition(t, query->havingQual), keys));
}

static DmExpr *define_by_copy(DmPlan *plan, DmNode *expand, DmExprList values, const char *name)
{
    assert(values.items);
    DmColumn column = dm_node_define(plan, expand, values.items[0]->type, name, 0, NULL);
    expand->defines.items[expand->defines.count - 1].args = values;
    return dm_expr_column(plan, column);
}

/* The value in the sets that group by it, and otherwise NULL. */
static DmExpr *within_sets(DamsonTranslator *t, DmExpr *value, Index reference)
{
    DmPlan *plan = t->plan;
    DmExprList values = {0};
    ListCell *cell;
    value = dm_expr_column(plan, damson_own_column(t, t->level->input, value));
    foreach (cell, t->level->grouping.sets)
        DM_APPEND(plan->arena, values,
                  list_member_int(lfirst(cell), (int) reference) ? value
                                                                 : dm_expr_null(plan, value->type));
    return define_by_copy(plan, t->level->grouping.expand, values,
                          plan->columns.items[value->id].name);
}

static DmExpr *group_within_sets(DamsonTranslator *t, DmNode *aggregate, Node *expr,
                                 const SortGroupClause *clause)
{
    if (damson_is_fixed(expr))
        damson_decline(t, "a constant in a grouping set");
    DmExpr *value = damson_translate_expr(t, expr);
    DmExpr *form = damson_key_form(t, value, expr, clause, NULL);
    DmExpr *key = within_sets(t, form, clause->tleSortGroupRef);
    return add_key(t->plan, aggregate, key,
                   form == value ? NULL : within_sets(t, value, clause->tleSortGroupRef));
}

static void start_sets(DamsonTranslator *t, DmNode *aggregate)
{
    DamsonGrouping *grouping = &t->level->grouping;
    const Query *query = t->level->query;
    DmExprList numbers = {0};
    grouping->sets = expand_grouping_sets(query->groupingSets, query->groupDistinct, -1);
    grouping->expand = dm_node_create(t->plan, DM_NODE_EXPAND, aggregate->inputs.items[0]);
    grouping->expand->source = list_length(grouping->sets);
    while (numbers.count < grouping->expand->source)
        DM_APPEND(t->plan->arena, numbers, dm_expr_bigint(t->plan, numbers.count));
    add_key(t->plan, aggregate,
            define_by_copy(t->plan, grouping->expand, numbers, "(grouping set)"), NULL);
}

void damson_start_grouping(DamsonTranslator *t, DmNode **node)
{
    DamsonLevel *level = t->level;
    const Query *query = level->query;
    if (!query->hasAggs && !query->groupClause) /* the same groups, whatever the rows */
        *node = dm_node_create(t->plan, DM_NODE_ONE_ROW, NULL);
    DmNode *aggregate = dm_node_create(t->plan, DM_NODE_AGGREGATE, *node);
    List *exprs = NIL;
    ListCell *cell;
    level->input = aggregate->inputs.items;
    if (query->groupingSets) {
        mark_uses_of_keys(t);
        start_sets(t, aggregate);
    }
    foreach (cell, query->groupClause) {
        Node *expr = get_sortgroupclause_expr(lfirst(cell), query->targetList);
        if (query->groupingSets && list_member(exprs, expr))
            damson_decline(t, "equal keys under different names in grouping sets");
        DM_APPEND(t->plan->arena, level->group_values,
                  query->groupingSets
                      ? group_within_sets(t, aggregate, expr, lfirst(cell))
                      : damson_group_by(t, aggregate, damson_translate_expr(t, expr), expr,
                                        lfirst(cell)));
        exprs = lappend(exprs, expr);
    }
    level->group_exprs = exprs;
    level->aggregate = *node = aggregate;
    level->input = node;
}

DmExpr *damson_translate_grouping(DamsonTranslator *t, const GroupingFunc *call)
{
    DamsonGrouping *grouping = &t->level->grouping;
    DmExprList masks = {0};
    ListCell *set;
    ListCell *reference;
    if (call->agglevelsup > 0 || !t->level->aggregate)
        damson_decline(t, "an outer query's GROUPING");
    foreach (set, grouping->expand ? grouping->sets : list_make1(call->refs)) {
        int32 mask = 0;
        foreach (reference, call->refs)
            mask = mask << 1 | !list_member_int(lfirst(set), lfirst_int(reference));
        DM_APPEND(t->plan->arena, masks,
                  damson_constant(t, makeConst(INT4OID, -1, InvalidOid, sizeof mask,
                                               Int32GetDatum(mask), false, true)));
    }
    assert(masks.items);
    if (!grouping->expand)
        return masks.items[0];
    return add_key(t->plan, t->level->aggregate,
                   define_by_copy(t->plan, grouping->expand, masks, "GROUPING(...)"), NULL);
}

static DmNode *insert_below(DmPlan *plan, DmNode *aggregate, DmNodeKind kind)
{
    return aggregate->inputs.items[0] = dm_node_create(plan, kind, aggregate->inputs.items[0]);
}

static DmExpr *column_below(DmPlan *plan, DmNode *aggregate, DmExpr *value)
{
    return dm_expr_column(plan, dm_node_compute(plan, aggregate->inputs.items, value, NULL));
}

static bool uses_only_input(const DmPlan *plan, const DmNode *aggregate, DmExprList exprs)
{
    DmColumnList input = dm_node_available(plan, aggregate->inputs.items[0]);
    DM_EACH (expr, exprs) {
        if (!dm_expr_uses_only(*expr, input))
            return false;
    }
    return true;
}

/* The sets then copy groups rather than rows. */
static void group_by_all_keys_first(DmPlan *plan, DmNode *aggregate, const DmNode *expand)
{
    DM_EACH (definition, aggregate->defines) {
        if (!uses_only_input(plan, aggregate, definition->args))
            return;
    }
    DmNode *first = insert_below(plan, aggregate, DM_NODE_AGGREGATE);
    DM_EACH (definition, expand->defines) {
        DM_EACH (value, definition->args) {
            if ((*value)->op == DM_OP_COLUMN)
                add_key(plan, first, *value, NULL);
        }
    }
    DM_EACH (definition, aggregate->defines)
        dm_aggregate_in_two_steps(plan, definition, first);
}

static void count_by(DmPlan *plan, DmDefinition *definition, DmExpr *marker)
{
    if (definition->source != DM_COUNT_ROWS)
        return;
    definition->source = DM_COUNT;
    DM_APPEND(plan->arena, definition->args, marker);
}

/* Adds a row of NULLs, which the engine's aggregates skip. Returns what is true of all others. */
static DmExpr *add_blank_row(DmPlan *plan, DmNode *aggregate, DamsonGrouping *grouping)
{
    DmExpr *is_real = column_below(plan, aggregate, dm_expr_boolean(plan, true));
    DM_EACH (definition, aggregate->defines) {
        count_by(plan, definition, is_real);
        if (uses_only_input(plan, aggregate, definition->args))
            definition->args.items[0] = column_below(plan, aggregate, definition->args.items[0]);
    }
    DM_EACH (value, grouping->distinct_values)
        *value = column_below(plan, aggregate, *value);
    DmColumnList columns = dm_node_available(plan, aggregate->inputs.items[0]);
    DmNode *append = insert_below(plan, aggregate, DM_NODE_APPEND);
    DM_APPEND(plan->arena, append->inputs, dm_node_create(plan, DM_NODE_ONE_ROW, NULL));
    DM_EACH (column, columns) {
        DmDefinition same = {.column = *column};
        DM_APPEND(plan->arena, same.args, dm_expr_column(plan, *column));
        DM_APPEND(plan->arena, same.args, dm_expr_null(plan, dm_column_type(plan, *column)));
        DM_APPEND(plan->arena, append->defines, same);
    }
    return is_real;
}

/* `is_real` is NULL if there is no blank row. The empty sets come first. */
static void copy_for_sets(DmPlan *plan, DmNode *aggregate, const DamsonGrouping *grouping,
                          DmExpr *is_real)
{
    DmExprList conditions = {0};
    int empty_count = 0;
    while (empty_count < list_length(grouping->sets) && !list_nth(grouping->sets, empty_count))
        empty_count++;
    if (is_real)
        DM_APPEND(plan->arena, conditions,
                  dm_expr_test(plan, DM_OP_OR, is_real,
                               dm_expr_test(plan, DM_OP_LESS, aggregate->keys.items[0],
                                            dm_expr_bigint(plan, empty_count))));
    grouping->expand->inputs.items[0] = aggregate->inputs.items[0];
    aggregate->inputs.items[0] = dm_node_filter(plan, grouping->expand, conditions);
}

static void add_host_aggregates(DamsonTranslator *t, DmNode *aggregate, DmOrder arrival,
                                DmExpr *is_real)
{
    DmPlan *plan = t->plan;
    DamsonGrouping *grouping = &t->level->grouping;
    ListCell *cell;
    if (is_real) {
        Expr *flag = (Expr *) damson_leaf_param(makeBoolConst(true, false), &grouping->host_leaves);
        DM_APPEND(plan->arena, grouping->host.values, is_real);
        foreach (cell, grouping->host_calls) {
            Aggref *call = lfirst(cell);
            Expr *test = (Expr *) makeNode(BooleanTest);
            *(BooleanTest *) test = (BooleanTest){*test, flag, IS_TRUE, -1};
            call->aggfilter = (Expr *) make_and_qual((Node *) test, (Node *) call->aggfilter);
        }
    }
    DM_EACH (value, grouping->host.values)
        *value = column_below(plan, aggregate, *value);
    DmNode *window = aggregate->inputs.items[0] =
        dm_node_window(plan, aggregate->inputs.items[0], aggregate->keys, arrival);
    window->frame = DM_HOST_GROUP;
    window->defines = grouping->host.defines;
    window->values = grouping->host.values;
    window->source = damson_add_host_code(t, (Node *) grouping->host_calls);
}

static DmExpr *only_in_copy(DmPlan *plan, DmNode *expand, DmExpr *value, uint32_t copy)
{
    DmExprList values = {0};
    while (values.count < expand->source)
        DM_APPEND(plan->arena, values,
                  values.count == copy ? value : dm_expr_null(plan, value->type));
    return define_by_copy(plan, expand, values, NULL);
}

/* Each distinct value gets a copy of the rows, in which the others are NULL. The first copy also
 * serves the other aggregates. */
static void separate_distinct_values(DmPlan *plan, DmNode *aggregate, DamsonGrouping *grouping)
{
    DmNode *expand = insert_below(plan, aggregate, DM_NODE_EXPAND);
    expand->source = grouping->distinct_values.count;
    for (uint32_t copy = 0; copy < expand->source; copy++)
        grouping->distinct_values.items[copy] =
            only_in_copy(plan, expand, grouping->distinct_values.items[copy], copy);
    DM_EACH (definition, aggregate->defines) {
        if (damson_distinct_position(grouping, definition->column) >= 0)
            continue;
        count_by(plan, definition, dm_expr_boolean(plan, true));
        definition->args.items[0] = only_in_copy(plan, expand, definition->args.items[0], 0);
    }
}

/* A first aggregate groups by the distinct values too, and computes parts of the other results. */
static void group_by_distinct_values(DamsonTranslator *t, DmNode *aggregate,
                                     DamsonGrouping *grouping)
{
    DmPlan *plan = t->plan;
    if (grouping->distinct_values.count > 1)
        separate_distinct_values(plan, aggregate, grouping);
    DM_EACH (value, grouping->distinct_values)
        *value = column_below(plan, aggregate, *value);
    DmNode *first = insert_below(plan, aggregate, DM_NODE_AGGREGATE);
    DM_EACH (key, aggregate->keys)
        add_key(plan, first, *key, NULL);
    DM_EACH (value, grouping->distinct_values)
        add_key(plan, first, *value, NULL);
    DM_EACH (definition, aggregate->defines) {
        int position = damson_distinct_position(grouping, definition->column);
        DmExpr **arg = definition->args.items;
        if (position < 0)
            dm_aggregate_in_two_steps(plan, definition, first);
        else /* avg may have cast it */
            *arg = damson_cast(t, grouping->distinct_values.items[position], (*arg)->type.kind);
    }
}

void damson_finish_grouping(DamsonTranslator *t)
{
    DmPlan *plan = t->plan;
    DamsonGrouping *grouping = &t->level->grouping;
    DmNode *aggregate = t->level->aggregate;
    DmOrder arrival = {0};
    DmExpr *is_real = NULL;
    if (grouping->host_calls)
        DM_APPEND(plan->arena, arrival,
                  (DmSortKey){.column = dm_node_number(plan, aggregate->inputs.items)});
    else if (grouping->expand && grouping->distinct_values.count == 0 && t->level->group_exprs)
        group_by_all_keys_first(plan, aggregate, grouping->expand);
    if (grouping->expand ? !linitial(grouping->sets)
                         : grouping->host_calls && aggregate->keys.count == 0)
        is_real = add_blank_row(plan, aggregate, grouping);
    if (grouping->expand)
        copy_for_sets(plan, aggregate, grouping, is_real);
    if (grouping->host_calls)
        add_host_aggregates(t, aggregate, arrival, is_real);
    if (grouping->distinct_values.count > 0)
        group_by_distinct_values(t, aggregate, grouping);
}
