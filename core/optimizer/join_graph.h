/* join_graph.h: a tree of joins as a set of relations and the conditions between them.
 *
 * The right input of a left, semi, anti, mark or full join is a *dependent* relation. It is joined
 * on its own, by its own conditions, to any set that has the relations which those conditions use.
 * Such a join commutes with the inner joins and the filters of its left side, so all of these
 * orders are valid. A full join does not commute, and makes a graph of just its two inputs. */
#ifndef DM_JOIN_GRAPH_H
#define DM_JOIN_GRAPH_H

#include "optimizer/join_method.h"

#define DM_MAX_RELATIONS 64

/* A bit for each relation. */
typedef uint64_t DmRelations;

typedef struct {
    DmPath path;
    DmColumnList columns;
    double unfiltered_rows;
    double row_bytes;
    const DmNode *join; /* if the relation is dependent: its logical join */
    DmExprList conditions;
    DmRelations requires;
    /* What the relation multiplies a set's rows by: its own rows, unless it is dependent. */
    double factor;
} DmRelation;

typedef struct {
    DmExpr *expr;
    DmRelations relations;
    double figure; /* a predicate's selectivity, or a member's distinct values */
} DmTerm;

/* Expressions that are all equal, each over one relation that is not dependent. */
typedef struct {
    DM_LIST(DmTerm) members;
    DmRelations relations;
} DmEquivalence;

typedef struct {
    DmPlacer *placer;
    DM_LIST(DmRelation) relations;
    DM_LIST(DmTerm) predicates;
    DM_LIST(DmEquivalence) equivalences;
    DmRelations dependent;
    double *key_corrections; /* for each pair of relations */
    DmNode *map; /* the values that were computed between the joins; its input is not set */
} DmJoinGraph;

DmJoinGraph *dm_join_graph_create(DmPlacer *placer, DmNode *join);

/* The estimated rows of a set, which do not depend on the order that it is joined in. */
double dm_join_graph_rows(const DmJoinGraph *graph, DmRelations set);

/* Whether two sets can be the left and right input of a join, and whether a condition links them.
 */
bool dm_join_graph_allows(const DmJoinGraph *graph, DmRelations left, DmRelations right);
bool dm_join_graph_links(const DmJoinGraph *graph, DmRelations left, DmRelations right);

/* The join of two sets. `after` gets the conditions that must be applied to its result. */
DmJoinSpec dm_join_graph_spec(const DmJoinGraph *graph, DmRelations left, DmRelations right,
                              DmExprList *after);

#endif
