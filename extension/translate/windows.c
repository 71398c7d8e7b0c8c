/* windows.c: a window node for each of a query's windows. The engine computes ranks, lag and lead,
 * and its own aggregates over frames that start with the partition; the host, everything else. */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "translate/translator.h"

static DmWindowFrame frame_of(const WindowClause *clause)
{
    int options = clause->frameOptions;
    if (!(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) ||
        (options & (FRAMEOPTION_END_OFFSET | FRAMEOPTION_EXCLUSION)))
        return DM_HOST_WINDOW;
    if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
        return DM_TO_END;
    return options & FRAMEOPTION_ROWS ? DM_TO_ROW : DM_TO_LAST_PEER;
}

static bool has_known_distance(const WindowFunc *call)
{
    const Const *distance = lsecond(call->args);
    return IsA(distance, Const) && !distance->constisnull;
}

/* DM_AGGREGATE_COUNT if it is none of those that only windows have. */
static DmAggregate ranking_of(const WindowFunc *call)
{
    switch (call->winfnoid) {
    case F_ROW_NUMBER:
        return DM_ROW_NUMBER;
    case F_RANK_:
        return DM_RANK;
    case F_DENSE_RANK_:
        return DM_DENSE_RANK;
    case F_LAG_ANYELEMENT:
    case F_LEAD_ANYELEMENT:
        return DM_SHIFT;
    case F_LAG_ANYELEMENT_INT4:
    case F_LEAD_ANYELEMENT_INT4:
        return has_known_distance(call) ? DM_SHIFT : DM_AGGREGATE_COUNT;
    default:
        return DM_AGGREGATE_COUNT;
    }
}

static DmExpr *own_value(DamsonTranslator *t, DmNode *window, const WindowFunc *call)
{
    DmPlan *plan = t->plan;
    DmAggregate function = ranking_of(call);
    if (call->winagg)
        return damson_kernel_aggregate(t, window, call->winfnoid, call->args, call->aggfilter,
                                       false);
    damson_note_function(t, call->winfnoid);
    if (function != DM_SHIFT)
        return dm_expr_column(
            plan, dm_node_define(plan, window, DM_TYPE(DM_INT64), NULL, function, NULL));
    DmExpr *value = damson_as_column(t, damson_translate_expr(t, linitial(call->args)));
    int64 distance = list_length(call->args) > 1
                         ? DatumGetInt32(lsecond_node(Const, call->args)->constvalue)
                         : 1;
    bool looks_back = call->winfnoid == F_LAG_ANYELEMENT || call->winfnoid == F_LAG_ANYELEMENT_INT4;
    DmColumn column = dm_node_define(plan, window, value->type, NULL, DM_SHIFT, value);
    DM_APPEND(plan->arena, window->defines.items[window->defines.count - 1].args,
              dm_expr_bigint(plan, looks_back ? -distance : distance));
    return dm_expr_column(plan, column);
}

static bool may_vary(Node *offset)
{
    return offset && !damson_is_fixed(offset);
}

/* The stage is its calls, its frame, the value that a RANGE's offsets are added to, and whether the
 * offsets may differ between partitions, as they do if they use an outer query's row. */
static DmExprList host_values(DamsonTranslator *t, DmNode *window, List *calls,
                              const WindowClause *clause)
{
    DmPlan *plan = t->plan;
    WindowClause *frame = copyObjectImpl(clause);
    DmExprList values = {0};
    List *leaves = NIL;
    List *cut_calls = NIL;
    Node *position = NULL;
    ListCell *cell;
    foreach (cell, calls) {
        WindowFunc *call = copyObjectImpl(lfirst(cell));
        ListCell *arg;
        foreach (arg, call->args)
            lfirst(arg) = damson_cut_filtered(t, lfirst(arg), call->aggfilter, &leaves);
        call->aggfilter = (Expr *) damson_cut_leaves(t, (Node *) call->aggfilter, &leaves);
        cut_calls = lappend(cut_calls, call);
        DmColumn column = dm_node_define(
            plan, window, damson_type_of(t, (Node *) call),
            psprintf("%s(...) OVER (?)", get_func_name(call->winfnoid)), values.count, NULL);
        DM_APPEND(plan->arena, values, dm_expr_column(plan, column));
    }
    if (Max(frame->startInRangeFunc, frame->endInRangeFunc) >= FirstGenbkiObjectId)
        damson_decline(t, "RANGE offsets over this type");
    if (OidIsValid(frame->startInRangeFunc) || OidIsValid(frame->endInRangeFunc))
        position = damson_leaf_param(
            get_sortgroupclause_expr(linitial(frame->orderClause), t->level->query->targetList),
            &leaves);
    frame->partitionClause = frame->orderClause = NIL;
    frame->startOffset = damson_cut_leaves(t, damson_simplify(t, frame->startOffset), &leaves);
    frame->endOffset = damson_cut_leaves(t, damson_simplify(t, frame->endOffset), &leaves);
    window->frame = DM_HOST_WINDOW;
    Node *varies =
        makeBoolConst(may_vary(clause->startOffset) || may_vary(clause->endOffset), false);
    window->source =
        damson_add_host_code(t, (Node *) list_make4(cut_calls, frame, position, varies));
    window->values = damson_translate_all(t, leaves);
    DM_EACH (value, window->values)
        *value = damson_as_column(t, *value);
    return values;
}

