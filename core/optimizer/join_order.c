/* Bushy dynamic programming over sets of relations, or a greedy search if they are many. A set
 * keeps its cheapest plan for each distribution, since a dearer one may save a Motion later. */
#include "optimizer/join_order.h"

#include <math.h>

#include "optimizer/join_graph.h"
#include "optimizer/placer.h"
#include "plan/exprs.h"

#define MOST_RELATIONS_SEARCHED_FULLY 10
#define PLANS_PER_SET 3

typedef struct Candidate {
    double cost;
    DmJoinMethod method; /* of a relation, only the distribution and the order */
    DmRelations set;
    const struct Candidate *inputs[2]; /* NULL for a relation */
} Candidate;

typedef struct {
    DmRelations set;
    double rows;
    double row_bytes;
    Candidate *plans[PLANS_PER_SET];
    uint32_t plan_count;
} Entry;

static Entry relation_entry(const DmJoinGraph *graph, uint32_t position)
{
    const DmRelation *relation = &graph->relations.items[position];
    Candidate *only = DM_NEW(graph->placer->plan->arena, Candidate);
    only->set = (DmRelations) 1 << position;
    only->method.distribution = relation->path.distribution;
    only->method.order = dm_stored_order(graph->placer->plan, relation->path.node);
    return (Entry){only->set, relation->path.node->rows, relation->row_bytes, {only}, 1};
}

static bool same_distribution(DmDistribution a, DmDistribution b)
{
    if (a.spread != b.spread || a.key.count != b.key.count)
        return false;
    for (uint32_t part = 0; part < a.key.count; part++) {
        if (a.key.items[part].count == 0 ||
            !dm_exprs_contain(b.key.items[part], a.key.items[part].items[0]))
            return false;
    }
    return true;
}

/* The place that `candidate` would take: its distribution's, a free one, or the dearest's. */
static void offer(DmArena *arena, Entry *entry, const Candidate *candidate)
{
    Candidate *rival = NULL;
    for (uint32_t plan = 0; plan < entry->plan_count; plan++) {
        Candidate *kept = entry->plans[plan];
        if (same_distribution(kept->method.distribution, candidate->method.distribution)) {
            rival = kept;
            break;
        }
        if (entry->plan_count == PLANS_PER_SET && (!rival || kept->cost > rival->cost))
            rival = kept;
    }
    if (!rival)
        entry->plans[entry->plan_count++] = dm_copy(arena, candidate, sizeof *candidate);
    else if (candidate->cost < rival->cost)
        *rival = *candidate;
}

static void join_entries(const DmJoinGraph *graph, const Entry *left, const Entry *right,
                         Entry *joined)
{
    DmExprList after = {0};
    DmJoinSpec spec = dm_join_graph_spec(graph, left->set, right->set, &after);
    if (joined->plan_count == 0) {
        joined->set = left->set | right->set;
        joined->rows = dm_join_graph_rows(graph, joined->set);
        joined->row_bytes =
            left->row_bytes + (dm_join_outputs_right(spec.kind) ? right->row_bytes : 0);
    }
    spec.rows = joined->rows;
    for (uint32_t pair = 0; pair < left->plan_count * right->plan_count; pair++) {
        const Candidate *a = left->plans[pair / right->plan_count];
        const Candidate *b = right->plans[pair % right->plan_count];
        DmJoinInput inputs[2] = {
            {a->method.distribution, left->rows, left->row_bytes, a->method.order},
            {b->method.distribution, right->rows, right->row_bytes, b->method.order}};
        DmJoinMethod methods[DM_MAX_JOIN_METHODS];
        uint32_t method_count = dm_join_methods(graph->placer, &spec, inputs, methods);
        for (uint32_t method = 0; method < method_count; method++) {
            double cost = a->cost + b->cost + methods[method].cost;
            offer(graph->placer->plan->arena, joined,
                  &(Candidate){cost, methods[method], joined->set, {a, b}});
        }
    }
}

/* Puts two entries in an order in which they may be joined, if there is one. */
static bool arrange(const DmJoinGraph *graph, const Entry *pair[2])
{
    if (dm_join_graph_allows(graph, pair[0]->set, pair[1]->set))
        return true;
    const Entry *first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
    return dm_join_graph_allows(graph, pair[0]->set, pair[1]->set);
}

