/* set_functions.c: set-returning functions and VALUES lists whose arguments vary by row. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"

#include "compat/calls.h"
#include "translate/translator.h"

/* Puts the functions' rows, side by side, after each row of *input. `columns` have their types. */
static DmExprList unnest(DamsonTranslator *t, DmNode **input, List *functions, List *columns,
                         const char *name, bool with_ordinality)
{
    DmPlan *plan = t->plan;
    DmNode node = {0};
    DmExprList values = {0};
    List *leaves = NIL;
    List *blanks = NIL;
    ListCell *cell;
    foreach (cell, functions) {
        RangeTblFunction *function = lfirst(cell);
        function->funcexpr = damson_cut_leaves(t, function->funcexpr, &leaves);
    }
    foreach (cell, columns) {
        const Node *column = lfirst(cell);
        blanks = lappend(
            blanks, makeNullConst(exprType(column), exprTypmod(column), exprCollation(column)));
        DM_APPEND(plan->arena, values,
                  dm_expr_column(plan, dm_node_define(plan, &node, damson_type_of(t, column), name,
                                                      foreach_current_index(cell), NULL)));
    }
    DmExprList args = damson_translate_all(t, leaves);
    *input = dm_node_create(plan, DM_NODE_UNNEST, *input);
    (*input)->defines = node.defines;
    (*input)->values = args;
    (*input)->source = damson_add_host_code(
        t, (Node *) list_make3(functions, blanks, makeBoolConst(with_ordinality, false)));
    return values;
}

DamsonRows damson_function_rows(DamsonTranslator *t, RangeTblEntry *entry)
{
    DamsonRows rows = {.node = dm_node_create(t->plan, DM_NODE_ONE_ROW, NULL)};
    List *columns;
    expandRTE(entry, 1, 0, VAR_RETURNING_DEFAULT, -1, true, NULL, &columns);
    ListCell *cell;
    foreach (cell, columns) {
        if (!IsA(lfirst(cell), Var))
            damson_decline(t, "functions whose rows have dropped columns");
    }
    rows.values = unnest(t, &rows.node, (List *) damson_simplify(t, (Node *) entry->functions),
                         columns, entry->eref->aliasname, entry->funcordinality);
    return rows;
}

DamsonRows damson_values_rows(DamsonTranslator *t, const RangeTblEntry *entry)
{
    DmPlan *plan = t->plan;
    DamsonRows rows = {
        .node = dm_node_create(plan, DM_NODE_EXPAND, dm_node_create(plan, DM_NODE_ONE_ROW, NULL))};
    int row_count = list_length(entry->values_lists);
    DmExprList *lists = palloc(sizeof *lists * row_count);
    rows.node->source = row_count;
    for (int row = 0; row < row_count; row++)
        lists[row] = damson_translate_all(
            t, (List *) damson_simplify(t, list_nth(entry->values_lists, row)));
    rows.values = damson_define_alternatives(t, rows.node, lists, row_count);
    return rows;
}

static bool is_set_call(const Node *node)
{
    return (IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcretset) ||
           (IsA(node, OpExpr) && ((const OpExpr *) node)->opretset);
}

typedef struct {
    const DamsonLevel *level;
    List *calls;
} Search;

/* Finds the calls that are next: not yet done, and with no such call among their arguments. */
static bool find_innermost_calls(Node *node, void *context)
{
    Search *search = context;
    if (!node || damson_known_value(search->level, node))
        return false;
    int found_before = list_length(search->calls);
    expression_tree_walker(node, find_innermost_calls, search);
    if (is_set_call(node) && list_length(search->calls) == found_before)
        search->calls = lappend(search->calls, node);
    return false;
}

void damson_apply_set_functions(DamsonTranslator *t, DmNode **node)
{
    DamsonLevel *level = t->level;
    for (;;) {
        Search search = {level, NIL};
        List *functions = NIL;
        ListCell *cell;
        find_innermost_calls((Node *) level->query->targetList, &search);
        if (!search.calls)
            return;
        foreach (cell, search.calls) {
            RangeTblFunction *function = makeNode(RangeTblFunction);
            function->funcexpr = lfirst(cell);
            function->funccolcount = 1;
            functions = lappend(functions, function);
            if (type_is_rowtype(exprType(lfirst(cell))))
                damson_decline(t, "functions in the select list that return sets of rows");
        }
        DmExprList values = unnest(t, node, functions, search.calls, "(set function)", false);
        foreach (cell, search.calls)
            damson_note_value(t, lfirst(cell), values.items[foreach_current_index(cell)]);
    }
}
