/* shell_call.h: one callback's requests about a shell's rows.
 *
 * Ownership: a call has a memory context, which is current from its begin to its end. */
#ifndef DAMSON_SHELL_CALL_H
#define DAMSON_SHELL_CALL_H

#include "executor/execdesc.h"

#include "catalog/placement.h"
#include "table/shell_wire.h"

typedef struct {
    Relation table;
    DamsonPlacement *placement;
    DamsonColumns columns;
    MemoryContext memory, caller;
    DmArena *arena;
    DmBuffer request;
} DamsonCall;

DamsonCall damson_call_begin(Relation table);
void damson_call_end(DamsonCall *call);

/* Starts a request, to which the caller adds the operands. */
void damson_call_ask(DamsonCall *call, DamsonAsk ask);

/* `command` is InvalidCommandId for a request that writes nothing. */
void damson_call_send(DamsonCall *call, int segment, Snapshot snapshot, CommandId command);

/* Waits for all that were sent. `results` may be NULL; they last as long as the call. */
DamsonAnswer damson_call_answer(DamsonCall *call, int segment, DmReader *results);

/* Sends, and waits. */
DamsonAnswer damson_call(DamsonCall *call, int segment, Snapshot snapshot, CommandId command,
                         DmReader *results);

/* The copy of a replicated table that this session reads. */
int damson_own_copy(const DamsonPlacement *placement);

/* The executor fetches by TID what it has just scanned or locked, so the last few rows are kept. */
void damson_remember_row(Relation table, int64 row_id, DamsonImage image);
DamsonImage damson_recall_row(Relation table, int64 row_id);

void damson_calls_before_query(const QueryDesc *query);

#endif
