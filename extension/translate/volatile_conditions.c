/* volatile_conditions.c: moves a volatile condition on one table to that table, where PostgreSQL
 * tests it. The optimizer cannot, since it never moves a volatile call.
 *
 * The table's other conditions go along, so that they are tested in one order. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat/calls.h"
#include "translate/translate.h"
#include "translate/translator.h"

typedef struct {
    DamsonTranslator *t;
    Relids chosen; /* the tables that get their conditions */
    List **terms;  /* by range table index; NULL while the tables are being chosen */
} Mover;

/* Leaves the condition simplified. */
static Relids rejected_if_null(DamsonTranslator *t, Node **condition)
{
    if (!*condition)
        return NULL;
    *condition = (Node *) make_ands_explicit(damson_split_condition(t, *condition));
    return find_nonnullable_rels(*condition);
}

static bool has_any_of(Node *item, Relids tables)
{
    return bms_overlap(get_relids_in_jointree(item, false, false), tables);
}

/* An outer join whose added rows a condition above rejects keeps no condition from a table. */
static void reduce_joins(DamsonTranslator *t, Node *item, Relids rejected)
{
    check_stack_depth();
    if (IsA(item, FromExpr)) {
        ListCell *cell;
        rejected = bms_union(rejected, rejected_if_null(t, &((FromExpr *) item)->quals));
        foreach (cell, ((FromExpr *) item)->fromlist)
            reduce_joins(t, lfirst(cell), rejected);
    }
    if (!IsA(item, JoinExpr))
        return;
    JoinExpr *join = (JoinExpr *) item;
    bool keeps_left = (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL) &&
                      !has_any_of(join->rarg, rejected);
    bool keeps_right = (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL) &&
                       !has_any_of(join->larg, rejected);
    join->jointype = keeps_left    ? (keeps_right ? JOIN_FULL : JOIN_LEFT)
                     : keeps_right ? JOIN_RIGHT
                                   : JOIN_INNER;
    Relids own = rejected_if_null(t, &join->quals);
    reduce_joins(t, join->larg, bms_union(keeps_right ? NULL : rejected, keeps_left ? NULL : own));
    reduce_joins(t, join->rarg, bms_union(keeps_left ? NULL : rejected, keeps_right ? NULL : own));
}

/* A term without columns guards each table's other terms, and stays where it is too. */
static void take_terms(Mover *mover, Node **condition, Relids open)
{
    List *staying = NIL;
    ListCell *cell;
    foreach (cell, make_ands_implicit((Expr *) *condition)) {
        Node *term = lfirst(cell);
        int table = -1;
        bool can_move = bms_get_singleton_member(pull_varnos(mover->t->root, term), &table) &&
                        bms_is_member(table, open);
        if (can_move && contain_volatile_functions(term))
            mover->chosen = bms_add_member(mover->chosen, table);
        if (mover->terms && can_move && bms_is_member(table, mover->chosen))
            mover->terms[table] = lappend(mover->terms[table], term);
        else
            staying = lappend(staying, term);
        if (!mover->terms || !damson_is_fixed(term))
            continue;
        while ((table = bms_next_member(bms_intersect(open, mover->chosen), table)) >= 0)
            mover->terms[table] = lappend(mover->terms[table], copyObjectImpl(term));
    }
    *condition = staying ? (Node *) make_ands_explicit(staying) : NULL;
}

static bool can_enter(const Query *query);

static bool can_enter_branches(const Query *query, const Node *branch)
{
    const SetOperationStmt *set = (const SetOperationStmt *) branch;
    check_stack_depth();
    if (IsA(branch, SetOperationStmt))
        return set->op != SETOP_EXCEPT && can_enter_branches(query, set->larg) &&
               can_enter_branches(query, set->rarg);
    const Query *leaf = rt_fetch(((const RangeTblRef *) branch)->rtindex, query->rtable)->subquery;
    return can_enter(leaf) &&
           tlist_same_datatypes(leaf->targetList,
                                castNode(SetOperationStmt, query->setOperations)->colTypes, true);
}

/* Whether PostgreSQL moves a volatile condition on the query's results to its WHERE. */
static bool can_enter(const Query *query)
{
    Query plain = *query;
    plain.sortClause = NIL;
    plain.setOperations = NULL;
    return damson_is_merged_by_postgres(&plain) &&
           (!query->setOperations || can_enter_branches(query, query->setOperations));
}

/* The query behind a FROM item, if its conditions belong in there. */
static Query *query_to_enter(DamsonTranslator *t, const RangeTblEntry *entry)
{
    DamsonLevel *owner;
    const CommonTableExpr *cte =
        entry->rtekind == RTE_CTE ? damson_find_cte(t, entry, &owner) : NULL;
    Query *query = entry->security_barrier ? NULL : entry->subquery;
    if (cte && cte->cterefcount == 1 && damson_is_inlined(cte))
        query = (Query *) cte->ctequery;
    /* PostgreSQL's executor would run any other to its end, whatever the query around it needs. */
    bool is_translated =
        query && (damson_is_merged_by_postgres(query) || damson_reads_damson_table((Node *) query));
    return is_translated && can_enter(query) ? query : NULL;
}

