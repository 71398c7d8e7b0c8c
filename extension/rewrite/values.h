/* values.h: the new values that an ALTER TABLE gives to existing rows.
 *
 * `table` is the one that the statement names, as it is before the statement. */
#ifndef DAMSON_REWRITE_VALUES_H
#define DAMSON_REWRITE_VALUES_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "rewrite/plan.h"

/* Whether the command changes what is stored for existing rows, or how their indexes compare. May
 * raise the statement's own error. */
bool damson_changes_rows(const AlterTableCmd *command, Relation table);

/* Whether it adds a column with a sequence of its own. */
bool damson_adds_sequence(const AlterTableCmd *command);

/* The SQL for a column that the statement adds or converts, or NULL if it does not. `column` is as
 * the statement leaves it. Notes in the plan where it can be evaluated. */
const char *damson_new_value(const AlterTableStmt *statement, Relation table,
                             const FormData_pg_attribute *column, bool is_added,
                             DamsonShadowPlan *plan);

#endif
