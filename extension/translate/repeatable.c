#include "postgres.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "translate/repeatable.h"
#include "translate/translator.h"

/* As 1.0 and 1.00 do. Which of them stands for both depends on the order. */
static bool equal_values_can_differ(Oid type, int32 typmod, Oid collation)
{
    type = getBaseTypeAndTypmod(type, &typmod);
    if (type == NUMERICOID || (type == BPCHAROID && typmod < 0))
        return typmod < 0;
    if (type_is_collatable(type) && !OidIsValid(collation))
        return true;
    const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
    Oid compared = entry->btree_opintype;
    Oid promise = get_opfamily_proc(entry->btree_opf, compared, compared, BTEQUALIMAGE_PROC);
    return !type_is_enum(type) &&
           !(OidIsValid(promise) &&
             DatumGetBool(OidFunctionCall1Coll(promise, collation, ObjectIdGetDatum(compared))));
}

static bool has_spellings(const Node *value)
{
    return !IsA(value, Const) &&
           equal_values_can_differ(exprType(value), exprTypmod(value), exprCollation(value));
}

static bool key_has_spellings(List *keys, List *targets)
{
    ListCell *cell;
    foreach (cell, keys) {
        if (has_spellings(get_sortgroupclause_expr(lfirst(cell), targets)))
            return true;
    }
    return false;
}

/* Then rows that tie are identical, and their order does not show. */
static bool is_fully_sorted(List *targets, List *order, bool shows_spelling)
{
    ListCell *cell;
    foreach (cell, targets) {
        const TargetEntry *target = lfirst(cell);
        if (!target->resjunk && !IsA(target->expr, Const) &&
            (!get_sortgroupref_clause_noerr(target->ressortgroupref, order) ||
             (shows_spelling && has_spellings((Node *) target->expr))))
            return false;
    }
    return true;
}

