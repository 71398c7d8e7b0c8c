/* conditions.c: the terms of a condition, in the order in which PostgreSQL tests them. Users rely
 * on that order to guard a cast, a division or a call that has effects. */
#include "postgres.h"

#include <float.h>

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "translate/translator.h"

/* PostgreSQL takes an equality apart, and puts it back after the terms that cost the same. */
#define EQUALITY_SURCHARGE 1.001

typedef enum { BEFORE_ROWS, BEFORE_GROUPING, BY_COST, AFTER_JOINING, WITH_SUBQUERIES } Stage;

typedef struct {
    Node *expr;
    Stage stage;
    float cost;
} Term;

/* A term that the optimizer would let later ones overtake. */
typedef struct {
    DmExpr *condition;
    Relids tables;
    bool has_effects;
} Guard;

/* PostgreSQL runs an uncorrelated subquery once, and its value then costs nothing. */
static Node *without_single_values(Node *node, void *unused)
{
    const SubLink *link = (SubLink *) node;
    if (!node || !IsA(node, SubLink))
        return expression_tree_mutator(node, without_single_values, NULL);
    if (link->subLinkType != EXPR_SUBLINK || contain_vars_of_level(link->subselect, 1))
        return node;
    return (Node *) makeNullConst(exprType(node), -1, InvalidOid);
}

typedef struct {
    const DamsonLevel *level;
    DamsonCost sum;
} CostSearch;

static bool add_column_costs(Node *node, void *context)
{
    CostSearch *search = context;
    if (!node || IsA(node, Aggref))
        return false;
    if (!IsA(node, Var))
        return expression_tree_walker(node, add_column_costs, search);
    const Var *var = (Var *) node;
    const DamsonRows *source = var->varlevelsup == 0 ? &search->level->sources[var->varno] : NULL;
    DamsonCost cost = {.is_exact = source && source->table};
    if (source && source->costs && var->varattno > 0)
        cost = source->costs[var->varattno - 1];
    search->sum.per_row += cost.per_row;
    search->sum.is_exact &= cost.is_exact;
    return false;
}

DamsonCost damson_cost_of(DamsonTranslator *t, Node *expr)
{
    QualCost own;
    if (checkExprHasSubLink(expr))
        expr = without_single_values(expr, NULL);
    if (checkExprHasSubLink(expr))
        return (DamsonCost){0};
    cost_qual_eval_node(&own, expr, NULL); /* our root has no statistics to look in */
    CostSearch search = {t->level, {own.per_tuple, true}};
    add_column_costs(expr, &search);
    return search.sum;
}

static Stage stage_of(DamsonTranslator *t, Node *term, bool is_of_join)
{
    if (checkExprHasSubLink(term))
        return checkExprHasSubLink(without_single_values(term, NULL)) ? WITH_SUBQUERIES : BY_COST;
    if (damson_is_fixed(term))
        return BEFORE_ROWS;
    if (contain_volatile_functions(term))
        return is_of_join ? AFTER_JOINING : BY_COST;
    return t->level->aggregate && !t->level->query->groupingSets && !contain_aggs_of_level(term, 0)
               ? BEFORE_GROUPING
               : BY_COST;
}

static bool comes_after(Term a, Term b)
{
    return a.stage != b.stage ? a.stage > b.stage : a.cost > b.cost;
}

List *damson_split_condition(DamsonTranslator *t, Node *condition)
{
    return make_ands_implicit(canonicalize_qual((Expr *) damson_simplify(t, condition), false));
}

List *damson_ordered_terms(DamsonTranslator *t, Node *condition, bool is_of_join)
{
    List *exprs = damson_split_condition(t, condition);
    Term *terms = palloc(sizeof(Term) * list_length(exprs));
    ListCell *cell;
    foreach (cell, exprs) {
        Term term = {lfirst(cell), stage_of(t, lfirst(cell), is_of_join), 0};
        int place = foreach_current_index(cell);
        if (term.stage != BEFORE_ROWS)
            term.cost = (float) damson_cost_of(t, term.expr).per_row;
        for (; place > 0 && comes_after(terms[place - 1], term); place--)
            terms[place] = terms[place - 1];
        terms[place] = term;
    }
    foreach (cell, exprs)
        lfirst(cell) = terms[foreach_current_index(cell)].expr;
    return exprs;
}

