/* exprs.h: making expressions, and reasoning about them. Results live in the plan's arena. */
#ifndef DM_EXPRS_H
#define DM_EXPRS_H

#include "plan/plan.h"

/* `first` and `second` may be NULL. */
DmExpr *dm_expr_create(DmPlan *plan, DmOp op, DmType type, DmExpr *first, DmExpr *second);
DmExpr *dm_expr_column(DmPlan *plan, DmColumn column);
DmExpr *dm_expr_null(DmPlan *plan, DmType type);
DmExpr *dm_expr_bigint(DmPlan *plan, int64_t value);
DmExpr *dm_expr_boolean(DmPlan *plan, bool value);
DmExpr *dm_expr_test(DmPlan *plan, DmOp op, DmExpr *first, DmExpr *second); /* a boolean one */
DmExpr *dm_expr_connect(DmPlan *plan, DmOp and_or, DmExprList args);        /* one or more */
DmExpr *dm_expr_zero_if_null(DmPlan *plan, DmExpr *bigint);

bool dm_expr_equal(const DmExpr *a, const DmExpr *b);
bool dm_exprs_contain(DmExprList exprs, const DmExpr *expr);
bool dm_expr_contains_op(const DmExpr *expr, DmOp op);
/* Whether evaluating it for a hidden row could tell something about that row: by an error, a call
 * of the host, or a string so long that memory runs out. */
bool dm_expr_can_reveal(const DmExpr *expr);

/* Appends the terms of a tree of ANDs. */
void dm_expr_split(DmPlan *plan, DmExpr *condition, DmExprList *terms);

void dm_expr_add_columns(DmPlan *plan, const DmExpr *expr, DmColumnList *columns);
bool dm_expr_uses_only(const DmExpr *expr, DmColumnList columns);
bool dm_expr_uses_any(const DmExpr *expr, DmColumnList columns);

/* A copy in which each column that `node` defines is replaced by its argument at `position`. */
DmExpr *dm_expr_inline(DmPlan *plan, DmExpr *expr, const DmNode *node, uint32_t position);

/* Whether `condition` is never true for a row in which all of `columns` are NULL. */
bool dm_expr_rejects_nulls(const DmExpr *condition, DmColumnList columns);

/* Looks through casts that change neither a value nor the segment that it hashes to. */
DmExpr *dm_expr_unwidened(DmExpr *expr);

/* Whether the condition compares something with a constant or a parameter. If so, gives it in the
 * form `*subject *op *bound`. */
bool dm_expr_compares_to_constant(const DmExpr *condition, DmExpr **subject, DmOp *op,
                                  DmExpr **bound);

#endif
