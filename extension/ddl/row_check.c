#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "compat/columns.h"
#include "ddl/row_check.h"
#include "table/indexer.h"

typedef struct {
    Relation table;
    DamsonTaskKind kind;
    const char *shown_name;
    ExprState *rule;
    ExprContext *row;
} Check;

static void check_row(void *state)
{
    const Check *check = state;
    const char *table_name = RelationGetRelationName(check->table);
    CHECK_FOR_INTERRUPTS();
    ResetExprContext(check->row);
    if (ExecCheck(check->rule, check->row))
        return;
    if (check->kind == DAMSON_TASK_NOT_NULL)
        ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
                errmsg("column \"%s\" of relation \"%s\" contains null values", check->shown_name,
                       table_name),
                errtablecolname(check->table, check->shown_name));
    ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
            errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
                   check->shown_name, table_name),
            errtableconstraint(check->table, check->shown_name));
}

uint64 damson_check_rows(Relation table, DamsonTaskKind kind, const char *constraint,
                         const char *shown_name, DamsonWalk *walk, uint64 batch_rows)
{
    Node *expression =
        damson_over_stored_columns(damson_check_expression(table, constraint), table);
    Bitmapset *used = NULL;
    pull_varattnos(expression, 1, &used);
    EState *executor = CreateExecutorState();
    Check check = {.table = table,
                   .kind = kind,
                   .shown_name = shown_name,
                   .rule = ExecPrepareExpr((Expr *) expression, executor),
                   .row = GetPerTupleExprContext(executor)};
    DamsonVisitor visitor = {.slot = table_slot_create(table, NULL),
                             .unused = damson_unused_columns(table, used),
                             .visit = check_row,
                             .state = &check};
    check.row->ecxt_scantuple = visitor.slot;
    uint64 rows = damson_walk_batch(table, walk, batch_rows, &visitor);
    ExecDropSingleTupleTableSlot(visitor.slot);
    FreeExecutorState(executor);
    return rows;
}