/* Returns the tables that a condition above the item may go to: those that it never makes NULL. */
static Relids visit(Mover *mover, Node *item)
{
    Relids open = NULL;
    ListCell *cell;
    if (IsA(item, RangeTblRef)) {
        int index = ((RangeTblRef *) item)->rtindex;
        const RangeTblEntry *entry = rt_fetch(index, mover->t->level->query->rtable);
        const Query *inner = query_to_enter(mover->t, entry);
        if (inner && contain_volatile_functions((Node *) inner))
            mover->chosen = bms_add_member(mover->chosen, index);
        return entry->lateral ? NULL : bms_make_singleton(index);
    }
    if (IsA(item, FromExpr)) {
        foreach (cell, ((FromExpr *) item)->fromlist)
            open = bms_join(open, visit(mover, lfirst(cell)));
        take_terms(mover, &((FromExpr *) item)->quals, open);
        return open;
    }
    JoinExpr *join = castNode(JoinExpr, item);
    Relids left = visit(mover, join->larg);
    Relids right = visit(mover, join->rarg);
    bool keeps_left = join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL;
    bool keeps_right = join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL;
    take_terms(mover, &join->quals,
               bms_union(keeps_left ? NULL : left, keeps_right ? NULL : right));
    return bms_union(keeps_right ? NULL : left, keeps_left ? NULL : right);
}

static bool needs_more_than_columns(Node *node, void *unused)
{
    if (node && IsA(node, Var))
        return ((Var *) node)->varattno <= 0 || ((Var *) node)->varlevelsup > 0;
    return node &&
           (IsA(node, SubLink) || expression_tree_walker(node, needs_more_than_columns, NULL));
}

static Node *insert_targets(Node *node, void *targets)
{
    if (node && IsA(node, Var))
        return copyObjectImpl(get_tle_by_resno(targets, ((Var *) node)->varattno)->expr);
    return expression_tree_mutator(node, insert_targets, targets);
}

static void add_term(Query *query, Node *term)
{
    ListCell *cell;
    if (!query->setOperations)
        query->jointree->quals =
            make_and_qual(query->jointree->quals, insert_targets(term, query->targetList));
    foreach (cell, query->setOperations ? query->rtable : NIL) {
        if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
            add_term(lfirst_node(RangeTblEntry, cell)->subquery, term);
    }
}

/* Returns the terms that cannot go into the query, which may be NULL. */
static List *hand_over(Query *query, List *terms)
{
    List *left = NIL;
    ListCell *cell;
    foreach (cell, terms) {
        if (!query || needs_more_than_columns(lfirst(cell), NULL))
            left = lappend(left, lfirst(cell));
        else
            add_term(query, lfirst(cell));
    }
    return left;
}

static Node *with_terms(Mover *mover, Node *item)
{
    ListCell *cell;
    if (IsA(item, FromExpr)) {
        foreach (cell, ((FromExpr *) item)->fromlist)
            lfirst(cell) = with_terms(mover, lfirst(cell));
        return item;
    }
    if (IsA(item, JoinExpr)) {
        JoinExpr *join = (JoinExpr *) item;
        join->larg = with_terms(mover, join->larg);
        join->rarg = with_terms(mover, join->rarg);
        return item;
    }
    int index = castNode(RangeTblRef, item)->rtindex;
    List *terms =
        hand_over(query_to_enter(mover->t, rt_fetch(index, mover->t->level->query->rtable)),
                  mover->terms[index]);
    return terms ? (Node *) makeFromExpr(list_make1(item), (Node *) make_ands_explicit(terms))
                 : item;
}

void damson_place_volatile_conditions(DamsonTranslator *t)
{
    Query *query = t->level->query;
    Node *from = (Node *) query->jointree;
    Mover mover = {.t = t};
    if (!contain_volatile_functions((Node *) query))
        return;
    reduce_joins(t, from, NULL);
    visit(&mover, from);
    mover.terms = palloc0(sizeof(List *) * t->level->source_count);
    visit(&mover, from);
    with_terms(&mover, from);
}

static bool has_volatile_term(Node *node, void *unused)
{
    if (!node || IsA(node, RangeTblRef))
        return false;
    if (IsA(node, FromExpr) || IsA(node, JoinExpr) || IsA(node, List) || is_andclause(node))
        return expression_tree_walker(node, has_volatile_term, NULL);
    return contain_volatile_functions(node) && contain_var_clause(node);
}

/* Only the engine can take a sample. */
static bool can_be_left_to_postgres(const Query *query)
{
    ListCell *cell;
    foreach (cell, query->rtable) {
        if (lfirst_node(RangeTblEntry, cell)->tablesample)
            return false;
    }
    return can_enter(query);
}

List *damson_entered_subqueries(const Query *query, bool is_entered)
{
    List *entered = NIL;
    ListCell *cell;
    if (!is_entered && !has_volatile_term((Node *) query->jointree, NULL))
        return NIL;
    foreach (cell, query->rtable) {
        const RangeTblEntry *entry = lfirst(cell);
        if (entry->subquery && !entry->security_barrier && can_be_left_to_postgres(entry->subquery))
            entered = lappend(entered, entry->subquery);
    }
    foreach (cell, query->cteList) {
        const CommonTableExpr *cte = lfirst(cell);
        if (damson_is_inlined(cte) && can_be_left_to_postgres((Query *) cte->ctequery))
            entered = lappend(entered, cte->ctequery);
    }
    return entered;
}