static bool is_equality(const Node *term)
{
    const OpExpr *call = (const OpExpr *) term;
    return is_opclause(term) && list_length(call->args) == 2 &&
           op_mergejoinable(call->opno, exprType(linitial(call->args)));
}

/* What DmExpr calls a condition's `cost`. */
static float cost_at_scan(DamsonTranslator *t, Node *term)
{
    if (damson_is_fixed(term))
        return FLT_MIN;
    DamsonCost cost = damson_cost_of(t, term);
    double factor = is_equality(term) ? EQUALITY_SURCHARGE : 1;
    return cost.is_exact ? (float) ((cost.per_row + cpu_operator_cost) * factor) : 0;
}

DmExpr *damson_translate_term(DamsonTranslator *t, Node *term)
{
    DmExpr *condition = dm_copy(t->plan->arena, damson_translate_expr(t, term), sizeof(DmExpr));
    condition->cost = cost_at_scan(t, term);
    return condition;
}

static bool must_wait(const Guard *guard, Relids tables, const DmExpr *condition)
{
    return guard->has_effects ||
           (bms_membership(tables) == BMS_SINGLETON && bms_is_subset(guard->tables, tables) &&
            dm_expr_can_fail(condition));
}

/* The optimizer takes an AND apart, but not an IS TRUE. */
static DmExpr *behind_guards(DamsonTranslator *t, List *guards, Node *term, DmExpr *condition)
{
    DmExprList parts = {0};
    ListCell *cell;
    foreach (cell, guards) {
        const Guard *guard = lfirst(cell);
        if (must_wait(guard, pull_varnos(t->root, term), condition))
            DM_APPEND(t->plan->arena, parts, guard->condition);
    }
    if (parts.count == 0)
        return condition;
    DM_APPEND(t->plan->arena, parts, condition);
    return dm_expr_test(t->plan, DM_OP_IS_TRUE, dm_expr_connect(t->plan, DM_OP_AND, parts), NULL);
}

/* `input` has what the term's translation added. */
static DmExpr *kept_in_order(DamsonTranslator *t, List **guards, Node *term, DmExpr *condition,
                             const DmNode *input)
{
    bool has_effects = input->has_effects && contain_volatile_functions(term);
    if (!has_effects && !checkExprHasSubLink(term))
        return behind_guards(t, *guards, term, condition);
    Guard *guard = palloc(sizeof *guard);
    *guard = (Guard){condition, pull_varnos(t->root, term), has_effects};
    *guards = lappend(*guards, guard);
    return condition;
}

static bool is_join(const DmNode *node)
{
    while ((node->kind == DM_NODE_FILTER && !node->barrier) || node->kind == DM_NODE_MAP ||
           node->kind == DM_NODE_LOCAL_MAP)
        node = node->inputs.items[0];
    return node->kind == DM_NODE_JOIN;
}

void damson_add_filter(DamsonTranslator *t, DmNode **node, Node *condition)
{
    if (!condition)
        return;
    DmNode **input = t->level->input;
    List *guards = NIL;
    ListCell *cell;
    t->level->input = node;
    foreach (cell, damson_ordered_terms(t, condition, is_join(*node))) {
        Node *term = lfirst(cell);
        if (damson_join_sublink(t, term))
            continue;
        DmExprList terms = {0};
        DmExpr *test = damson_translate_term(t, term);
        dm_expr_split(t->plan, kept_in_order(t, &guards, term, test, *node), &terms);
        if (terms.count == 1) {
            damson_note_term(t, term, terms.items[0]);
            damson_note_pruning_term(t, term, terms.items[0]);
        }
        if (damson_is_fixed(term) && !t->is_guarded)
            t->level->gates = lappend(t->level->gates, term);
        if ((*node)->kind != DM_NODE_FILTER || (*node)->barrier) {
            *node = dm_node_filter(t->plan, *node, terms);
        } else {
            DM_EACH (part, terms)
                DM_APPEND(t->plan->arena, (*node)->conditions, *part);
        }
    }
    t->level->input = input;
    t->level->is_gated |= t->level->gates != NIL;
    t->level->gates = NIL;
}
