/* volatile_calls.c: volatile calls that the engine would not make as often as PostgreSQL does. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "translate/translator.h"

static List *omitted_args(Oid function, List *given, Oid result_type)
{
    if (list_length(given) >= get_func_nargs(function))
        return NIL;
    HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
    return list_difference_ptr(expand_function_arguments(given, false, result_type, tuple), given);
}

static bool has_volatile_default(Node *node, void *unused)
{
    List *omitted = NIL;
    if (!node)
        return false;
    if (IsA(node, Query))
        return query_tree_walker((Query *) node, has_volatile_default, NULL, 0);
    if (IsA(node, FuncExpr)) {
        const FuncExpr *call = (FuncExpr *) node;
        omitted = omitted_args(call->funcid, call->args, call->funcresulttype);
    } else if (IsA(node, WindowFunc)) {
        const WindowFunc *call = (WindowFunc *) node;
        omitted = omitted_args(call->winfnoid, call->args, call->wintype);
    }
    return contain_volatile_functions((Node *) omitted) ||
           has_volatile_default((Node *) omitted, NULL) ||
           expression_tree_walker(node, has_volatile_default, NULL);
}

/* Only planning adds default arguments, so no test of a query as it was written sees them. */
void damson_decline_volatile_defaults(DamsonTranslator *t, const Query *query)
{
    if (has_volatile_default((Node *) query, NULL))
        damson_decline(t, "volatile default arguments");
}

/* A function that is not marked volatile can bring such a default argument along when it is
 * inlined. */
void damson_check_revealed_calls(DamsonTranslator *t, Node *written, Node *simplified)
{
    if (!contain_volatile_functions(simplified))
        return;
    if (!contain_volatile_functions(written))
        damson_decline(t, "volatile default arguments");
    damson_review_local_calls(t, written, simplified);
}

static bool repeats_volatile_window_call(Node *node, void *seen)
{
    if (!node || !IsA(node, WindowFunc))
        return expression_tree_walker(node, repeats_volatile_window_call, seen);
    if (list_member(*(List **) seen, node))
        return true;
    if (contain_volatile_functions(node))
        *(List **) seen = lappend(*(List **) seen, node);
    return false;
}

/* The engine would compute them once, and PostgreSQL computes each. */
void damson_decline_equal_calls(DamsonTranslator *t, Node *targets)
{
    List *seen = NIL;
    if (repeats_volatile_window_call(targets, (void *) &seen))
        damson_decline(t, "equal window functions with volatile arguments");
}

/* PostgreSQL runs such a subquery again for each outer row, but a join would run it once. */
void damson_decline_repeated_calls(DamsonTranslator *t, const Query *subquery)
{
    if (contain_vars_of_level((Node *) subquery, 1) &&
        contain_volatile_functions((Node *) subquery))
        damson_decline(t, "volatile functions in a subquery that uses an outer query's columns");
}
