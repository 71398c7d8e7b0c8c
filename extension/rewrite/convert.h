/* convert.h: turns the table's rows into the shadow's, and checks them as ALTER TABLE would.
 *
 * Ownership: a converter lives under the memory context that it began in. Both tables stay open. */
#ifndef DAMSON_REWRITE_CONVERT_H
#define DAMSON_REWRITE_CONVERT_H

#include "executor/tuptable.h"

#include "rewrite/plan.h"

typedef struct DamsonConverter DamsonConverter;

DamsonConverter *damson_converter(const DamsonShadowPlan *plan, Relation table, Relation shadow);

/* The result lasts until the next call, and no longer than `row`. */
TupleTableSlot *damson_convert(DamsonConverter *converter, TupleTableSlot *row);
void damson_end_converting(DamsonConverter *converter);

/* The cast that ALTER TABLE puts over a column's new value, or NULL if there is none. */
Node *damson_assign(Node *value, Oid type, int32 typmod);

#endif
