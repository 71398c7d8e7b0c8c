/* fed_rows.c: rows that PostgreSQL's executor feeds to the engine on the coordinator: those of heap
 * and foreign tables, functions, VALUES, and subqueries that read no Damson table.
 *
 * To the engine each is a scan. Its query is made last, for the columns and rows that are needed.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"

#include "catalog/partitions.h"
#include "compat/calls.h"
#include "compat/privileges.h"
#include "translate/repeatable.h"
#include "translate/translator.h"

#define USUAL_RECURSION_ROWS 1000.0

static bool reaches_out(Node *node, void *context)
{
    Index *depth = context;
    if (!node)
        return false;
    if (IsA(node, Var))
        return ((Var *) node)->varlevelsup >= *depth;
    if ((IsA(node, Aggref) && ((Aggref *) node)->agglevelsup >= *depth) ||
        (IsA(node, GroupingFunc) && ((GroupingFunc *) node)->agglevelsup >= *depth))
        return true;
    if (IsA(node, RangeTblEntry))
        return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
               ((RangeTblEntry *) node)->ctelevelsup >= *depth;
    if (!IsA(node, Query))
        return expression_tree_walker(node, reaches_out, depth);
    return query_tree_walker((Query *) node, reaches_out, &(Index){*depth + 1},
                             QTW_EXAMINE_RTES_BEFORE);
}

bool damson_is_self_contained(Node *node)
{
    return !reaches_out(node, &(Index){0});
}

static bool reads_damson_table(Node *node, void *context)
{
    if (node && IsA(node, RangeTblEntry))
        return damson_has_stored_rows((RangeTblEntry *) node);
    if (node && IsA(node, Query))
        return query_tree_walker((Query *) node, reads_damson_table, context,
                                 QTW_EXAMINE_RTES_BEFORE);
    return expression_tree_walker(node, reads_damson_table, context);
}

bool damson_reads_damson_table(Node *node)
{
    return reads_damson_table(node, NULL);
}

static Node *own_expressions(const RangeTblEntry *entry)
{
    return (Node *) list_make4(entry->functions, entry->values_lists, entry->tablefunc,
                               entry->tablesample);
}

static Query *query_of_entry(const Query *owner, const RangeTblEntry *entry)
{
    Query *query = makeNode(Query);
    RangeTblRef *from = makeNode(RangeTblRef);
    RangeTblEntry *copy = damson_copy_entry(query, owner, entry);
    from->rtindex = 1;
    copy->securityQuals = NIL; /* the engine applies them */
    query->commandType = CMD_SELECT;
    query->canSetTag = true;
    query->jointree = makeFromExpr(list_make1(from), NULL);
    query->hasSubLinks = checkExprHasSubLink(own_expressions(copy));
    return query;
}

static List *columns_of(const Query *query)
{
    List *columns;
    expandRTE(linitial(query->rtable), 1, 0, VAR_RETURNING_DEFAULT, -1, true, NULL, &columns);
    return columns;
}

static DamsonRows feed(DamsonTranslator *t, const RangeTblEntry *entry, Query *query)
{
    DmPlan *plan = t->plan;
    DamsonRows rows = {.node = dm_node_create(plan, DM_NODE_SCAN, NULL)};
    ListCell *cell;
    rows.node->rows =
        damson_is_recursion(query)
            ? USUAL_RECURSION_ROWS
            : Max(1, pg_plan_query(copyObjectImpl(query), NULL, 0, t->root->glob->boundParams)
                         ->planTree->plan_rows);
    rows.node->source =
        damson_add_table(t, InvalidOid, NoLock, quote_identifier(entry->eref->aliasname));
    lfirst(list_last_cell(t->program.feeds)) = query;
    if (entry->rtekind == RTE_RELATION)
        rows.table = entry;
    foreach (cell, columns_of(query)) {
        int number = foreach_current_index(cell) + 1;
        DmExpr *value = NULL;
        if (!rows.table)
            value = dm_expr_column(
                plan,
                dm_node_define(plan, rows.node, damson_type_of(t, lfirst(cell)),
                               strVal(list_nth(entry->eref->colnames, number - 1)), number, NULL));
        DM_APPEND(plan->arena, rows.values, value);
    }
    return rows;
}

bool damson_can_feed(const RangeTblEntry *entry)
{
    return damson_is_self_contained((Node *) list_make2(entry->subquery, own_expressions(entry)));
}

DamsonRows damson_fed_rows(DamsonTranslator *t, const Query *owner, const RangeTblEntry *entry)
{
    if (!damson_can_feed(entry))
        damson_decline(t, "this kind of FROM item when it uses an outer query");
    /* The feed would be this very query again, without end. A partition has no level. */
    if (damson_reads_damson_table(own_expressions(entry)) && !t->level->outer &&
        list_length(owner->rtable) == 1)
        damson_decline(t, "subqueries in the arguments of a FROM item");
    return feed(t, entry, query_of_entry(owner, entry));
}

/* PostgreSQL stops an endless recursion once the queries around it have the rows that they need. */
static bool may_stop_early(const DamsonLevel *level)
{
    for (; level; level = level->reader) {
        if (level->query->hasAggs || level->query->sortClause)
            return false;
        if (level->query->limitCount || !level->query->targetList)
            return true;
    }
    return false;
}

