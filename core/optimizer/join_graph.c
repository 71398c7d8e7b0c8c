#include "optimizer/join_graph.h"

#include <math.h>

#include "optimizer/estimate.h"
#include "optimizer/placer.h"
#include "plan/exprs.h"

/* Estimates of what an anti join removes are too rough to trust near the whole. */
#define LEAST_ANTI_SHARE 0.1

/* Guessed, since the columns that survive each join are not known yet. */
#define USUAL_SHARE_CARRIED 0.6

static DmRelations bit(uint32_t relation)
{
    return (DmRelations) 1 << relation;
}

static bool is_within(DmRelations part, DmRelations whole)
{
    return (part & ~whole) == 0;
}

static bool is_lone_dependent(const DmJoinGraph *graph, DmRelations set)
{
    return __builtin_popcountll(set) == 1 && (set & graph->dependent);
}

static DmRelations relations_of(const DmJoinGraph *graph, const DmExpr *expr)
{
    DmRelations set = 0;
    for (uint32_t relation = 0; relation < graph->relations.count; relation++) {
        if (dm_expr_uses_any(expr, graph->relations.items[relation].columns))
            set |= bit(relation);
    }
    return set;
}

static DmRelation *add_relation(DmJoinGraph *graph, DmNode *node)
{
    DmPlan *plan = graph->placer->plan;
    DmRelation relation = {.columns = dm_node_available(plan, node), .unfiltered_rows = node->rows};
    bool is_scan = node->kind == DM_NODE_SCAN;
    relation.path = dm_place(graph->placer, node);
    relation.factor = relation.path.node->rows;
    if (!is_scan || relation.unfiltered_rows < relation.factor)
        relation.unfiltered_rows = relation.factor;
    DM_EACH (column, relation.columns)
        relation.row_bytes += plan->columns.items[*column].width_bytes * USUAL_SHARE_CARRIED;
    DM_APPEND(plan->arena, graph->relations, relation);
    return &graph->relations.items[graph->relations.count - 1];
}

static void add_predicates(DmJoinGraph *graph, DmExprList conditions)
{
    DmPlan *plan = graph->placer->plan;
    DM_EACH (condition, conditions) {
        DmExpr *expr = dm_expr_inline(plan, *condition, graph->map, 0);
        DM_APPEND(plan->arena, graph->predicates, (DmTerm){.expr = expr});
    }
}

/* If no condition looks at the right input, all that matters is whether it has a row. */
static DmNode *needed_right_input(DmPlan *plan, const DmNode *join)
{
    DmNode *right = join->inputs.items[1];
    if (dm_join_outputs_right(join->join))
        return right;
    DmColumnList columns = dm_node_available(plan, right);
    DM_EACH (condition, join->conditions) {
        if (dm_expr_uses_any(*condition, columns))
            return right;
    }
    DmNode *first = dm_node_create(plan, DM_NODE_LIMIT, right);
    first->limit = dm_expr_bigint(plan, 1);
    return first;
}

static void add_dependent(DmJoinGraph *graph, const DmNode *join)
{
    DmPlan *plan = graph->placer->plan;
    DmRelations own = bit(graph->relations.count);
    DmRelation *relation = add_relation(graph, needed_right_input(plan, join));
    relation->join = join;
    graph->dependent |= own;
    DM_EACH (mark, join->defines)
        DM_APPEND(plan->arena, relation->columns, mark->column);
    DM_EACH (condition, join->conditions) {
        DmExpr *expr = dm_expr_inline(plan, *condition, graph->map, 0);
        DM_APPEND(plan->arena, relation->conditions, expr);
        /* One that can fail must not see the rows that the joins before it drop. */
        relation->requires |= dm_expr_can_fail(expr) ? own - 1 : relations_of(graph, expr) & ~own;
    }
}

/* How many relations `node` flattens into. */
static uint32_t relation_count(const DmNode *node)
{
    if (node->kind == DM_NODE_MAP || (node->kind == DM_NODE_FILTER && !node->barrier))
        return relation_count(node->inputs.items[0]);
    if (node->kind != DM_NODE_JOIN || node->join == DM_JOIN_FULL)
        return 1;
    return relation_count(node->inputs.items[0]) +
           (node->join == DM_JOIN_INNER ? relation_count(node->inputs.items[1]) : 1);
}

