/* from.c: where a query's rows come from: tables, subqueries and joins. */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/partitions.h"
#include "compat/calls.h"
#include "compat/planner.h"
#include "optimizer/decorrelate.h"
#include "optimizer/dependent_join.h"
#include "translate/segment_id.h"
#include "translate/translator.h"

Node *damson_simplify(DamsonTranslator *t, Node *expr)
{
    expr = damson_segment_ids_as_columns(damson_flatten_join_columns(t->level->query, expr));
    Node *simplified = eval_const_expressions(t->root, expr);
    damson_check_revealed_calls(t, expr, simplified);
    return simplified;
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

const CommonTableExpr *damson_find_cte(DamsonTranslator *t, const RangeTblEntry *entry,
                                       DamsonLevel **owner)
{
    ListCell *cell;
    *owner = t->level;
    for (Index up = 0; *owner && up < entry->ctelevelsup; up++)
        *owner = (*owner)->outer;
    foreach (cell, *owner ? (*owner)->query->cteList : NIL) {
        if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, entry->ctename) == 0)
            return lfirst(cell);
    }
    damson_decline(t, "an outer query's WITH query");
}

bool damson_is_inlined(const CommonTableExpr *cte)
{
    return !cte->cterecursive &&
           (cte->ctematerialized == CTEMaterializeNever ||
            (cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount == 1)) &&
           !contain_volatile_functions(cte->ctequery);
}

static DamsonRows cte_rows(DamsonTranslator *t, const RangeTblEntry *entry)
{
    DmPlan *plan = t->plan;
    DamsonLevel *owner;
    const CommonTableExpr *cte = damson_find_cte(t, entry, &owner);
    if (cte->cterecursive)
        return damson_fed_cte_rows(t, entry, owner->query);
    if (damson_is_inlined(cte))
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
    bool is_ours = damson_has_stored_rows(entry);
    *source = !is_ours ? damson_fed_rows(t, t->level->query, entry)
              : entry->relkind == RELKIND_PARTITIONED_TABLE ? damson_scan_parent(t, entry)
                                                            : damson_scan_table(t, entry);
    DmNode *node = is_ours && entry->tablesample ? damson_sample_rows(t, source) : source->node;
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
    const Query *query = entry->subquery;
    if (!damson_is_merged_by_postgres(query) && !damson_reads_damson_table((Node *) query) &&
        damson_can_feed(entry)) {
        *source = damson_fed_rows(t, t->level->query, entry);
        return source->node;
    }
    if (entry->lateral) {
        damson_decline_repeated_calls(t, query);
        query = (Query *) damson_flatten_join_columns(t->level->query, (Node *) query);
    }
    t->is_behind_barrier |= entry->security_barrier;
    *source = damson_subquery_rows(t, query, t->level, !entry->security_barrier);
    t->is_behind_barrier = was_behind_barrier;
    return entry->security_barrier ? behind_barrier(t, source->node) : source->node;
}

static DmNode *entry_node(DamsonTranslator *t, int index)
{
    RangeTblEntry *entry = rt_fetch(index, t->level->query->rtable);
    DamsonRows *source = &t->level->sources[index];
    t->level->has_lateral |= entry->lateral;
    switch (entry->rtekind) {
    case RTE_RELATION:
        return table_node(t, entry, source);
    case RTE_SUBQUERY:
        return subquery_node(t, entry, source);
    case RTE_CTE:
        *source = cte_rows(t, entry);
        return source->node;
    default:
        *source = damson_can_feed(entry)           ? damson_fed_rows(t, t->level->query, entry)
                  : entry->rtekind == RTE_FUNCTION ? damson_function_rows(t, entry)
                  : entry->rtekind == RTE_VALUES   ? damson_values_rows(t, entry)
                                                   : damson_fed_rows(t, t->level->query, entry);
        return source->node;
    }
}

/* A LATERAL item's conditions on the left rows become the join's, if they can. */
static DmNode *join_items(DamsonTranslator *t, DmJoinKind kind, DmNode *left, DmNode *right,
                          DmExprList conditions)
{
    DmPlan *plan = t->plan;
    if (!t->level->has_lateral || !dm_tree_uses_any(right, dm_node_available(plan, left)))
        return dm_node_join(plan, kind, left, right, conditions);
    DmExprList lifted = {0};
    DmNode *freed = dm_tree_can_fail(right) ? NULL : dm_decorrelate(plan, right, false, &lifted);
    if (freed && kind == DM_JOIN_INNER)
        return dm_node_filter(plan, dm_node_join(plan, kind, left, freed, conditions), lifted);
    DmNode *join = dm_node_join(plan, kind, left, right, conditions);
    join->is_dependent = true;
    return join;
}

