/* add_column.h: ADD COLUMN on a distributed table.
 *
 * Each node keeps the value of the rows that it already has, so all must get the same one. The
 * coordinator evaluates the default, and the segments add the column with that value. */
#ifndef DAMSON_ADD_COLUMN_H
#define DAMSON_ADD_COLUMN_H

#include "nodes/parsenodes.h"

/* On the coordinator, before a statement runs: refuses what the segments cannot do. For an ALTER
 * TABLE, returns an A_Const for each command whose default is now fixed, and NULL for the others.
 */
List *damson_fix_defaults(Node *tree);

/* On a segment: has the statement fill its columns with those, and then set its own defaults. */
void damson_use_fixed_defaults(AlterTableStmt *tree, const List *values);

/* NULL if the new column has none of that kind. */
Constraint *damson_column_constraint(const ColumnDef *column, ConstrType kind);

/* Whether it is a serial or identity column. */
bool damson_column_has_sequence(const ColumnDef *column);

/* Whether a segment could give the expression a value that the coordinator could not. */
bool damson_needs_coordinator(Node *value);

#endif