/* Adds at most `room` relations. What does not fit is ordered as a graph of its own. */
static void flatten(DmJoinGraph *graph, DmNode *node, uint32_t room)
{
    DmPlan *plan = graph->placer->plan;
    if (room == 1 || relation_count(node) == 1) {
        add_relation(graph, node);
        return;
    }
    uint32_t end = graph->relations.count + room;
    flatten(graph, node->inputs.items[0], room - (node->kind == DM_NODE_JOIN));
    if (node->kind == DM_NODE_MAP) {
        DM_EACH (definition, node->defines) {
            DmExpr **value = &definition->args.items[0];
            *value = dm_expr_inline(plan, *value, graph->map, 0);
            DM_APPEND(plan->arena, graph->map->defines, *definition);
        }
    } else if (node->kind == DM_NODE_JOIN && node->join != DM_JOIN_INNER) {
        add_dependent(graph, node);
    } else {
        if (node->kind == DM_NODE_JOIN)
            flatten(graph, node->inputs.items[1], end - graph->relations.count);
        add_predicates(graph, node->conditions);
    }
}

static double rows_of_largest(const DmJoinGraph *graph, DmRelations set)
{
    double rows = 1;
    for (; set; set &= set - 1)
        rows = fmax(rows, graph->relations.items[__builtin_ctzll(set)].unfiltered_rows);
    return rows;
}

static DmEquivalence *equivalence_of(DmJoinGraph *graph, DmExpr *expr)
{
    DmPlan *plan = graph->placer->plan;
    DM_EACH (equivalence, graph->equivalences) {
        DM_EACH (member, equivalence->members) {
            if (dm_expr_equal(member->expr, expr))
                return equivalence;
        }
    }
    DmEquivalence fresh = {.relations = relations_of(graph, expr)};
    DM_APPEND(plan->arena, fresh.members,
              (DmTerm){expr, fresh.relations, dm_distinct_values(plan, expr)});
    DM_APPEND(plan->arena, graph->equivalences, fresh);
    return &graph->equivalences.items[graph->equivalences.count - 1];
}

/* An equivalence has at most one member for each relation, so that joins alone enforce it. Even
 * `x = x` must therefore stay a predicate, since it drops the NULLs. */
static bool absorb_equality(DmJoinGraph *graph, const DmExpr *condition)
{
    if (condition->op != DM_OP_EQUAL || dm_expr_equal(dm_arg(condition, 0), dm_arg(condition, 1)))
        return false;
    for (uint32_t side = 0; side < 2; side++) {
        DmRelations set = relations_of(graph, dm_arg(condition, side));
        if (__builtin_popcountll(set) != 1 || (set & graph->dependent))
            return false;
    }
    equivalence_of(graph, dm_arg(condition, 1)); /* first, since adding one may move the others */
    DmEquivalence *kept = equivalence_of(graph, dm_arg(condition, 0));
    DmEquivalence *merged = equivalence_of(graph, dm_arg(condition, 1));
    if (kept == merged || (kept->relations & merged->relations))
        return kept == merged;
    DM_EACH (member, merged->members)
        DM_APPEND(graph->placer->plan->arena, kept->members, *member);
    kept->relations |= merged->relations;
    *merged = (DmEquivalence){0};
    return true;
}

/* Without statistics, take the smallest relation's member for a key that the others refer to. */
static void guess_unknown_members(const DmJoinGraph *graph, DmEquivalence *equivalence)
{
    double smallest_rows = INFINITY;
    DM_EACH (member, equivalence->members)
        smallest_rows = fmin(smallest_rows, rows_of_largest(graph, member->relations));
    DM_EACH (member, equivalence->members) {
        if (member->figure == 0)
            member->figure = smallest_rows;
    }
}

