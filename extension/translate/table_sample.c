/* table_sample.c: TABLESAMPLE, as a condition on a hash of each row's id. */
#include "postgres.h"

#include <math.h>

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "catalog/partitions.h"
#include "compat/calls.h"
#include "translate/translator.h"

static Node *call(Oid function, Oid type, List *args)
{
    return (Node *) makeFuncExpr(function, type, args, InvalidOid, InvalidOid,
                                 COERCE_EXPLICIT_CALL);
}

static Node *bigint(int64 value)
{
    return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
                              FLOAT8PASSBYVAL);
}

static const Const *constant(DamsonTranslator *t, Node *expr)
{
    const Const *value = (Const *) damson_simplify(t, expr);
    if (!IsA(value, Const) || value->constisnull)
        damson_decline(t, "TABLESAMPLE with arguments that are not constants");
    return value;
}

/* The coordinator draws a new one for each run, unless the sample is to be repeatable. */
static DmExpr *seed_of(DamsonTranslator *t, const TableSampleClause *sample)
{
    Node *number = sample->repeatable ? (Node *) constant(t, (Node *) sample->repeatable)
                                      : call(F_RANDOM_, FLOAT8OID, NIL);
    return damson_param(t, call(F_HASHFLOAT8EXTENDED, INT8OID, list_make2(number, bigint(0))));
}

static Node *argument(int number, Oid type)
{
    Param *param = makeNode(Param);
    param->paramkind = PARAM_SUBLINK;
    param->paramid = number;
    param->paramtype = type;
    param->paramtypmod = -1;
    return (Node *) param;
}

DmNode *damson_sample_rows(DamsonTranslator *t, DamsonRows *scan)
{
    const TableSampleClause *sample = scan->table->tablesample;
    if (sample->tsmhandler != F_BERNOULLI && sample->tsmhandler != F_SYSTEM)
        damson_decline(t, "this method of TABLESAMPLE");
    if (!damson_has_only_stored_rows(scan->table->relid))
        damson_decline(t, "TABLESAMPLE over both kinds of partitions");
    double percent = DatumGetFloat4(constant(t, linitial(sample->args))->constvalue);
    if (isnan(percent) || percent < 0 || percent > 100)
        ereport(ERROR, errcode(ERRCODE_INVALID_TABLESAMPLE_ARGUMENT),
                errmsg("sample percentage must be between 0 and 100"));
    if (percent == 100)
        return scan->node;

    DmPlan *plan = t->plan;
    DmExprList outer_values = t->sublink_values;
    t->sublink_values = (DmExprList){0};
    DM_APPEND(plan->arena, t->sublink_values, damson_address_column(t, scan, DM_ROW_ID_SOURCE));
    DM_APPEND(plan->arena, t->sublink_values, seed_of(t, sample));
    Node *seed = argument(2, INT8OID);
    if (scan->table->relkind == RELKIND_PARTITIONED_TABLE) { /* the partitions use the same ids */
        DM_APPEND(plan->arena, t->sublink_values, damson_table_identity(t, scan, false));
        seed = call(F_HASHOIDEXTENDED, INT8OID, list_make2(argument(3, OIDOID), seed));
    }
    DmExpr *hash = damson_translate_expr(
        t, call(F_HASHINT8EXTENDED, INT8OID, list_make2(argument(1, INT8OID), seed)));
    t->sublink_values = outer_values;
    DmExprList is_drawn = {0};
    DmExpr *bound = dm_expr_bigint(plan, (int64) ldexp(percent / 100 - 0.5, 64));
    DM_APPEND(plan->arena, is_drawn, dm_expr_test(plan, DM_OP_LESS, hash, bound));
    DmNode *node = dm_node_filter(plan, scan->node, is_drawn);
    /* Each copy of a replicated table has ids of its own. Numbering the rows reads just one. */
    if (scan->node->spread == DM_REPLICATED || scan->table->relkind == RELKIND_PARTITIONED_TABLE)
        dm_node_number(plan, &node);
    return node;
}