static DmExpr *clause_value(DamsonTranslator *t, SortGroupClause *clause, DmSortKey *key)
{
    TargetEntry *target = get_sortgroupclause_tle(clause, t->level->query->targetList);
    Node *expr = damson_evaluated_once(t, (Node *) target->expr);
    target->expr = (Expr *) expr; /* it may be shown too, or be another window's key */
    return damson_as_column(t,
                            damson_key_form(t, damson_translate_expr(t, expr), expr, clause, key));
}

static void apply_window(DamsonTranslator *t, DmNode **node, const WindowClause *clause,
                         List *calls)
{
    DmPlan *plan = t->plan;
    DmNode own = {.frame = frame_of(clause)};
    DmExprList values = {0};
    bool by_host = clause->startOffset || clause->endOffset; /* which checks them */
    ListCell *cell;
    foreach (cell, clause->partitionClause)
        DM_APPEND(plan->arena, own.keys, clause_value(t, lfirst(cell), NULL));
    foreach (cell, clause->orderClause) {
        DmSortKey key;
        key.column = clause_value(t, lfirst(cell), &key)->id;
        DM_APPEND(plan->arena, own.order, key);
    }
    foreach (cell, calls) {
        const WindowFunc *call = lfirst(cell);
        by_host |= call->winagg ? own.frame == DM_HOST_WINDOW ||
                                      !damson_aggregate_has_kernel(call->winfnoid, call->args,
                                                                   call->inputcollid, false)
                                : ranking_of(call) == DM_AGGREGATE_COUNT;
    }
    if (by_host)
        values = host_values(t, &own, calls, clause);
    foreach (cell, by_host ? NIL : calls)
        DM_APPEND(plan->arena, values, own_value(t, &own, lfirst(cell)));

    DmNode *window = *node = dm_node_window(plan, *node, own.keys, own.order);
    window->frame = by_host || own.frame != DM_HOST_WINDOW ? own.frame : DM_TO_END;
    window->defines = own.defines;
    window->values = own.values;
    window->source = own.source;
    foreach (cell, calls)
        damson_note_value(t, lfirst(cell), values.items[foreach_current_index(cell)]);
}

/* Windows that sort alike must see tied rows in one order, so no other may come between them. */
static List *with_alike_together(List *clauses)
{
    List *ordered = NIL;
    ListCell *cell;
    ListCell *later;
    foreach (cell, clauses) {
        const WindowClause *clause = lfirst(cell);
        if (list_member_ptr(ordered, clause))
            continue;
        foreach (later, clauses) {
            WindowClause *other = lfirst(later);
            if (equal(other->partitionClause, clause->partitionClause) &&
                equal(other->orderClause, clause->orderClause))
                ordered = lappend(ordered, other);
        }
    }
    return ordered;
}

void damson_apply_windows(DamsonTranslator *t, DmNode **node)
{
    const Query *query = t->level->query;
    const WindowFuncLists *calls =
        find_window_functions((Node *) query->targetList, list_length(query->windowClause));
    ListCell *cell;
    damson_decline_equal_calls(t, (Node *) query->targetList);
    foreach (cell, with_alike_together(query->windowClause)) {
        const WindowClause *clause = lfirst(cell);
        if (calls->windowFuncs[clause->winref])
            apply_window(t, node, clause, calls->windowFuncs[clause->winref]);
    }
}

void damson_keep_top_ranks(DamsonTranslator *t, DmNode **node, DmExprList keys, DmOrder order,
                           DmAggregate ranking, int64 count)
{
    DmPlan *plan = t->plan;
    DmExprList conditions = {0};
    DmNode *window = dm_node_window(plan, *node, keys, order);
    DmColumn rank = dm_node_define(plan, window, DM_TYPE(DM_INT64), NULL, ranking, NULL);
    DM_APPEND(plan->arena, conditions,
              dm_expr_test(plan, DM_OP_LESS_EQUAL, dm_expr_column(plan, rank),
                           dm_expr_bigint(plan, count)));
    *node = dm_node_filter(plan, window, conditions);
}
