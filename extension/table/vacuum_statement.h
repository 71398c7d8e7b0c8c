/* vacuum_statement.h: what a VACUUM or ANALYZE statement does beyond PostgreSQL's own.
 *
 * PostgreSQL goes first. It checks the options and privileges, finds the partitions, and freezes,
 * which must work even when no transaction id is left. Each Damson table that it has vacuumed is
 * then sealed, compacted and vacuumed again, here or on the segments. */
#ifndef DAMSON_VACUUM_STATEMENT_H
#define DAMSON_VACUUM_STATEMENT_H

#include "nodes/parsenodes.h"

/* Calls run(call), which is to execute `statement`. */
void damson_run_vacuum(VacuumStmt *statement, void (*run)(void *call), void *call);

#endif
