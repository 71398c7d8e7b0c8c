/* from.c: where a query's rows come from: tables, subqueries, joins and set operations. */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/placement.h"
#include "compat/planner.h"
#include "optimizer/decorrelate.h"
#include "translate/segment_id.h"
#include "translate/translator.h"

Node *damson_simplify(DamsonTranslator *t, Node *expr)
{
    expr = damson_segment_ids_as_columns(damson_flatten_join_columns(t->level->query, expr));
    return eval_const_expressions(t->root, expr);
}

static double cost_of(DamsonTranslator *t, Node *term)
{
    QualCost cost;
    if (checkExprHasSubLink(term))
        return DBL_MAX;
    if (damson_is_fixed(term))
        return -1; /* tested once, before any row */
    cost_qual_eval_node(&cost, term, t->root);
    return cost.per_tuple;
}

/* The terms of a condition, cheapest first as PostgreSQL would test them: users rely on that to
 * guard a cast or a division. */
static List *terms_of(DamsonTranslator *t, Node *condition)
{
    Expr *canonical = canonicalize_qual((Expr *) damson_simplify(t, condition), false);
    List *terms = make_ands_implicit(canonical);
    double *costs = palloc(sizeof(double) * list_length(terms));
    List *ordered = NIL;
    ListCell *cell;
    foreach (cell, terms) {
        double cost = cost_of(t, lfirst(cell));
        int place = list_length(ordered);
        for (; place > 0 && costs[place - 1] > cost; place--)
            costs[place] = costs[place - 1];
        costs[place] = cost;
        ordered = list_insert_nth(ordered, place, lfirst(cell));
    }
    return ordered;
}

void damson_add_filter(DamsonTranslator *t, DmNode **node, Node *condition)
{
    if (!condition)
        return;
    DmNode **input = t->level->input;
    ListCell *cell;
    t->level->input = node;
    foreach (cell, terms_of(t, condition)) {
        if (damson_join_sublink(t, lfirst(cell)))
            continue;
        DmExprList terms = {0};
        dm_expr_split(t->plan, damson_translate_expr(t, lfirst(cell)), &terms);
        if (damson_is_fixed(lfirst(cell)) && !t->is_guarded)
            t->level->gates = lappend(t->level->gates, lfirst(cell));
        if ((*node)->kind != DM_NODE_FILTER || (*node)->barrier) {
            *node = dm_node_filter(t->plan, *node, terms);
        } else {
            DM_EACH (term, terms)
                DM_APPEND(t->plan->arena, (*node)->conditions, *term);
        }
    }
    t->level->input = input;
    t->level->is_gated |= t->level->gates != NIL;
    t->level->gates = NIL;
}

static DmNode *behind_barrier(DamsonTranslator *t, DmNode *node)
{
    DmNode *barrier = dm_node_create(t->plan, DM_NODE_FILTER, node);
    barrier->barrier = true;
    return barrier;
}

static uint32_t share(DamsonTranslator *t, const CommonTableExpr *cte, DamsonLevel *owner)
{
    for (uint32_t shared = 0; shared < t->ctes.count; shared++) {
        if (t->ctes.items[shared].cte == cte)
            return shared;
    }
    DamsonRows rows = damson_subquery_rows(t, (Query *) cte->ctequery, owner, false);
    DamsonSharedCte entry = {.cte = cte};
    DmExprList lifted = {0};
    if (!dm_decorrelate(t->plan, rows.node, false, &lifted) || lifted.count > 0)
        damson_decline(t, "a shared WITH query that uses an outer query's columns");
    DM_EACH (value, rows.values)
        DM_APPEND(t->plan->arena, entry.columns, (*value)->id);
    DM_APPEND(t->plan->arena, t->ctes, entry);
    DM_APPEND(t->plan->arena, t->plan->shared, rows.node);
    return t->ctes.count - 1;
}

static DamsonRows cte_rows(DamsonTranslator *t, const RangeTblEntry *entry)
{
    DmPlan *plan = t->plan;
    DamsonLevel *owner = t->level;
    const CommonTableExpr *cte = NULL;
    ListCell *cell;
    for (Index up = 0; owner && up < entry->ctelevelsup; up++)
        owner = owner->outer;
    foreach (cell, owner ? owner->query->cteList : NIL) {
        if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, entry->ctename) == 0)
            cte = lfirst(cell);
    }
    if (!cte || cte->cterecursive)
        damson_decline(t, "%s", cte ? "WITH RECURSIVE" : "an outer query's WITH query");
    if (cte->ctematerialized == CTEMaterializeNever ||
        (cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount == 1))
        return damson_subquery_rows(t, (Query *) cte->ctequery, owner, true);

    DamsonRows rows = {.node = dm_node_create(plan, DM_NODE_SHARED_SCAN, NULL)};
    rows.node->source = share(t, cte, owner);
    DM_EACH (stored, t->ctes.items[rows.node->source].columns) {
        DmType type = dm_column_type(plan, *stored);
        DM_APPEND(plan->arena, rows.values,
                  dm_expr_column(plan, dm_node_define(plan, rows.node, type, NULL, *stored, NULL)));
    }
    return rows;
}

static DmNode *table_node(DamsonTranslator *t, const RangeTblEntry *entry, DamsonRows *source)
{
    if (!damson_is_table(entry->relid))
        damson_decline(t, "a table that is not Damson's: %s", get_rel_name(entry->relid));
    if (entry->tablesample)
        damson_decline(t, "TABLESAMPLE");
    *source = damson_scan_table(t, entry);
    DmNode *node = source->node;
    ListCell *cell;
    foreach (cell, entry->securityQuals) {
        damson_add_filter(t, &node, lfirst(cell));
        node = behind_barrier(t, node);
    }
    return node;
}

