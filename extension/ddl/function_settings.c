#include "postgres.h"

#include "nodes/parsenodes.h"
#include "utils/guc.h"

#include "ddl/function_settings.h"

static List *named_settings(Node *tree)
{
    List *options = IsA(tree, CreateFunctionStmt)  ? ((CreateFunctionStmt *) tree)->options
                    : IsA(tree, AlterFunctionStmt) ? ((AlterFunctionStmt *) tree)->actions
                                                   : NIL;
    List *settings = NIL;
    ListCell *cell;
    foreach (cell, options) {
        VariableSetStmt *set = (VariableSetStmt *) lfirst_node(DefElem, cell)->arg;
        if (set && IsA(set, VariableSetStmt) && set->name)
            settings = lappend(settings, set);
    }
    return settings;
}

List *damson_current_function_settings(Node *tree)
{
    List *values = NIL;
    ListCell *cell;
    foreach (cell, named_settings(tree))
        if (lfirst_node(VariableSetStmt, cell)->kind == VAR_SET_CURRENT)
            values = lappend(values, ExtractSetVariableArgs(lfirst(cell)));
    return values;
}

/* A request cannot leave its role, and PostgreSQL tries a function's settings as it stores them. */
void damson_refuse_function_roles(Node *tree)
{
    ListCell *cell;
    foreach (cell, named_settings(tree)) {
        const char *name = lfirst_node(VariableSetStmt, cell)->name;
        if (pg_strcasecmp(name, "role") == 0 || pg_strcasecmp(name, "session_authorization") == 0)
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("a function that sets \"%s\" is not supported yet with segments", name),
                    errhint("Declare it SECURITY DEFINER, or run SET LOCAL ROLE in its body."));
    }
}

void damson_use_function_settings(Node *tree, const List *values)
{
    int used = 0;
    ListCell *cell;
    damson_refuse_function_roles(tree);
    foreach (cell, named_settings(tree)) {
        VariableSetStmt *set = lfirst(cell);
        if (set->kind != VAR_SET_CURRENT)
            continue;
        if (used == list_length(values))
            elog(ERROR, "the replayed statement lacks the value of \"%s\"", set->name);
        A_Const *value = makeNode(A_Const);
        value->val.sval = *makeString(list_nth(values, used++));
        value->location = -1;
        /* A list of names would be quoted as one name. The search path has travelled anyway. */
        if (GetConfigOptionFlags(set->name, true) & GUC_LIST_QUOTE)
            continue;
        set->kind = VAR_SET_VALUE;
        set->args = list_make1(value);
    }
}