static bool is_listed(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

static bool aggregate_shows_order(const Aggref *call, bool shows_spelling)
{
    static const char *const counts[] = {"count",   "regr_count", "bool_and", "bool_or", "every",
                                         "bit_and", "bit_or",     "bit_xor",  NULL};
    static const char *const sums[] = {"sum",    "avg",        "variance",    "var_pop", "var_samp",
                                       "stddev", "stddev_pop", "stddev_samp", NULL};
    static const char *const extremes[] = {"min", "max", NULL};
    const char *name = call->aggfnoid < FirstGenbkiObjectId ? get_func_name(call->aggfnoid) : "";
    if (is_listed(name, counts))
        return false;
    if (is_listed(name, extremes))
        return shows_spelling &&
               has_spellings((Node *) linitial_node(TargetEntry, call->args)->expr);
    if (is_listed(name, sums) && call->aggtype != FLOAT4OID && call->aggtype != FLOAT8OID)
        return key_has_spellings(call->aggdistinct, call->args);
    return !is_fully_sorted(call->args, call->aggorder, true);
}

static bool set_has_spellings(const SetOperationStmt *set)
{
    for (int at = 0; at < list_length(set->groupClauses); at++) {
        if (equal_values_can_differ(list_nth_oid(set->colTypes, at),
                                    list_nth_int(set->colTypmods, at),
                                    list_nth_oid(set->colCollations, at)))
            return true;
    }
    return false;
}

static bool shows_order(Node *node, void *unused);

/* A result that is only compared does not show how it is spelled. */
static bool query_shows_order(const Query *query, bool is_only_compared)
{
    bool shows_spelling = !is_only_compared;
    Query rest = *query;
    ListCell *cell;
    rest.targetList = NIL;
    foreach (cell, query->targetList) {
        Node *value = (Node *) lfirst_node(TargetEntry, cell)->expr;
        const Aggref *call = IsA(value, Aggref) ? (Aggref *) value : NULL;
        if (call && aggregate_shows_order(call, !is_only_compared))
            return true;
        shows_spelling |= !call && !IsA(value, Var) && !IsA(value, Const);
        rest.targetList = lappend(rest.targetList,
                                  call ? (Node *) list_make2(call->args, call->aggfilter) : value);
    }
    if (query->hasDistinctOn || query->hasWindowFuncs || query->rowMarks ||
        ((query->limitCount || query->limitOffset) &&
         !is_fully_sorted(query->targetList, query->sortClause, !is_only_compared)) ||
        (shows_spelling && key_has_spellings(query->groupClause, query->targetList)) ||
        (!is_only_compared && key_has_spellings(query->distinctClause, query->targetList)))
        return true;
    return query_tree_walker(&rest, shows_order, NULL, QTW_EXAMINE_RTES_BEFORE);
}

static bool sublink_shows_order(const SubLink *link, bool is_operand)
{
    const Query *query = (Query *) link->subselect;
    if (link->subLinkType == ARRAY_SUBLINK &&
        !is_fully_sorted(query->targetList, query->sortClause, true))
        return true;
    return query_shows_order(query, is_operand || link->subLinkType <= ROWCOMPARE_SUBLINK);
}

static bool is_comparison(const Node *node)
{
    return IsA(node, OpExpr) && ((const OpExpr *) node)->opresulttype == BOOLOID &&
           ((const OpExpr *) node)->opno < FirstGenbkiObjectId;
}

static bool shows_order(Node *node, void *unused)
{
    if (!node)
        return false;
    if (IsA(node, Query))
        return query_shows_order((Query *) node, false);
    if (IsA(node, RangeTblEntry))
        return ((RangeTblEntry *) node)->tablesample ||
               ((RangeTblEntry *) node)->relkind == RELKIND_FOREIGN_TABLE;
    if (IsA(node, SubLink))
        return sublink_shows_order((SubLink *) node, false) ||
               shows_order(((SubLink *) node)->testexpr, NULL);
    return (IsA(node, Aggref) && aggregate_shows_order((Aggref *) node, true)) ||
           (IsA(node, SetOperationStmt) && set_has_spellings((SetOperationStmt *) node)) ||
           expression_tree_walker(node, shows_order, NULL);
}

bool damson_may_not_repeat(Node *query)
{
    return contain_volatile_functions(query) || shows_order(query, NULL);
}

static bool has_volatile_subquery(Node *node, void *unused)
{
    if (node && (IsA(node, Query) || IsA(node, RangeTblFunction)))
        return contain_volatile_functions(node);
    return expression_tree_walker(node, has_volatile_subquery, NULL);
}

bool damson_sources_may_not_repeat(const Query *write)
{
    return query_shows_order(write, false) ||
           query_tree_walker((Query *) write, has_volatile_subquery, NULL, 0);
}

/* `parent` is the node above. */
static bool finds_shared_subquery(Node *node, void *parent)
{
    if (node && IsA(node, SubLink) && damson_is_self_contained(((SubLink *) node)->subselect)) {
        const SubLink *link = (SubLink *) node;
        return contain_volatile_functions(link->subselect) ||
               sublink_shows_order(link, parent && is_comparison(parent)) ||
               finds_shared_subquery(link->testexpr, NULL);
    }
    if (!node || !IsA(node, Query))
        return expression_tree_walker(node, finds_shared_subquery,
                                      node && IsA(node, List) ? parent : node);
    return damson_is_self_contained(node)
               ? damson_may_not_repeat(node)
               : query_tree_walker((Query *) node, finds_shared_subquery, NULL, 0);
}

bool damson_shared_subquery_may_not_repeat(Node *expr)
{
    return finds_shared_subquery(expr, NULL);
}

static bool names_cte(Node *node, void *name)
{
    if (node && IsA(node, RangeTblEntry))
        return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
               strcmp(((RangeTblEntry *) node)->ctename, name) == 0;
    if (node && IsA(node, Query))
        return query_tree_walker((Query *) node, names_cte, name, QTW_EXAMINE_RTES_BEFORE);
    return expression_tree_walker(node, names_cte, name);
}

bool damson_reads_unrepeatable_cte(Node *reader, List *ctes)
{
    for (int at = list_length(ctes) - 1; at >= 0; at--) {
        const CommonTableExpr *cte = list_nth(ctes, at);
        if (!names_cte(reader, cte->ctename))
            continue;
        if (damson_may_not_repeat(cte->ctequery))
            return true;
        reader = (Node *) list_make2(reader, cte->ctequery);
    }
    return false;
}
