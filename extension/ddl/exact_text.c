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

static bool checks_length(Node *cast, void *unused)
{
    if (cast && IsA(cast, FuncExpr) && list_length(((FuncExpr *) cast)->args) == 3)
        return !DatumGetBool(lthird_node(Const, ((FuncExpr *) cast)->args)->constvalue);
    return expression_tree_walker(cast, checks_length, NULL);
}

/* No call can stand for the cast of each element. */
static bool checks_length_of_elements(Node *node, void *unused)
{
    return (node && IsA(node, ArrayCoerceExpr) &&
            checks_length((Node *) ((ArrayCoerceExpr *) node)->elemexpr, NULL)) ||
           expression_tree_walker(node, checks_length_of_elements, NULL);
}

/* The outermost implicit casts are not printed. */
Node *damson_without_cutting_casts(Node *expression)
{
    expression = without_cutting_casts(expression, NULL);
    if (checks_length_of_elements(strip_implicit_coercions(expression), NULL))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("an online schema change cannot limit the length of an argument's elements"),
                errhint("Cast the array yourself, or run the statement in a transaction block."));
    return expression;
}
