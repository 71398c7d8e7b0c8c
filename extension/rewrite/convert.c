#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "rewrite/convert.h"

typedef struct {
    int at;
    ExprState *value;
} Computed;

struct DamsonConverter {
    EState *executor; /* its memory holds the converter */
    Relation table;
    const DamsonShadowPlan *plan;
    TupleTableSlot *result;
    List *converted, *generated; /* of Computed */
    List *dropped, *not_null;    /* of positions */
    List *checks;                /* of ExprState, in the plan's order */
};

Node *damson_assign(Node *value, Oid type, int32 typmod)
{
    Node *cast = coerce_to_target_type(NULL, value, exprType(value), type, typmod,
                                       COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
    if (cast)
        assign_expr_collations(NULL, cast);
    return cast;
}

static _Noreturn void refuse_changed(const DamsonConverter *converter, const char *column)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("column \"%s\" of table \"%s\" has changed while the table was being copied",
                   column, converter->plan->name));
}

static Computed *compute(DamsonConverter *converter, const DamsonNewColumn *column, Relation from,
                         Form_pg_attribute target)
{
    Node *value = damson_parse_value(column->value, from);
    int level = damson_use_plain_settings(); /* for a literal without a type */
    value = damson_assign(value, target->atttypid, target->atttypmod);
    AtEOXact_GUC(true, level);
    if (value == NULL)
        refuse_changed(converter, column->name);
    Computed *computed = palloc(sizeof *computed);
    *computed =
        (Computed){target->attnum - 1, ExecPrepareExpr((Expr *) value, converter->executor)};
    return computed;
}

static void add_column(DamsonConverter *converter, Relation shadow, int at)
{
    const DamsonNewColumn *column = list_nth(converter->plan->columns, at);
    Form_pg_attribute target = TupleDescAttr(RelationGetDescr(shadow), at);
    if (target->attisdropped != (column->fate == DAMSON_DROPPED))
        refuse_changed(converter, column->name);
    switch (column->fate) {
    case DAMSON_KEPT:
        if (TupleDescAttr(RelationGetDescr(converter->table), at)->atttypid != target->atttypid)
            refuse_changed(converter, column->name);
        break;
    case DAMSON_DROPPED:
        converter->dropped = lappend_int(converter->dropped, at);
        break;
    case DAMSON_CONVERTED:
        converter->converted =
            lappend(converter->converted, compute(converter, column, converter->table, target));
        break;
    case DAMSON_GENERATED:
        converter->generated =
            lappend(converter->generated, compute(converter, column, shadow, target));
        break;
    }
    if (column->not_null)
        converter->not_null = lappend_int(converter->not_null, at);
}

DamsonConverter *damson_converter(const DamsonShadowPlan *plan, Relation table, Relation shadow)
{
    ListCell *cell;
    EState *executor = CreateExecutorState();
    MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);
    DamsonConverter *converter = palloc(sizeof *converter);
    *converter =
        (DamsonConverter){.executor = executor,
                          .table = table,
                          .plan = plan,
                          .result = MakeSingleTupleTableSlot(
                              CreateTupleDescCopy(RelationGetDescr(shadow)), &TTSOpsVirtual)};
    for (int at = 0; at < list_length(plan->columns); at++)
        add_column(converter, shadow, at);
    foreach (cell, plan->checks) {
        Node *check = damson_parse_value(((DamsonDefinition *) lfirst(cell))->text, shadow);
        converter->checks =
            lappend(converter->checks,
                    ExecPrepareExpr((Expr *) damson_assign(check, BOOLOID, -1), executor));
    }
    MemoryContextSwitchTo(caller);
    return converter;
}

static void evaluate(const List *columns, ExprContext *context, TupleTableSlot *result)
{
    ListCell *cell;
    foreach (cell, columns) {
        const Computed *column = lfirst(cell);
        result->tts_values[column->at] =
            ExecEvalExprSwitchContext(column->value, context, &result->tts_isnull[column->at]);
    }
}

static void check_row(const DamsonConverter *converter, ExprContext *context)
{
    ListCell *cell;
    const char *table = converter->plan->name;
    foreach (cell, converter->not_null) {
        const DamsonNewColumn *column = list_nth(converter->plan->columns, lfirst_int(cell));
        if (converter->result->tts_isnull[lfirst_int(cell)])
            ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
                    errmsg("column \"%s\" of relation \"%s\" contains null values", column->name,
                           table),
                    errtablecolname(converter->table, column->name));
    }
    foreach (cell, converter->checks) {
        const DamsonDefinition *check =
            list_nth(converter->plan->checks, foreach_current_index(cell));
        if (!ExecCheck(lfirst(cell), context))
            ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
                    errmsg("check constraint \"%s\" of relation \"%s\" is violated by some row",
                           check->name, table),
                    errtableconstraint(converter->table, check->name));
    }
}

TupleTableSlot *damson_convert(DamsonConverter *converter, TupleTableSlot *row)
{
    ListCell *cell;
    ExprContext *context = GetPerTupleExprContext(converter->executor);
    TupleTableSlot *result = ExecClearTuple(converter->result);
    int width = result->tts_tupleDescriptor->natts;
    int shared = Min(row->tts_tupleDescriptor->natts, width);
    ResetExprContext(context);
    slot_getallattrs(row);
    memcpy(result->tts_values, row->tts_values, shared * sizeof(Datum));
    memcpy(result->tts_isnull, row->tts_isnull, shared);
    memset(result->tts_isnull + shared, true, width - shared);
    foreach (cell, converter->dropped)
        result->tts_isnull[lfirst_int(cell)] = true;

    row->tts_tableOid = result->tts_tableOid = RelationGetRelid(converter->table);
    context->ecxt_scantuple = row;
    evaluate(converter->converted, context, result);
    context->ecxt_scantuple = ExecStoreVirtualTuple(result);
    evaluate(converter->generated, context, result);
    check_row(converter, context);
    return result;
}

void damson_end_converting(DamsonConverter *converter)
{
    FreeExecutorState(converter->executor);
}
