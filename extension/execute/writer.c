#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "compat/executor.h"
#include "execute/host_call.h"
#include "execute/writer.h"
#include "table/bulk_change.h"
#include "table/columns.h"
#include "table/tid.h"

struct DamsonWriter {
    Relation table;
    DamsonColumns columns;
    EState *executor; /* for constraints and generated columns */
    ResultRelInfo *target;
    TupleTableSlot *rows[DM_BATCH_ROWS]; /* each is made when it is first needed */
    DamsonBulkChange *change;
    bool counts_inserts; /* those of a Split Update were counted as updates */
    DamsonWritten *written;
};

static bool has_split_update(const DmNode *node)
{
    while (node->action != DM_SPLIT_UPDATE && node->inputs.count == 1)
        node = node->inputs.items[0];
    return node->action == DM_SPLIT_UPDATE;
}

static int member_for(const DamsonColumn *column)
{
    return column->number - FirstLowInvalidHeapAttributeNumber;
}

List *damson_column_positions(Relation table, const Bitmapset *columns)
{
    DamsonColumns all = damson_columns(table);
    List *positions = NIL;
    for (int at = 0; at < (int) all.count; at++) {
        if (bms_is_member(member_for(&all.items[at]), columns))
            positions = lappend_int(positions, at);
    }
    return positions;
}

static Bitmapset *columns_at(const DamsonColumns *all, const List *positions)
{
    Bitmapset *columns = NULL;
    ListCell *cell;
    foreach (cell, positions)
        columns = bms_add_member(columns, member_for(&all->items[lfirst_int(cell)]));
    return columns;
}

DamsonWriter *damson_writer_begin(Oid table_id, const DmNode *root, DamsonWrite write,
                                  Snapshot snapshot, DamsonWritten *written)
{
    DamsonWriter *writer = palloc0(sizeof *writer);
    writer->table = table_open(table_id, RowExclusiveLock);
    writer->columns = damson_columns(writer->table);
    writer->executor = CreateExecutorState();
    damson_set_only_table(writer->executor, table_id, columns_at(&writer->columns, write.assigned));
    writer->target = makeNode(ResultRelInfo);
    InitResultRelInfo(writer->target, writer->table, 1, NULL, 0);
    writer->change = damson_bulk_begin(writer->table, write.command, snapshot);
    writer->counts_inserts = !has_split_update(root);
    writer->written = written;
    return writer;
}

static void complete_and_check(DamsonWriter *writer, TupleTableSlot *row)
{
    const TupleConstr *constraints = writer->table->rd_att->constr;
    if (constraints && constraints->has_generated_stored)
        ExecComputeStoredGenerated(writer->target, writer->executor, row, CMD_INSERT);
    if (constraints)
        ExecConstraints(writer->target, row, writer->executor);
    if (writer->table->rd_rel->relispartition)
        ExecPartitionCheck(writer->target, row, writer->executor, true);
    ResetPerTupleExprContext(writer->executor);
}

/* The new values start at args[first]. */
static void fill_rows(DamsonWriter *writer, const DmHostRequest *request, uint32 first)
{
    for (uint32 row = 0; row < request->count; row++) {
        CHECK_FOR_INTERRUPTS();
        if (!writer->rows[row]) {
            MemoryContext caller = MemoryContextSwitchTo(writer->executor->es_query_cxt);
            writer->rows[row] =
                ExecInitExtraTupleSlot(writer->executor, writer->table->rd_att, &TTSOpsVirtual);
            MemoryContextSwitchTo(caller);
        }
        TupleTableSlot *slot = ExecClearTuple(writer->rows[row]);
        memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
        for (uint32 at = 0; at < writer->columns.count; at++) {
            const DamsonColumn *column = &writer->columns.items[at];
            slot->tts_values[column->number - 1] = damson_datum_at(
                &column->codec, request->node->values.items[first + at]->type,
                &request->args[first + at], row, &slot->tts_isnull[column->number - 1]);
        }
        slot->tts_tableOid = RelationGetRelid(writer->table);
        complete_and_check(writer, ExecStoreVirtualTuple(slot));
    }
}

static void change_rows(DamsonWriter *writer, const DmHostRequest *request, uint8 *changed)
{
    const int64 *ids = request->args[0].values;
    ItemPointerData *tids = palloc(sizeof *tids * request->count);
    DamsonOutcome *outcomes = palloc(sizeof *outcomes * request->count);
    for (uint32 row = 0; row < request->count; row++)
        tids[row] = damson_tid_of(ids[row]);
    if (request->action == DM_UPDATE) {
        fill_rows(writer, request, 1);
        damson_bulk_update(writer->change, tids, writer->rows, request->count, outcomes);
    } else {
        damson_bulk_delete(writer->change, tids, request->count, request->action == DM_SPLIT_UPDATE,
                           outcomes);
    }
    for (uint32 row = 0; row < request->count; row++) {
        changed[row] = outcomes[row] == DAMSON_CHANGED;
        writer->written->rows += changed[row];
        if (outcomes[row] == DAMSON_CONTESTED)
            appendBinaryStringInfo(&writer->written->contested, (const char *) &ids[row],
                                   sizeof *ids);
    }
}

void damson_writer_apply(DamsonWriter *writer, DmHostRequest *request)
{
    uint8 *changed = DM_ARRAY(request->arena, uint8, request->count);
    request->result = (DmVector){.type = DM_TYPE(DM_BOOL), .values = changed};
    if (request->action != DM_INSERT) {
        change_rows(writer, request, changed);
        return;
    }
    fill_rows(writer, request, 0);
    damson_bulk_insert(writer->change, writer->rows, request->count);
    memset(changed, 1, request->count);
    writer->written->rows += writer->counts_inserts ? request->count : 0;
}

void damson_writer_finish(DamsonWriter *writer)
{
    damson_bulk_finish(writer->change);
    ExecResetTupleTable(writer->executor->es_tupleTable, false);
    FreeExecutorState(writer->executor);
    table_close(writer->table, NoLock);
}
