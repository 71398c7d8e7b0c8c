/* eval.h: evaluates expressions a vector at a time.
 *
 * Ownership: results live in the evaluator's scratch arena, or are views of its input.
 * Threads:   any number may evaluate one prepared tree, each with an evaluator of its own.
 * Failure:   raises PostgreSQL's errors, and only for rows that PostgreSQL would raise them for. */
#ifndef DM_EVAL_H
#define DM_EVAL_H

#include "vector/expr.h"

/* Has the host evaluate `expr` over `count` rows of its arguments, or of the first alone unless it
 * is a DM_OP_HOST. Allocates in `scratch`. */
typedef DmVector (*DmHostCall)(void *context, const DmExpr *expr, const DmVector *args,
                               uint32_t count, DmArena *scratch);

typedef struct {
    const DmVector *columns; /* indexed by DmColumn */
    DmArena *scratch;
    DmHostCall host_call;
    void *host_context;
} DmEvaluator;

/* Readies a tree without parameters: spreads constants, compiles patterns and lists. Nodes that
 * are already prepared are left alone. */
void dm_expr_prepare(DmExpr *expr, DmArena *arena);

/* The values of the `count` selected rows, densely. `count` is at least 1. */
DmVector dm_eval(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
                 uint32_t count);

/* Writes to `kept` those of the selected rows for which `condition` is true, and returns how many
 * they are. `kept` has room for DM_BATCH_ROWS, and may be `selection` itself. */
uint32_t dm_select(const DmEvaluator *evaluator, const DmExpr *condition, const DmRow *selection,
                   uint32_t count, DmRow *kept);

#endif
