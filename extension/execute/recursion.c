#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "compat/executor.h"
#include "execute/inner_query.h"
#include "execute/recursion.h"

#define LAST_STEP "last step"

/* Where the steps' rows go. */
typedef struct {
    DestReceiver base;
    const Query *query;
    TupleHashTable seen; /* NULL for UNION ALL */
    MemoryContext scratch;
    Tuplestorestate *next_step;
    Tuplestorestate *result;
    TupleTableSlot *picked;
} Receiver;

static CommonTableExpr *recursive_cte(const Query *query)
{
    return llast(query->cteList);
}

static SetOperationStmt *union_of(const Query *query)
{
    return (SetOperationStmt *) castNode(Query, recursive_cte(query)->ctequery)->setOperations;
}

/* `depth` counts the queries between the node and the one that has the WITH. */
static bool read_last_step(Node *node, void *depth)
{
    RangeTblEntry *entry = (RangeTblEntry *) node;
    if (node && IsA(node, Query))
        return query_tree_walker((Query *) node, read_last_step, &(Index){*(Index *) depth + 1},
                                 QTW_EXAMINE_RTES_BEFORE);
    if (!node || !IsA(node, RangeTblEntry))
        return expression_tree_walker(node, read_last_step, depth);
    if (entry->rtekind == RTE_CTE && entry->self_reference &&
        entry->ctelevelsup == *(Index *) depth) {
        entry->rtekind = RTE_NAMEDTUPLESTORE;
        entry->enrname = LAST_STEP;
        entry->enrtuples = 100;
        entry->self_reference = false;
    }
    return false;
}

/* One side of the union, with the union's types. It keeps its depth below the other WITH queries.
 */
static Query *term_query(const Query *whole, bool is_recursive)
{
    Query *query = copyObjectImpl(whole);
    const SetOperationStmt *set = union_of(query);
    CommonTableExpr *cte = recursive_cte(query);
    Query *term = (Query *) cte->ctequery;
    RangeTblEntry *side =
        rt_fetch(((RangeTblRef *) (is_recursive ? set->rarg : set->larg))->rtindex, term->rtable);
    RangeTblEntry *from = linitial(query->rtable);
    ListCell *cell;
    term->setOperations = NULL;
    term->rtable = list_make1(side);
    term->jointree = copyObjectImpl(query->jointree);
    term->jointree->quals = NULL;
    query->targetList = NIL;
    foreach (cell, term->targetList) {
        TargetEntry *entry = lfirst(cell);
        Node *value = (Node *) makeVarFromTargetEntry(
            1, get_tle_by_resno(side->subquery->targetList, entry->resno));
        entry->expr =
            (Expr *) coerce_to_common_type(NULL, value, exprType((Node *) entry->expr), "UNION");
        query->targetList =
            lappend(query->targetList, makeTargetEntry((Expr *) makeVarFromTargetEntry(1, entry),
                                                       entry->resno, NULL, false));
    }
    query->cteList = list_delete_last(query->cteList);
    read_last_step((Node *) term, &(Index){0});
    from->rtekind = RTE_SUBQUERY;
    from->subquery = term;
    return query;
}

static bool receive(TupleTableSlot *row, DestReceiver *self)
{
    Receiver *receiver = (Receiver *) self;
    TupleTableSlot *picked = ExecClearTuple(receiver->picked);
    bool is_new = true;
    ListCell *cell;
    if (receiver->seen)
        LookupTupleHashEntry(receiver->seen, row, &is_new, NULL);
    MemoryContextReset(receiver->scratch);
    if (!is_new)
        return true;
    tuplestore_puttupleslot(receiver->next_step, row);
    foreach (cell, receiver->query->targetList) {
        const Var *column = (Var *) lfirst_node(TargetEntry, cell)->expr;
        int at = foreach_current_index(cell);
        picked->tts_values[at] = slot_getattr(row, column->varattno, &picked->tts_isnull[at]);
    }
    tuplestore_puttupleslot(receiver->result, ExecStoreVirtualTuple(picked));
    return true;
}

static TupleHashTable distinct_rows(const SetOperationStmt *set, TupleDesc columns,
                                    MemoryContext scratch)
{
    Oid *collations = palloc(sizeof *collations * columns->natts);
    if (!grouping_is_hashable(set->groupClauses))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("could not implement recursive UNION"),
                errdetail("All column datatypes must be hashable."));
    for (int at = 0; at < columns->natts; at++)
        collations[at] = list_nth_oid(set->colCollations, at);
    return damson_row_hash_table(columns, extract_grouping_ops(set->groupClauses), collations,
                                 scratch);
}

static void run_step(PlannedStmt *step, const EState *statement, Receiver *receiver,
                     EphemeralNamedRelation last)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "Damson step", ALLOCSET_DEFAULT_SIZES);
    EState setting = *statement;
    last->reldata = receiver->next_step;
    receiver->next_step = tuplestore_begin_heap(false, false, work_mem);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    setting.es_queryEnv = create_queryEnv();
    register_ENR(setting.es_queryEnv, last);
    damson_run_inner_plan(step, &setting, &receiver->base);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    tuplestore_end(last->reldata);
}

void damson_run_recursion(const Query *query, const EState *statement, Tuplestorestate *rows)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "Damson recursion", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    const CommonTableExpr *cte = recursive_cte(query);
    TupleDesc columns = ExecTypeFromTL(castNode(Query, cte->ctequery)->targetList);
    EphemeralNamedRelationData last = {.md = {.name = LAST_STEP, .tupdesc = columns}};
    Receiver receiver = {
        .base = *None_Receiver,
        .query = query,
        .scratch = AllocSetContextCreate(memory, "Damson row", ALLOCSET_DEFAULT_SIZES),
        .next_step = tuplestore_begin_heap(false, false, work_mem),
        .result = rows,
        .picked = MakeSingleTupleTableSlot(ExecTypeFromTL(query->targetList), &TTSOpsVirtual),
    };
    receiver.base.receiveSlot = receive;
    if (!union_of(query)->all)
        receiver.seen = distinct_rows(union_of(query), columns, receiver.scratch);
    damson_run_inner_plan(damson_plan_inner_query(term_query(query, false), statement), statement,
                          &receiver.base);
    PlannedStmt *step = damson_plan_inner_query(term_query(query, true), statement);
    while (tuplestore_tuple_count(receiver.next_step) > 0)
        run_step(step, statement, &receiver, &last);
    tuplestore_end(receiver.next_step);
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
}
