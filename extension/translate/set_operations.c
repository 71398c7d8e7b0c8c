/* set_operations.c: UNION, INTERSECT and EXCEPT, as an append and a grouping. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"

#include "translate/translator.h"

/* Stands for a column of a set operation, or of one of its inputs. */
static Node *column_param(const Node *operation, const Query *query, int column)
{
    Param *param = makeNode(Param);
    param->paramkind = PARAM_SUBLINK;
    param->paramid = column + 1;
    if (IsA(operation, SetOperationStmt)) {
        const SetOperationStmt *set = (const SetOperationStmt *) operation;
        param->paramtype = list_nth_oid(set->colTypes, column);
        param->paramtypmod = list_nth_int(set->colTypmods, column);
        param->paramcollid = list_nth_oid(set->colCollations, column);
    } else {
        const Query *leaf =
            rt_fetch(((const RangeTblRef *) operation)->rtindex, query->rtable)->subquery;
        const Node *expr = (Node *) list_nth_node(TargetEntry, leaf->targetList, column)->expr;
        param->paramtype = exprType(expr);
        param->paramtypmod = exprTypmod(expr);
        param->paramcollid = exprCollation(expr);
    }
    return (Node *) param;
}

/* A chain of UNION ALLs over the same types becomes one append. */
static void collect_branches(DamsonTranslator *t, const SetOperationStmt *top, Node *branch,
                             List **branches)
{
    const SetOperationStmt *inner = (SetOperationStmt *) branch;
    check_stack_depth();
    if (inner == top ||
        (IsA(branch, SetOperationStmt) && top->op == SETOP_UNION && inner->op == SETOP_UNION &&
         inner->all && equal(inner->colTypes, top->colTypes))) {
        collect_branches(t, top, inner->larg, branches);
        collect_branches(t, top, inner->rarg, branches);
        return;
    }
    DamsonRows *rows = palloc(sizeof *rows);
    DmExprList outer_values = t->sublink_values;
    *rows = damson_translate_set_operation(t, branch);
    t->sublink_values = rows->values;
    rows->values = (DmExprList){0};
    for (int column = 0; column < list_length(top->colTypes); column++) {
        Node *coerced = coerce_to_common_type(NULL, column_param(branch, t->level->query, column),
                                              list_nth_oid(top->colTypes, column), "UNION");
        if (rows->costs && !IsA(coerced, Param))
            rows->costs[column].is_exact = false;
        DM_APPEND(t->plan->arena, rows->values,
                  damson_translate_expr(t, eval_const_expressions(t->root, coerced)));
    }
    t->sublink_values = outer_values;
    *branches = lappend(*branches, rows);
}

DmExprList damson_define_alternatives(DamsonTranslator *t, DmNode *node, DmExprList *lists,
                                      int count)
{
    DmPlan *plan = t->plan;
    DmExprList columns = {0};
    DmExpr ***places = palloc(sizeof(DmExpr **) * count);
    for (uint32_t column = 0; column < lists->count; column++) {
        for (int at = 0; at < count; at++)
            places[at] = &lists[at].items[column];
        DmType type = damson_unify(t, places, count);
        DM_APPEND(plan->arena, columns,
                  dm_expr_column(plan, dm_node_define(plan, node, type, NULL, 0, NULL)));
        for (int at = 0; at < count; at++)
            DM_APPEND(plan->arena, node->defines.items[column].args,
                      damson_cast(t, *places[at], type.kind));
    }
    return columns;
}

/* The last value says whether a row is from a branch other than the first. */
static DamsonRows append_branches(DamsonTranslator *t, List *branches)
{
    DmPlan *plan = t->plan;
    DamsonRows rows = {.node = dm_node_create(plan, DM_NODE_APPEND, NULL)};
    DmExprList *lists = palloc(sizeof *lists * list_length(branches));
    ListCell *cell;
    foreach (cell, branches) {
        DamsonRows *branch = lfirst(cell);
        DM_APPEND(plan->arena, rows.node->inputs, branch->node);
        DM_APPEND(plan->arena, branch->values,
                  dm_expr_boolean(plan, foreach_current_index(cell) > 0));
        lists[foreach_current_index(cell)] = branch->values;
    }
    rows.values = damson_define_alternatives(t, rows.node, lists, list_length(branches));
    return rows;
}