/* Gives an entry without plans if only cross products could join all the relations. */
static Entry search_fully(const DmJoinGraph *graph)
{
    DmRelations all = ((DmRelations) 1 << graph->relations.count) - 1;
    Entry *entries = DM_NEW_ARRAY(graph->placer->plan->arena, Entry, all + 1);
    for (uint32_t relation = 0; relation < graph->relations.count; relation++)
        entries[(DmRelations) 1 << relation] = relation_entry(graph, relation);
    for (DmRelations set = 3; set <= all; set++) {
        DmRelations others = set & (set - 1); /* the lowest relation stays in the first half */
        for (DmRelations half = others; half; half = (half - 1) & others) {
            const Entry *pair[2] = {&entries[set & ~half], &entries[half]};
            if (pair[0]->plan_count > 0 && pair[1]->plan_count > 0 && arrange(graph, pair) &&
                dm_join_graph_links(graph, pair[0]->set, pair[1]->set))
                join_entries(graph, pair[0], pair[1], &entries[set]);
        }
    }
    return entries[all];
}

/* Keeps joining the linked pair that gives the fewest rows. */
static Entry search_greedily(const DmJoinGraph *graph)
{
    Entry entries[DM_MAX_RELATIONS] = {0};
    uint32_t count = graph->relations.count;
    for (uint32_t relation = 0; relation < count; relation++)
        entries[relation] = relation_entry(graph, relation);
    for (; count > 1; count--) {
        const Entry *best[2] = {NULL, NULL};
        double best_score = INFINITY;
        for (uint32_t first = 0; first < count; first++) {
            for (uint32_t second = first + 1; second < count; second++) {
                const Entry *pair[2] = {&entries[first], &entries[second]};
                if (!arrange(graph, pair))
                    continue;
                bool linked = dm_join_graph_links(graph, pair[0]->set, pair[1]->set);
                double score = linked ? dm_join_graph_rows(graph, pair[0]->set | pair[1]->set)
                                      : 1e101 * log(2 + pair[0]->rows * pair[1]->rows);
                if (score < best_score) {
                    best_score = score;
                    memcpy(best, pair, sizeof best);
                }
            }
        }
        assert(best[0] && best[1]); /* the order in which the query wrote them is always open */
        Entry joined = {0};
        join_entries(graph, best[0], best[1], &joined);
        entries[DM_MAX(best[0], best[1]) - entries] = entries[count - 1];
        entries[DM_MIN(best[0], best[1]) - entries] = joined;
    }
    return entries[0];
}

static DmPath build(const DmJoinGraph *graph, const Candidate *candidate)
{
    DmPlan *plan = graph->placer->plan;
    const Candidate *left = candidate->inputs[0];
    const Candidate *right = candidate->inputs[1];
    if (!left)
        return graph->relations.items[__builtin_ctzll(candidate->set)].path;
    DmPath inputs[2] = {build(graph, left), build(graph, right)};
    DmExprList after = {0};
    DmJoinSpec spec = dm_join_graph_spec(graph, left->set, right->set, &after);
    spec.rows = dm_join_graph_rows(graph, candidate->set);
    DmPath path = dm_join_build(graph->placer, &spec, &candidate->method, inputs);
    if (spec.kind == DM_JOIN_MARK)
        path.node->defines = graph->relations.items[__builtin_ctzll(right->set)].join->defines;
    path.node = dm_node_filter(plan, path.node, after);
    return path;
}

DmPath dm_place_joins(DmPlacer *placer, DmNode *join)
{
    DmJoinGraph *graph = dm_join_graph_create(placer, join);
    Entry all = {0};
    if (graph->relations.count <= MOST_RELATIONS_SEARCHED_FULLY)
        all = search_fully(graph);
    if (all.plan_count == 0)
        all = search_greedily(graph);

    const Candidate *cheapest = all.plans[0];
    for (uint32_t plan = 1; plan < all.plan_count; plan++) {
        if (all.plans[plan]->cost < cheapest->cost)
            cheapest = all.plans[plan];
    }
    DmPath path = build(graph, cheapest);
    return graph->map->defines.count > 0 ? dm_place_map(placer, path, graph->map) : path;
}
