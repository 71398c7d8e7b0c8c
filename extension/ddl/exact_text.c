#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "ddl/exact_text.h"

int damson_print_exactly(void)
{
    static const char *const settings[][2] = {
        {"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"}};
    int level = NewGUCNestLevel();
    for (size_t at = 0; at < lengthof(settings); at++)
        set_config_option(settings[at][0], settings[at][1], PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, ERROR, false);
    return level;
}

char *damson_exact_text(Datum value, Oid type)
{
    int level = damson_print_exactly();
    Oid output;
    bool is_varlena;
    getTypeOutputInfo(type, &output, &is_varlena);
    char *text = OidOutputFunctionCall(output, value);
    AtEOXact_GUC(true, level);
    return text;
}

/* Its last argument says whether it may cut the value, which a call keeps. */
static void print_length_check_as_call(Node *node)
{
    if (IsA(node, FuncExpr) && list_length(((FuncExpr *) node)->args) == 3)
        ((FuncExpr *) node)->funcformat = COERCE_EXPLICIT_CALL;
}

/* Parsing a row puts the casts of its fields back. */
static Node *without_cutting_casts(Node *node, void *unused)
{
    ListCell *cell;
    node = expression_tree_mutator(node, without_cutting_casts, NULL);
    if (node && IsA(node, RowExpr) && exprType(node) != RECORDOID)
        foreach (cell, ((RowExpr *) node)->args)
            lfirst(cell) = strip_implicit_coercions(lfirst(cell));
    if (node && IsA(node, CoerceToDomain) &&
        exprIsLengthCoercion((Node *) ((CoerceToDomain *) node)->arg, NULL))
        print_length_check_as_call((Node *) ((CoerceToDomain *) node)->arg);
    return node;
}

Node *damson_without_cutting_casts(Node *expression)
{
    return without_cutting_casts(expression, NULL);
}
