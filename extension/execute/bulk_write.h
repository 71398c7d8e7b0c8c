/* bulk_write.h: runs a write's engine plan from below PostgreSQL's ModifyTable.
 *
 * ModifyTable stays on top, for privileges, statement triggers and the command tag, and normally
 * gets no row. The engine never waits for a row that another transaction has changed or locked.
 * For just those rows, PostgreSQL's own plan then runs under the same snapshot, and ModifyTable
 * waits and rechecks as it would on a heap. If that plan might find other rows or values than the
 * engine did, the engine's work is undone first, and the plan does all the rows. */
#ifndef DAMSON_BULK_WRITE_H
#define DAMSON_BULK_WRITE_H

#include "nodes/plannodes.h"

#include "translate/translate.h"

/* Puts the program between a finished plan's ModifyTable and its input. */
void damson_add_bulk_write(PlannedStmt *statement, const DamsonTranslation *translation);

/* At server start. */
void damson_register_bulk_write(void);

#endif
