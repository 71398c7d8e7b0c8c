/* pending.h: rows that the executor has inserted, and that have no place yet.
 *
 * A row goes to the heap at once, unless it may be one of many. Then it waits in a load. The
 * executor adds a row's index entries as soon as the access method returns, so a waiting row gets a
 * reserved TID, which the table's indexes are made to ignore. Whoever stores it adds its entries.
 */
#ifndef DAMSON_PENDING_H
#define DAMSON_PENDING_H

#include "executor/tuptable.h"
#include "nodes/plannodes.h"
#include "utils/relcache.h"

/* Call before a statement starts, and once the statements from `command` on have ended. */
void damson_expect_rows(const PlannedStmt *statement);
void damson_forget_expected_rows(CommandId command);

/* Whether the next row should wait. COPY, CREATE TABLE AS and rewrites insert `in_bulk`. */
bool damson_row_should_wait(Relation table, CommandId command, bool in_bulk);

/* Lasts for as long as the executor has the indexes open. */
void damson_ignore_pending_rows(Relation table);

void damson_set_pending(Relation table, TupleTableSlot **slots, int count);

#endif
