/* volatility.h: whether a stored expression can give different results.
 *
 * Only planning adds the default arguments of a call, so these plan it. It may be NULL. */
#ifndef DAMSON_VOLATILITY_H
#define DAMSON_VOLATILITY_H

#include "optimizer/optimizer.h"

#include "catalog/oid_use.h"

/* From row to row. */
static inline bool damson_is_volatile(Node *value)
{
    return value && contain_volatile_functions((Node *) expression_planner((Expr *) value));
}

/* From node to node. */
static inline bool damson_may_vary(Node *value)
{
    return value && (contain_mutable_functions(value) || damson_uses_oids_as_numbers(value) ||
                     contain_mutable_functions((Node *) expression_planner((Expr *) value)));
}

#endif