static bool find_named_rows(Node *node, void *context)
{
    if (node && IsA(node, RangeTblEntry))
        return ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE;
    if (node && IsA(node, Query))
        return query_tree_walker((Query *) node, find_named_rows, context, QTW_EXAMINE_RTES_BEFORE);
    return expression_tree_walker(node, find_named_rows, context);
}

/* A step has no room for an outer statement's transition tables. */
static bool can_run_in_steps(const CommonTableExpr *cte)
{
    const SetOperationStmt *set =
        (SetOperationStmt *) castNode(Query, cte->ctequery)->setOperations;
    return IsA(set->larg, RangeTblRef) && IsA(set->rarg, RangeTblRef) &&
           !find_named_rows(cte->ctequery, NULL);
}

/* Each feed runs the WITH queries that it uses for itself, and so does each step. */
static bool would_mix_runs(const Query *feed, const CommonTableExpr *cte)
{
    const Query *terms = castNode(Query, cte->ctequery);
    List *others = list_concat(list_delete_last(list_copy(feed->cteList)), terms->cteList);
    List *shared = NIL;
    ListCell *cell;
    foreach (cell, others) {
        if (lfirst_node(CommonTableExpr, cell)->cterefcount > 1)
            shared = lappend(shared, lfirst(cell));
    }
    Node *step = (Node *) llast_node(RangeTblEntry, terms->rtable)->subquery;
    return damson_reads_unrepeatable_cte((Node *) feed,
                                         cte->cterefcount > 1 ? feed->cteList : shared) ||
           damson_reads_unrepeatable_cte(step, others);
}

/* The list has each WITH query after those that it uses. */
DamsonRows damson_fed_cte_rows(DamsonTranslator *t, const RangeTblEntry *entry, const Query *owner)
{
    Query *query = query_of_entry(t->level->query, entry);
    const CommonTableExpr *cte = NULL;
    linitial_node(RangeTblEntry, query->rtable)->ctelevelsup = 0;
    while (!cte || strcmp(cte->ctename, entry->ctename) != 0) {
        cte = list_nth(owner->cteList, list_length(query->cteList));
        query->cteList = lappend(query->cteList, copyObjectImpl(cte));
    }
    query->hasRecursive = !damson_reads_damson_table((Node *) query);
    if (!damson_is_self_contained((Node *) query) || contain_volatile_functions((Node *) query) ||
        may_stop_early(t->level) ||
        (damson_is_recursion(query) && (!can_run_in_steps(cte) || would_mix_runs(query, cte))))
        damson_decline(t, "WITH RECURSIVE of this kind");
    return feed(t, entry, query);
}

void damson_note_term(DamsonTranslator *t, Node *term, DmExpr *condition)
{
    int index;
    if (dm_expr_can_fail(condition) || checkExprHasSubLink(term) ||
        contain_volatile_functions(term) ||
        !bms_get_singleton_member(pull_varnos(t->root, term), &index) ||
        index >= t->level->source_count)
        return;
    const DamsonRows *source = &t->level->sources[index];
    if (!source->table || OidIsValid(list_nth_oid(t->program.tables, (int) source->node->source)))
        return;
    /* The gates may guard a fixed part of it. */
    term = copyObjectImpl(make_ands_explicit(lappend(list_copy(t->level->gates), term)));
    ChangeVarNodes(term, index, 1, 0);
    Query *trial = makeNode(Query);
    trial->jointree = makeFromExpr(NIL, term);
    if (damson_is_self_contained((Node *) trial))
        DM_APPEND(t->plan->arena, t->fed_terms, (DamsonFedTerm){term, condition});
}

static Expr *column_named_by(List *columns, uint32_t source)
{
    if (source == DM_ROW_ID_SOURCE)
        return (Expr *) makeVar(1, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
    return list_nth(columns, (int) source - 1);
}

/* The scan tests its conditions again. They are in the query so that it can use an index. */
static void complete_query(const DamsonTranslator *t, const DmNode *scan, Query *query)
{
    List *columns = columns_of(query);
    List *terms = NIL;
    DM_EACH (definition, scan->defines)
        query->targetList = lappend(
            query->targetList,
            makeTargetEntry(column_named_by(columns, definition->source),
                            (AttrNumber) (list_length(query->targetList) + 1), NULL, false));
    DM_EACH (known, t->fed_terms) {
        if (dm_exprs_contain(scan->conditions, known->condition))
            terms = lappend(terms, known->term);
    }
    if (terms)
        query->jointree->quals = (Node *) make_ands_explicit(terms);
}

static void collect_feeds(const DamsonTranslator *t, const DmNode *node, List *feeds)
{
    Query *query =
        node->kind == DM_NODE_SCAN ? list_nth(t->program.feeds, (int) node->source) : NULL;
    if (query) {
        complete_query(t, node, query);
        lfirst(list_nth_cell(feeds, (int) node->source)) = query;
    }
    DM_EACH (input, node->inputs)
        collect_feeds(t, *input, feeds);
}

void damson_complete_feeds(DamsonTranslator *t)
{
    List *feeds = NIL;
    while (list_length(feeds) < list_length(t->program.feeds))
        feeds = lappend(feeds, NULL);
    collect_feeds(t, t->plan->root, feeds);
    DM_EACH (shared, t->plan->shared)
        collect_feeds(t, *shared, feeds);
    t->program.feeds = feeds;
}
