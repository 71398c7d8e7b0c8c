/* load.h: rows that a statement has inserted, and that are not in stripes yet.
 *
 * A load is one command's rows for one table.
 *
 * 1. A load is finished only in the savepoint that began it. In an inner one, a rollback would take
 *    rows that are not its own.
 * 2. It is finished when its statement ends, or before a nested query that should see its rows.
 * 3. None outlives its savepoint or transaction: a commit finishes it, and an abort drops it.
 * 4. Whichever statement finishes it, index expressions run as the role that began it. */
#ifndef DAMSON_LOAD_H
#define DAMSON_LOAD_H

#include "access/xact.h"
#include "executor/execdesc.h"
#include "lib/stringinfo.h"

#include "load/bundle.h"

void damson_load_rows(Relation table, TupleTableSlot **slots, int count, CommandId command);

/* The same for rows that a COPY's workers have parsed, and perhaps encoded or routed. Leaves
 * garbage in the current memory context. */
void damson_load_bundle(Relation table, const DmBundle *bundle, CommandId command);

/* The segment's end of a route: a DamsonRequestHandler. */
void damson_receive_rows(const char *payload, size_t payload_bytes, StringInfo reply);

/* These finish only loads of the current savepoint. */
void damson_finish_loads_since(CommandId command);
void damson_finish_loads_of(Oid relid);

/* Call before a query starts. */
void damson_finish_loads_read_by(const QueryDesc *query);

void damson_loads_end_transaction(XactEvent event);
void damson_loads_end_savepoint(SubXactEvent event, SubTransactionId savepoint);

#endif