static void classify_predicates(DmJoinGraph *graph)
{
    DmPlacer *placer = graph->placer;
    uint32_t kept = 0;
    DM_EACH (predicate, graph->predicates) {
        if (absorb_equality(graph, predicate->expr))
            continue;
        predicate->relations = relations_of(graph, predicate->expr);
        predicate->figure =
            dm_selectivity(placer->plan, placer->options, (DmExprList){&predicate->expr, 1, 1});
        /* Pushdown leaves none on one plain relation, but inlining a map may make one. The last
         * join is a safe place for it. */
        if (__builtin_popcountll(predicate->relations) < 2 &&
            !(predicate->relations & graph->dependent))
            predicate->relations = ~(DmRelations) 0 >> (64 - graph->relations.count);
        graph->predicates.items[kept++] = *predicate;
    }
    graph->predicates.count = kept;
    DM_EACH (equivalence, graph->equivalences)
        guess_unknown_members(graph, equivalence);
}

static void sort_out(const DmJoinGraph *graph, DmJoinSpec *spec, DmExpr *condition,
                     DmRelations right)
{
    DmPlan *plan = graph->placer->plan;
    for (uint32_t side = 0; condition->op == DM_OP_EQUAL && side < 2; side++) {
        DmRelations first = relations_of(graph, dm_arg(condition, side));
        DmRelations second = relations_of(graph, dm_arg(condition, !side));
        bool splits = !(first & right) && second && is_within(second, right);
        if (splits && (first || spec->null_aware)) {
            dm_join_add_key(plan, spec, dm_arg(condition, side), dm_arg(condition, !side));
            return;
        }
    }
    DM_APPEND(plan->arena, spec->residual, condition);
}

static DmJoinSpec dependent_spec(const DmJoinGraph *graph, DmRelations own)
{
    const DmRelation *relation = &graph->relations.items[__builtin_ctzll(own)];
    DmJoinSpec spec = {.kind = relation->join->join, .null_aware = relation->join->null_aware};
    DM_EACH (condition, relation->conditions)
        sort_out(graph, &spec, *condition, own);
    return spec;
}

static double dependent_factor(const DmJoinGraph *graph, uint32_t position)
{
    DmPlacer *placer = graph->placer;
    const DmRelation *relation = &graph->relations.items[position];
    DmJoinSpec spec = dependent_spec(graph, bit(position));
    double left_rows = rows_of_largest(graph, relation->requires);
    double domain = fmax(dm_group_count(placer->plan, spec.keys[0], left_rows),
                         dm_group_count(placer->plan, spec.keys[1], relation->unfiltered_rows));
    double passing_rows =
        relation->path.node->rows * dm_selectivity(placer->plan, placer->options, spec.residual);
    double matches_per_row = passing_rows / domain;
    double matched_share = fmin(1, matches_per_row);
    switch (spec.kind) {
    case DM_JOIN_SEMI:
        return matched_share;
    case DM_JOIN_ANTI:
        return fmax(1 - matched_share, LEAST_ANTI_SHARE);
    case DM_JOIN_MARK:
        return 1;
    case DM_JOIN_FULL:
        return fmax(1, fmax(matches_per_row, relation->path.node->rows / left_rows));
    default:
        return fmax(1, matches_per_row);
    }
}

/* Several equalities between two relations are usually one composite key, which has no more
 * values than the smaller relation has rows. Returns how far independence would underestimate. */
static double composite_key_correction(const DmJoinGraph *graph, uint32_t a, uint32_t b)
{
    double independent = 1;
    double largest_part = 1;
    DM_EACH (equivalence, graph->equivalences) {
        if (!is_within(bit(a) | bit(b), equivalence->relations))
            continue;
        double distinct = 1;
        DM_EACH (member, equivalence->members) {
            if (member->relations & (bit(a) | bit(b)))
                distinct = fmax(distinct, member->figure);
        }
        independent *= distinct;
        largest_part = fmax(largest_part, distinct);
    }
    double smaller_rows = fmin(rows_of_largest(graph, bit(a)), rows_of_largest(graph, bit(b)));
    return fmax(1, independent / fmax(largest_part, smaller_rows));
}

static void find_key_corrections(DmJoinGraph *graph)
{
    size_t count = graph->relations.count;
    graph->key_corrections = DM_ARRAY(graph->placer->plan->arena, double, count *count);
    for (uint32_t a = 0; a < count; a++) {
        for (uint32_t b = a + 1; b < count; b++)
            graph->key_corrections[a * count + b] = composite_key_correction(graph, a, b);
    }
}

