#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat/boundary.h"
#include "compat/calls.h"
#include "gang/gang.h"
#include "table/shell_call.h"

#define REMEMBERED_ROWS 4

typedef struct {
    Oid relid;
    int64 row_id;
    DamsonImage image;
} Remembered;

/* For the last transaction in which a statement changed or locked rows. Its segments keep the rows
 * that they have named until it ends. The images are in its memory. */
static struct {
    LocalTransactionId transaction;
    Remembered rows[REMEMBERED_ROWS];
    int next;
} recent;

static bool keeps_ids(void)
{
    return recent.transaction == damson_own_transaction();
}

static void forget(Remembered *row)
{
    if (row->image.data)
        pfree(unconstify(char *, row->image.data));
    *row = (Remembered){0};
}

/* Since the last query, TRUNCATE or a rollback may have freed a TID for another row. */
void damson_calls_before_query(const QueryDesc *query)
{
    if (keeps_ids()) {
        for (int at = 0; at < REMEMBERED_ROWS; at++)
            forget(&recent.rows[at]);
    } else if (query->plannedstmt->resultRelations || query->plannedstmt->rowMarks) {
        memset(&recent, 0, sizeof recent);
        recent.transaction = damson_own_transaction();
    }
}

void damson_remember_row(Relation table, int64 row_id, DamsonImage image)
{
    if (!keeps_ids())
        return;
    char *copy = MemoryContextAlloc(TopTransactionContext, image.bytes);
    memcpy(copy, image.data, image.bytes);
    recent.next = (recent.next + 1) % REMEMBERED_ROWS;
    forget(&recent.rows[recent.next]);
    recent.rows[recent.next] = (Remembered){RelationGetRelid(table), row_id, {copy, image.bytes}};
}

DamsonImage damson_recall_row(Relation table, int64 row_id)
{
    for (int at = 0; keeps_ids() && at < REMEMBERED_ROWS; at++)
        if (recent.rows[at].relid == RelationGetRelid(table) && recent.rows[at].row_id == row_id)
            return recent.rows[at].image;
    return (DamsonImage){0};
}

DamsonCall damson_call_begin(Relation table)
{
    DamsonCall call = {.table = table, .caller = CurrentMemoryContext};
    call.memory = AllocSetContextCreate(call.caller, "Damson call", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(call.memory);
    call.placement = damson_placement(table);
    call.columns = damson_columns(table);
    call.arena = call.request.arena = damson_arena(call.memory);
    return call;
}

void damson_call_end(DamsonCall *call)
{
    MemoryContextSwitchTo(call->caller);
    MemoryContextDelete(call->memory);
}

void damson_call_ask(DamsonCall *call, DamsonAsk ask)
{
    bool is_target = CheckRelationLockedByMe(call->table, RowShareLock, true);
    ask.table_lock = is_target ? RowShareLock : AccessShareLock;
    ask.keeps_ids = keeps_ids();
    call->request.length = 0;
    dm_put_bytes(&call->request, &ask, sizeof ask);
    damson_put_table(&call->request, call->table);
}

void damson_call_send(DamsonCall *call, int segment, Snapshot snapshot, CommandId command)
{
    bool writes = command != InvalidCommandId;
    DamsonRequest request = {.kind = DAMSON_REQUEST_SHELL,
                             .writes = writes,
                             .snapshot = snapshot && IsMVCCSnapshot(snapshot) ? snapshot : NULL,
                             .command = writes ? &command : NULL,
                             .payload = call->request.data,
                             .payload_bytes = call->request.length};
    MemoryContextSwitchTo(call->caller);
    damson_gang_acquire();
    MemoryContextSwitchTo(call->memory);
    damson_gang_send(segment, &request);
}

DamsonAnswer damson_call_answer(DamsonCall *call, int segment, DmReader *results)
{
    DmReader reader = {.subject = "a segment's reply"};
    DamsonAnswer answer;
    damson_gang_wait();
    reader.next = damson_gang_reply(segment, &reader.left_bytes);
    memcpy(&answer, dm_get_bytes(&reader, sizeof answer), sizeof answer);
    if (results) {
        reader.next = dm_copy(call->arena, reader.next, reader.left_bytes);
        *results = reader;
    }
    return answer;
}

DamsonAnswer damson_call(DamsonCall *call, int segment, Snapshot snapshot, CommandId command,
                         DmReader *results)
{
    damson_call_send(call, segment, snapshot, command);
    return damson_call_answer(call, segment, results);
}

int damson_own_copy(const DamsonPlacement *placement)
{
    return MyProcPid % placement->segment_count;
}
