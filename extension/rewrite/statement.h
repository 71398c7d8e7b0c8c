/* statement.h: which statements get shadow copies, and of which tables. */
#ifndef DAMSON_REWRITE_STATEMENT_H
#define DAMSON_REWRITE_STATEMENT_H

#include "nodes/parsenodes.h"

/* A job kind's `accepts`. What it declines runs as in a transaction block. */
bool damson_needs_shadow(Node *statement, Oid table);

/* The Damson tables among `table` and its partitions, which the caller has locked, whose rows the
 * statement changes. In the order of their OIDs. */
List *damson_tables_to_copy(const AlterTableStmt *statement, Oid table);

#endif
