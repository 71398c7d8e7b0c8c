/* conversion.h: ALTER TABLE ... SET ACCESS METHOD, to or from Damson.
 *
 * Rows that stay on this node are copied by PostgreSQL's own rewrite. Rows that go to or come from
 * the segments wait in a temporary file, while every node converts an emptied table. */
#ifndef DAMSON_CONVERSION_H
#define DAMSON_CONVERSION_H

#include "executor/execdesc.h"

typedef struct DamsonConversion DamsonConversion;

/* Before a statement on a Damson table becomes a job, which might take it apart. */
void damson_refuse_mixed_conversion(Node *tree);

/* Before the statement runs, and takes its placement options. NULL for any other statement. */
DamsonConversion *damson_begin_conversion(Node *tree);

/* Keeps an event trigger off the emptied table. */
void damson_check_use_in_conversion(const DamsonConversion *conversion, const List *used);

/* After it has run on every node. */
void damson_finish_conversion(DamsonConversion *conversion);

#endif
