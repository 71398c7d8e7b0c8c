/* kernels.h: what the files that choose kernels share. Each function that returns a kernel returns
 * NULL if the engine has none, before it translates anything. */
#ifndef DAMSON_KERNELS_H
#define DAMSON_KERNELS_H

#include "catalog/pg_type.h"

#include "catalog/codec.h"
#include "translate/translator.h"

static inline bool damson_is_integer(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID;
}

static inline bool damson_is_float(Oid type)
{
    return type == FLOAT4OID || type == FLOAT8OID;
}

static inline DmKind damson_kind_of(Oid type)
{
    return damson_codec(type, -1).engine_type.kind;
}

/* NULL unless it is a constant other than NULL. */
static inline const Const *damson_known_constant(const Node *expr)
{
    return IsA(expr, Const) && !((const Const *) expr)->constisnull ? (const Const *) expr : NULL;
}

/* kernels.c. DM_OP_COUNT if it is none that the engine knows. */
DmOp damson_op_named_by(Oid operator_id);

/* assisted.c. For the second, all arguments but the one at `position` must be constants. */
DmExpr *damson_assisted_kernel(DamsonTranslator *t, const FuncExpr *call);
DmExpr *damson_assisted(DamsonTranslator *t, DmOp op, const FuncExpr *call, int position);
bool damson_changes_ascii_plainly(Oid function, Oid collation);

/* regex.c */
DmExpr *damson_regex_kernel(DamsonTranslator *t, const FuncExpr *call);

/* comparisons.c */
DmExpr *damson_comparison_kernel(DamsonTranslator *t, const OpExpr *call, DmOp op);

#endif