static bool collect_sublinks(Node *node, void *links)
{
    if (node && IsA(node, SubLink))
        *(List **) links = lappend(*(List **) links, node);
    return expression_tree_walker(node, collect_sublinks, links);
}

/* Whether PostgreSQL runs a correlated subquery of the term only for pairs of rows that have passed
 * the other terms. It does not if the term is about the optional side alone, or is a hash key. */
static bool waits_for_match(DamsonTranslator *t, const JoinExpr *join, Node *term, List *links)
{
    Relids used = pull_varnos(t->root, term);
    bool uses_left = bms_overlap(used, get_relids_in_jointree(join->larg, false, false));
    bool uses_right = bms_overlap(used, get_relids_in_jointree(join->rarg, false, false));
    ListCell *cell;
    if (join->jointype == JOIN_LEFT ? !uses_left : join->jointype == JOIN_RIGHT && !uses_right)
        return false;
    if (uses_left && uses_right && is_opclause(term) &&
        op_hashjoinable(((OpExpr *) term)->opno, exprType(get_leftop(term))))
        return false;
    foreach (cell, links) {
        if (contain_vars_of_level(lfirst_node(SubLink, cell)->subselect, 1))
            return true;
    }
    return false;
}

/* A subquery in an outer join's condition is joined to the one side whose columns it uses. */
static DmExprList outer_join_conditions(DamsonTranslator *t, const JoinExpr *join, DmNode **left,
                                        DmNode **right)
{
    DmExprList conditions = {0};
    ListCell *cell;
    foreach (cell, join->quals ? damson_ordered_terms(t, join->quals, true) : NIL) {
        List *links = NIL;
        collect_sublinks(lfirst(cell), (void *) &links);
        Relids used = pull_varnos(t->root, (Node *) links);
        if (links && !contain_volatile_functions(lfirst(cell)))
            t->level->input =
                bms_is_subset(used, get_relids_in_jointree(join->rarg, false, false))   ? right
                : bms_is_subset(used, get_relids_in_jointree(join->larg, false, false)) ? left
                                                                                        : NULL;
        bool was_guarded = t->is_guarded;
        t->is_guarded |=
            links && conditions.count > 0 && waits_for_match(t, join, lfirst(cell), links);
        DmExpr *condition = damson_translate_term(t, lfirst(cell));
        t->is_guarded = was_guarded;
        damson_note_pruning_term(t, lfirst(cell), condition);
        dm_expr_split(t->plan, condition, &conditions);
        t->level->input = NULL;
    }
    return conditions;
}

static DmNode *join_node(DamsonTranslator *t, const JoinExpr *join)
{
    DmNode *left = damson_translate_from(t, join->larg);
    DmNode *right = damson_translate_from(t, join->rarg);
    if (join->jointype == JOIN_INNER) {
        DmNode *node = join_items(t, DM_JOIN_INNER, left, right, (DmExprList){0});
        damson_add_filter(t, &node, join->quals);
        return node;
    }
    if (join->jointype != JOIN_LEFT)
        damson_compute_deferred(t, join->larg, &left);
    if (join->jointype != JOIN_RIGHT)
        damson_compute_deferred(t, join->rarg, &right);
    DmExprList conditions = outer_join_conditions(t, join, &left, &right);
    if (join->jointype == JOIN_RIGHT)
        return dm_node_join(t->plan, DM_JOIN_LEFT, right, left, conditions);
    return join_items(t, join->jointype == JOIN_LEFT ? DM_JOIN_LEFT : DM_JOIN_FULL, left, right,
                      conditions);
}

DmNode *damson_translate_from(DamsonTranslator *t, Node *item)
{
    check_stack_depth();
    if (IsA(item, RangeTblRef))
        return damson_mark_presence(t, ((RangeTblRef *) item)->rtindex,
                                    entry_node(t, ((RangeTblRef *) item)->rtindex));
    if (IsA(item, JoinExpr))
        return join_node(t, (JoinExpr *) item);
    const FromExpr *from = castNode(FromExpr, item);
    DmNode *node = NULL;
    ListCell *cell;
    foreach (cell, from->fromlist) {
        DmNode *next = damson_translate_from(t, lfirst(cell));
        node = node ? join_items(t, DM_JOIN_INNER, node, next, (DmExprList){0}) : next;
    }
    if (!node)
        node = dm_node_create(t->plan, DM_NODE_ONE_ROW, NULL);
    damson_add_filter(t, &node, from->quals);
    return node;
}
