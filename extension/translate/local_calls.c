/* local_calls.c: when the engine may have the coordinator call functions that can read tables.
 *
 * It makes such calls a batch at a time, and ahead of need. For a stable function that does not
 * show. A volatile one must be called for the very rows that PostgreSQL would call it for. */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "translate/translator.h"

typedef struct {
    const Query *top;
    bool is_on_demand; /* PostgreSQL may run this part for some rows only, or several times */
    int sequence_calls;
} Search;

static bool shows_batching(Oid function, void *context)
{
    Search *search = context;
    if (function == F_NEXTVAL && ++search->sequence_calls > 1)
        return true;
    if (function == F_CURRVAL || function == F_LASTVAL || function == F_SET_CONFIG ||
        function == F_SETVAL_REGCLASS_INT8 || function == F_SETVAL_REGCLASS_INT8_BOOL)
        return true;
    return search->is_on_demand && func_volatile(function) == PROVOLATILE_VOLATILE;
}

static bool is_on_demand(const Search *search, const Node *node)
{
    const Query *query = (const Query *) node;
    if (IsA(node, Query))
        return query->limitCount && !(query == search->top && query->sortClause);
    if (IsA(node, CommonTableExpr))
        return ((const CommonTableExpr *) node)->cterefcount == 0;
    return IsA(node, SubLink);
}

static bool finds_obstacle(Node *node, void *context)
{
    Search *search = context;
    if (!node)
        return false;
    bool was_on_demand = search->is_on_demand;
    search->is_on_demand |= is_on_demand(search, node);
    bool found = IsA(node, Query) ? query_tree_walker((Query *) node, finds_obstacle, search, 0)
                                  : check_functions_in_node(node, shows_batching, search) ||
                                        expression_tree_walker(node, finds_obstacle, search);
    search->is_on_demand = was_on_demand;
    return found;
}

/* PostgreSQL's own filter above a scan is no fallback, and it streams. */
static bool is_plain_scan(const Query *query)
{
    const List *from = query->jointree->fromlist;
    return !query->hasAggs && !query->groupClause && !query->groupingSets &&
           !query->distinctClause && !query->sortClause && !query->hasSubLinks &&
           !query->hasWindowFuncs && list_length(from) == 1 && IsA(linitial(from), RangeTblRef) &&
           rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable)->rtekind ==
               RTE_RELATION;
}

void damson_allow_local_calls(DamsonTranslator *t, Query *query, bool is_run_to_end)
{
    Search search = {.top = query};
    if (query->commandType != CMD_SELECT || is_plain_scan(query))
        t->local_calls = DAMSON_NO_LOCAL_CALLS;
    else if (is_run_to_end && !finds_obstacle((Node *) query, &search))
        t->local_calls = DAMSON_VOLATILE_CALLS;
    else
        t->local_calls = DAMSON_STABLE_CALLS;
    t->sequence_calls = search.sequence_calls;
}

/* An expression is simplified before it is translated, so this is in time for the new calls. */
void damson_review_local_calls(DamsonTranslator *t, Node *written, Node *simplified)
{
    Search before = {0};
    if (t->local_calls != DAMSON_VOLATILE_CALLS)
        return;
    finds_obstacle(written, &before);
    Search after = {.sequence_calls = t->sequence_calls - before.sequence_calls};
    if (finds_obstacle(simplified, &after))
        t->local_calls = DAMSON_STABLE_CALLS;
    t->sequence_calls = Max(t->sequence_calls, after.sequence_calls);
}