DmJoinGraph *dm_join_graph_create(DmPlacer *placer, DmNode *join)
{
    DmJoinGraph *graph = DM_NEW(placer->plan->arena, DmJoinGraph);
    graph->placer = placer;
    graph->map = dm_node_create(placer->plan, DM_NODE_MAP, join);
    if (join->join == DM_JOIN_FULL) {
        add_relation(graph, join->inputs.items[0]);
        add_dependent(graph, join);
    } else {
        flatten(graph, join, DM_MAX_RELATIONS);
    }
    classify_predicates(graph);
    find_key_corrections(graph);
    for (DmRelations set = graph->dependent; set; set &= set - 1) {
        uint32_t position = (uint32_t) __builtin_ctzll(set);
        graph->relations.items[position].factor = dependent_factor(graph, position);
    }
    return graph;
}

double dm_join_graph_rows(const DmJoinGraph *graph, DmRelations set)
{
    double log_rows = 0; /* a product of many relations would overflow */
    for (DmRelations rest = set; rest; rest &= rest - 1) {
        uint32_t relation = (uint32_t) __builtin_ctzll(rest);
        const double *with = &graph->key_corrections[(size_t) relation * graph->relations.count];
        double correction = 1;
        for (DmRelations later = rest & (rest - 1); later; later &= later - 1)
            correction = DM_MAX(correction, with[__builtin_ctzll(later)]);
        log_rows += log(graph->relations.items[relation].factor * correction);
    }
    DM_EACH (equivalence, graph->equivalences) {
        double fewest = INFINITY;
        if (__builtin_popcountll(equivalence->relations & set) < 2)
            continue;
        DM_EACH (member, equivalence->members) {
            if (member->relations & set) {
                log_rows -= log(member->figure);
                fewest = fmin(fewest, member->figure);
            }
        }
        log_rows += log(fewest);
    }
    DM_EACH (predicate, graph->predicates)
        log_rows += is_within(predicate->relations, set) ? log(predicate->figure) : 0;
    return fmin(fmax(1, exp(log_rows)), 1e100);
}

bool dm_join_graph_allows(const DmJoinGraph *graph, DmRelations left, DmRelations right)
{
    if (is_lone_dependent(graph, left))
        return false;
    return !is_lone_dependent(graph, right) ||
           is_within(graph->relations.items[__builtin_ctzll(right)].requires, left);
}

bool dm_join_graph_links(const DmJoinGraph *graph, DmRelations left, DmRelations right)
{
    DM_EACH (equivalence, graph->equivalences) {
        if ((equivalence->relations & left) && (equivalence->relations & right))
            return true;
    }
    DM_EACH (predicate, graph->predicates) {
        DmRelations set = predicate->relations;
        if ((set & left) && (set & right) && is_within(set, left | right))
            return true;
    }
    return is_lone_dependent(graph, right);
}

/* Any member in the set would do. The one with the most rows is where a runtime filter gains. */
static DmExpr *member_in(const DmJoinGraph *graph, const DmEquivalence *equivalence,
                         DmRelations set)
{
    const DmTerm *best = NULL;
    DM_EACH (member, equivalence->members) {
        if ((member->relations & set) && (!best || rows_of_largest(graph, member->relations) >
                                                       rows_of_largest(graph, best->relations)))
            best = member;
    }
    return best ? best->expr : NULL;
}

DmJoinSpec dm_join_graph_spec(const DmJoinGraph *graph, DmRelations left, DmRelations right,
                              DmExprList *after)
{
    DmPlan *plan = graph->placer->plan;
    bool dependent = is_lone_dependent(graph, right);
    DmJoinSpec spec = dependent ? dependent_spec(graph, right) : (DmJoinSpec){0};
    DM_EACH (equivalence, graph->equivalences) {
        if ((equivalence->relations & left) && (equivalence->relations & right))
            dm_join_add_key(plan, &spec, member_in(graph, equivalence, left),
                            member_in(graph, equivalence, right));
    }
    DM_EACH (predicate, graph->predicates) {
        DmRelations set = predicate->relations;
        if (!is_within(set, left | right) || is_within(set, left))
            continue;
        if (dependent)
            DM_APPEND(plan->arena, *after, predicate->expr);
        else if (!is_within(set, right))
            sort_out(graph, &spec, predicate->expr, right);
    }
    return spec;
}