static DamsonCost *common_costs(List *branches, int column_count)
{
    DamsonCost *costs = palloc0(sizeof *costs * column_count);
    for (int column = 0; column < column_count; column++) {
        ListCell *cell;
        costs[column].is_exact = true;
        foreach (cell, branches) {
            const DamsonRows *branch = lfirst(cell);
            costs[column].is_exact &= branch->costs && branch->costs[column].is_exact;
        }
    }
    return costs;
}

/* With ALL, the nth copy of a row on one side meets only the nth on the other. */
static void number_copies(DmPlan *plan, DmNode *aggregate, DmExpr *is_right)
{
    DmExprList keys = aggregate->keys;
    keys.capacity = 0; /* appending then copies */
    DM_APPEND(plan->arena, keys, is_right);
    DmNode *window = dm_node_window(plan, aggregate->inputs.items[0], keys, (DmOrder){0});
    aggregate->inputs.items[0] = window;
    DM_APPEND(plan->arena, aggregate->keys,
              dm_expr_column(plan, dm_node_define(plan, window, DM_TYPE(DM_INT64), NULL,
                                                  DM_ROW_NUMBER, NULL)));
}

static DmNode *keep_by_sides(DmPlan *plan, DmNode *aggregate, DmExpr *is_right, SetOperation op)
{
    DmExprList conditions = {0};
    DmExpr *in_right = dm_expr_column(
        plan, dm_node_define(plan, aggregate, is_right->type, "(in right)", DM_MAXIMUM, is_right));
    DmExpr *only_in_right =
        dm_expr_column(plan, dm_node_define(plan, aggregate, is_right->type, "(only in right)",
                                            DM_MINIMUM, is_right));
    if (op == SETOP_INTERSECT)
        DM_APPEND(plan->arena, conditions, in_right);
    DM_APPEND(
        plan->arena, conditions,
        dm_expr_test(plan, DM_OP_NOT, op == SETOP_INTERSECT ? only_in_right : in_right, NULL));
    return dm_node_filter(plan, aggregate, conditions);
}

/* A condition on a key moves into both sides. One that tells 1.0 from 1.00, or 0 from -0, could
 * there drop the row that was to remove another. */
static DmExpr *apart_from_key(DmPlan *plan, DmNode *aggregate, DmExpr *value)
{
    DmKind kind = value->type.kind;
    if ((kind != DM_NUMERIC && kind != DM_FLOAT32 && kind != DM_FLOAT64) ||
        !dm_exprs_contain(aggregate->keys, value))
        return value;
    return dm_expr_column(plan,
                          dm_node_define(plan, aggregate, value->type, NULL, DM_ANY_VALUE, value));
}

DamsonRows damson_translate_set_operation(DamsonTranslator *t, Node *operation)
{
    if (IsA(operation, RangeTblRef)) {
        int index = ((RangeTblRef *) operation)->rtindex;
        return damson_subquery_rows(t, rt_fetch(index, t->level->query->rtable)->subquery, t->level,
                                    false);
    }
    const SetOperationStmt *set = (SetOperationStmt *) operation;
    List *branches = NIL;
    bool only_appends = set->op == SETOP_UNION && set->all;
    if (!only_appends && !set->groupClauses)
        damson_decline(t, "a set operation without columns");
    collect_branches(t, set, operation, &branches);
    DamsonRows rows = append_branches(t, branches);
    DmExpr *is_right = rows.values.items[--rows.values.count];
    rows.costs = common_costs(branches, list_length(set->colTypes));
    if (only_appends)
        return rows;
    rows.node = dm_node_create(t->plan, DM_NODE_AGGREGATE, rows.node);
    for (int column = 0; column < list_length(set->groupClauses); column++)
        rows.values.items[column] = damson_group_by(t, rows.node, rows.values.items[column],
                                                    column_param(operation, NULL, column),
                                                    list_nth(set->groupClauses, column));
    if (set->op == SETOP_EXCEPT) {
        DM_EACH (value, rows.values)
            *value = apart_from_key(t->plan, rows.node, *value);
    }
    if (set->all)
        number_copies(t->plan, rows.node, is_right);
    if (set->op != SETOP_UNION)
        rows.node = keep_by_sides(t->plan, rows.node, is_right, set->op);
    return rows;
}