static DmNode *subquery_node(DamsonTranslator *t, const RangeTblEntry *entry, DamsonRows *source)
{
    bool was_behind_barrier = t->is_behind_barrier;
    if (entry->lateral)
        damson_decline(t, "LATERAL");
    t->is_behind_barrier |= entry->security_barrier;
    *source = damson_subquery_rows(t, entry->subquery, t->level, !entry->security_barrier);
    t->is_behind_barrier = was_behind_barrier;
    return entry->security_barrier ? behind_barrier(t, source->node) : source->node;
}

static DmNode *entry_node(DamsonTranslator *t, int index)
{
    const RangeTblEntry *entry = rt_fetch(index, t->level->query->rtable);
    DamsonRows *source = &t->level->sources[index];
    switch (entry->rtekind) {
    case RTE_RELATION:
        return table_node(t, entry, source);
    case RTE_SUBQUERY:
        return subquery_node(t, entry, source);
    case RTE_CTE:
        *source = cte_rows(t, entry);
        return source->node;
    default:
        damson_decline(t, "functions or VALUES in FROM");
    }
}

static DmNode *join_node(DamsonTranslator *t, const JoinExpr *join)
{
    DmNode *left = damson_translate_from(t, join->larg);
    DmNode *right = damson_translate_from(t, join->rarg);
    DmExprList conditions = {0};
    if (join->jointype == JOIN_INNER) {
        DmNode *node = dm_node_join(t->plan, DM_JOIN_INNER, left, right, conditions);
        damson_add_filter(t, &node, join->quals);
        return node;
    }
    if (join->jointype != JOIN_LEFT)
        damson_compute_deferred(t, &left);
    if (join->jointype != JOIN_RIGHT)
        damson_compute_deferred(t, &right);
    ListCell *cell;
    foreach (cell, join->quals ? terms_of(t, join->quals) : NIL)
        dm_expr_split(t->plan, damson_translate_expr(t, lfirst(cell)), &conditions);
    if (join->jointype == JOIN_RIGHT)
        return dm_node_join(t->plan, DM_JOIN_LEFT, right, left, conditions);
    return dm_node_join(t->plan, join->jointype == JOIN_LEFT ? DM_JOIN_LEFT : DM_JOIN_FULL, left,
                        right, conditions);
}

DmNode *damson_translate_from(DamsonTranslator *t, Node *item)
{
    check_stack_depth();
    if (IsA(item, RangeTblRef))
        return entry_node(t, ((RangeTblRef *) item)->rtindex);
    if (IsA(item, JoinExpr))
        return join_node(t, (JoinExpr *) item);
    const FromExpr *from = castNode(FromExpr, item);
    DmNode *node = NULL;
    ListCell *cell;
    foreach (cell, from->fromlist) {
        DmNode *next = damson_translate_from(t, lfirst(cell));
        node = node ? dm_node_join(t->plan, DM_JOIN_INNER, node, next, (DmExprList){0}) : next;
    }
    if (!node)
        node = dm_node_create(t->plan, DM_NODE_ONE_ROW, NULL);
    damson_add_filter(t, &node, from->quals);
    return node;
}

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
    if (IsA(branch, SetOperationStmt) && inner->op == SETOP_UNION && (inner->all || inner == top) &&
        equal(inner->colTypes, top->colTypes)) {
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
        DM_APPEND(t->plan->arena, rows->values,
                  damson_translate_expr(t, eval_const_expressions(t->root, coerced)));
    }
    t->sublink_values = outer_values;
    *branches = lappend(*branches, rows);
}

static DamsonRows append_branches(DamsonTranslator *t, List *branches, int column_count)
{
    DmPlan *plan = t->plan;
    DamsonRows rows = {.node = dm_node_create(plan, DM_NODE_APPEND, NULL)};
    DmExpr ***places = palloc(sizeof(DmExpr **) * list_length(branches));
    ListCell *cell;
    foreach (cell, branches)
        DM_APPEND(plan->arena, rows.node->inputs, ((DamsonRows *) lfirst(cell))->node);
    for (int column = 0; column < column_count; column++) {
        foreach (cell, branches)
            places[foreach_current_index(cell)] =
                &((DamsonRows *) lfirst(cell))->values.items[column];
        DmType type = damson_unify(t, places, list_length(branches));
        DM_APPEND(plan->arena, rows.values,
                  dm_expr_column(plan, dm_node_define(plan, rows.node, type, NULL, 0, NULL)));
        for (int branch = 0; branch < list_length(branches); branch++)
            DM_APPEND(plan->arena, rows.node->defines.items[column].args,
                      damson_cast(t, *places[branch], type.kind));
    }
    return rows;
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
    if (set->op != SETOP_UNION)
        damson_decline(t, "INTERSECT and EXCEPT");
    if (!set->all && !set->groupClauses)
        damson_decline(t, "a UNION without columns");
    collect_branches(t, set, operation, &branches);
    DamsonRows rows = append_branches(t, branches, list_length(set->colTypes));
    if (set->all)
        return rows;
    rows.node = dm_node_create(t->plan, DM_NODE_AGGREGATE, rows.node);
    for (int column = 0; column < list_length(set->groupClauses); column++)
        rows.values.items[column] = damson_group_by(t, rows.node, rows.values.items[column],
                                                    column_param(operation, NULL, column),
                                                    list_nth(set->groupClauses, column));
    return rows;
}
