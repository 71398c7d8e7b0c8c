#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "commands/copy.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "execute/copy.h"

static ResTarget *select_column(Relation table, int number)
{
    ColumnRef *column = makeNode(ColumnRef);
    column->fields = list_make1(makeString(pstrdup(NameStr(*attnumAttName(table, number)))));
    column->location = -1;
    ResTarget *target = makeNode(ResTarget);
    target->val = (Node *) column;
    target->location = -1;
    return target;
}

/* The query checks the same privileges and policies as COPY would. */
static SelectStmt *select_copied_columns(Relation table, List *column_names)
{
    RangeVar *from = makeRangeVar(get_namespace_name(RelationGetNamespace(table)),
                                  pstrdup(RelationGetRelationName(table)), -1);
    from->inh = false;
    SelectStmt *query = makeNode(SelectStmt);
    query->fromClause = list_make1(from);
    List *numbers = CopyGetAttnums(RelationGetDescr(table), table, column_names);
    ListCell *cell;
    foreach (cell, numbers)
        query->targetList = lappend(query->targetList, select_column(table, lfirst_int(cell)));
    return query;
}

PlannedStmt *damson_rewrite_copy(PlannedStmt *statement)
{
    const CopyStmt *original = (CopyStmt *) statement->utilityStmt;
    if (!IsA(original, CopyStmt) || original->is_from || original->relation == NULL)
        return statement;
    Oid relid = RangeVarGetRelid(original->relation, AccessShareLock, true);
    if (!damson_is_table(relid) || get_rel_relkind(relid) != RELKIND_RELATION)
        return statement;

    PlannedStmt *rewritten = copyObjectImpl(statement);
    CopyStmt *copy = (CopyStmt *) rewritten->utilityStmt;
    Relation table = table_open(relid, NoLock);
    copy->query = (Node *) select_copied_columns(table, copy->attlist);
    copy->relation = NULL;
    copy->attlist = NIL;
    table_close(table, NoLock);
    return rewritten;
}
