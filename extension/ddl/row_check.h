/* row_check.h: checks a batch of this node's rows against a constraint that is not valid yet. */
#ifndef DAMSON_ROW_CHECK_H
#define DAMSON_ROW_CHECK_H

#include "ddl/tasks.h"
#include "table/walk.h"

/* A row that fails gets the error of ALTER TABLE, about the constraint or column `shown_name`.
 * Returns how many rows it has checked. */
uint64 damson_check_rows(Relation table, DamsonTaskKind kind, const char *constraint,
                         const char *shown_name, DamsonWalk *walk, uint64 batch_rows);

#endif
