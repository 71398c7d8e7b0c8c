#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "compat/boundary.h"
#include "table/columns.h"
#include "vector/batch_wire.h"

#define BATCH_BYTES ((size_t) 8 << 20) /* cuts a batch of wide rows short */

typedef struct {
    char *values;
    uint8 *nulls;
    uint32 value_bytes;
    bool has_nulls;
} Filling;

struct DamsonCollector {
    DamsonColumns columns;
    DamsonBatchSink sink;
    void *target;
    Filling *fillings;
    DmVector *vectors;
    uint32 count;
    uint64 row_bytes; /* in the fillings */
    uint64 flushed_bytes;
    DmArena *arena;
    MemoryContext scratch;
};

static DamsonColumns columns_of(TupleDesc row)
{
    DamsonColumns columns = {.items = palloc(row->natts * sizeof(DamsonColumn)),
                             .types = palloc(row->natts * sizeof(DmType))};
    for (int at = 0; at < row->natts; at++) {
        Form_pg_attribute attribute = TupleDescAttr(row, at);
        if (attribute->attisdropped)
            continue;
        DamsonCodec codec = damson_codec(attribute->atttypid, attribute->atttypmod);
        columns.types[columns.count] = codec.engine_type;
        columns.items[columns.count++] =
            (DamsonColumn){.number = attribute->attnum,
                           .collation = attribute->attcollation,
                           .portable = !codec.opaque || damson_type_is_portable(codec.type),
                           .codec = codec};
    }
    return columns;
}

DamsonColumns damson_columns(Relation table)
{
    return columns_of(RelationGetDescr(table));
}

/* Zero if it is dropped. */
static uint64 layout_of(Relation table, uint32 at)
{
    const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(table), (int) at);
    return column->attisdropped ? 0 : damson_type_layout(column->atttypid, column->atttypmod);
}

/* Each node looked up the columns' types for itself, while others could still rename them. */
static void check_layouts(DmReader *reader, Relation table)
{
    uint64 count = dm_get_u64(reader);
    for (uint32 at = 0; at < count; at++) {
        uint64 theirs = dm_get_u64(reader);
        uint64 ours = at < (uint32) RelationGetNumberOfAttributes(table) ? layout_of(table, at) : 0;
        if (theirs != 0 && ours != 0 && theirs != ours)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("column \"%s\" of table \"%s\" has another type on this segment",
                           NameStr(*attnumAttName(table, (int) at + 1)),
                           RelationGetRelationName(table)),
                    errdetail("A type may have taken another's name while the column was made."),
                    errhint("Drop the column or the table, and create it again."));
    }
}

void damson_put_table(DmBuffer *buffer, Relation table)
{
    char names[2][NAMEDATALEN] = {0};
    strlcpy(names[0], get_namespace_name(RelationGetNamespace(table)), NAMEDATALEN);
    strlcpy(names[1], RelationGetRelationName(table), NAMEDATALEN);
    dm_put_bytes(buffer, names, sizeof names);
    uint32 count = RelationGetNumberOfAttributes(table);
    dm_put_u64(buffer, count);
    for (uint32 at = 0; at < count; at++)
        dm_put_u64(buffer, layout_of(table, at));
}

Relation damson_open_table(DmReader *reader, LOCKMODE lock)
{
    const char *schema = pnstrdup(dm_get_bytes(reader, NAMEDATALEN), NAMEDATALEN - 1);
    const char *name = pnstrdup(dm_get_bytes(reader, NAMEDATALEN), NAMEDATALEN - 1);
    Oid relid = get_relname_relid(name, get_namespace_oid(schema, false));
    if (!damson_is_table(relid))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("Damson table \"%s.%s\" does not exist on this segment", schema, name));
    Relation table = table_open(relid, lock);
    check_layouts(reader, table);
    return table;
}

void damson_export_columns(const DamsonColumns *columns, DmVector *vectors, uint32 count,
                           DmArena *arena)
{
    for (uint32 at = 0; at < columns->count; at++)
        if (!columns->items[at].portable)
            vectors[at] = damson_export(&columns->items[at].codec, &vectors[at], count, arena);
}

uint32 damson_import_batch(const DamsonColumns *columns, DmReader *reader, DmVector *vectors,
                           DmArena *arena)
{
    uint32 count = dm_batch_read(reader, columns->types, columns->count, vectors, arena);
    for (uint32 at = 0; at < columns->count; at++)
        if (!columns->items[at].portable)
            vectors[at] = damson_import(&columns->items[at].codec, &vectors[at], count, arena);
    return count;
}

void damson_row_to_slot(const DamsonColumns *columns, const DmVector *vectors, uint32 row,
                        TupleTableSlot *slot)
{
    ExecClearTuple(slot);
    memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
    for (uint32 at = 0; at < columns->count; at++) {
        const DamsonColumn *column = &columns->items[at];
        if (dm_vector_is_null(&vectors[at], row))
            continue;
        DmType held = vectors[at].type;
        held.pad = column->codec.engine_type.pad;
        slot->tts_isnull[column->number - 1] = false;
        slot->tts_values[column->number - 1] =
            damson_decode(&column->codec, held, dm_vector_at(&vectors[at], row));
    }
    ExecStoreVirtualTuple(slot);
}

DamsonStoredColumns damson_stored_columns(TupleDesc row_type, const DmStripe *stripe,
                                          const Bitmapset *unwanted)
{
    DamsonColumns all = columns_of(row_type);
    DamsonStoredColumns stored = {.columns = {.items = all.items, .types = all.types},
                                  .positions = palloc(all.count * sizeof(int32))};
    for (uint32 at = 0; at < all.count; at++) {
        AttrNumber number = all.items[at].number;
        if (bms_is_member(number, unwanted))
            continue;
        int32 position = dm_stripe_find_column(stripe, number, all.types[at]);
        if (position < 0) {
            stored.added = lappend_int(stored.added, number);
            continue;
        }
        uint32 kept = stored.columns.count++;
        all.items[kept] = all.items[at];
        all.types[kept] = all.types[at];
        stored.positions[kept] = position;
    }
    return stored;
}

void damson_stored_row_to_slot(const DamsonStoredColumns *stored, const DmVector *vectors,
                               uint32 row, TupleTableSlot *slot)
{
    damson_row_to_slot(&stored->columns, vectors, row, slot);
    ListCell *cell;
    foreach (cell, stored->added) {
        int number = lfirst_int(cell);
        slot->tts_values[number - 1] =
            getmissingattr(slot->tts_tupleDescriptor, number, &slot->tts_isnull[number - 1]);
    }
}

DamsonCollector *damson_collector(const DamsonColumns *columns, DamsonBatchSink sink, void *target)
{
    DamsonCollector *collector = palloc(sizeof *collector);
    *collector =
        (DamsonCollector){.columns = *columns,
                          .sink = sink,
                          .target = target,
                          .fillings = palloc(columns->count * sizeof(Filling)),
                          .vectors = palloc(columns->count * sizeof(DmVector)),
                          .arena = damson_arena(CurrentMemoryContext),
                          .scratch = AllocSetContextCreate(CurrentMemoryContext, "Damson batch",
                                                           ALLOCSET_DEFAULT_SIZES)};
    for (uint32 at = 0; at < columns->count; at++) {
        uint32 value_bytes = dm_kind_bytes(columns->types[at].kind);
        collector->fillings[at] = (Filling){.values = palloc((size_t) DM_BATCH_ROWS * value_bytes),
                                            .nulls = palloc0(DM_BATCH_ROWS),
                                            .value_bytes = value_bytes};
        collector->row_bytes += value_bytes;
    }
    return collector;
}

void damson_collect(DamsonCollector *collector, TupleTableSlot *slot)
{
    slot_getallattrs(slot);
    MemoryContext caller = MemoryContextSwitchTo(collector->scratch);
    uint32 row = collector->count++;
    for (uint32 at = 0; at < collector->columns.count; at++) {
        const DamsonColumn *column = &collector->columns.items[at];
        Filling *filling = &collector->fillings[at];
        void *value = filling->values + (size_t) row * filling->value_bytes;
        if (slot->tts_isnull[column->number - 1]) {
            memset(value, 0, filling->value_bytes);
            filling->nulls[row] = 1;
            filling->has_nulls = true;
        } else {
            damson_encode(&column->codec, slot->tts_values[column->number - 1], value,
                          collector->arena);
        }
    }
    MemoryContextSwitchTo(caller);
    if (!collector->scratch->isReset)
        MemoryContextReset(collector->scratch);
    if (collector->count == DM_BATCH_ROWS || collector->arena->held_bytes >= BATCH_BYTES)
        damson_collector_flush(collector);
}

void damson_collector_flush(DamsonCollector *collector)
{
    if (collector->count == 0)
        return;
    for (uint32 at = 0; at < collector->columns.count; at++) {
        const Filling *filling = &collector->fillings[at];
        collector->vectors[at] = (DmVector){.type = collector->columns.types[at],
                                            .values = filling->values,
                                            .nulls = filling->has_nulls ? filling->nulls : NULL};
    }
    collector->flushed_bytes = damson_collected_bytes(collector);
    MemoryContext caller = MemoryContextSwitchTo(collector->scratch);
    collector->sink(collector->target, collector->vectors, collector->count, collector->arena);
    MemoryContextSwitchTo(caller);

    for (uint32 at = 0; at < collector->columns.count; at++) {
        Filling *filling = &collector->fillings[at];
        if (filling->has_nulls)
            memset(filling->nulls, 0, collector->count);
        filling->has_nulls = false;
    }
    collector->count = 0;
    MemoryContextReset(collector->scratch);
    if (collector->arena->held_bytes >= BATCH_BYTES)
        dm_arena_release(collector->arena); /* a reset might keep one block of that size */
    else
        dm_arena_reset(collector->arena);
}

uint64 damson_collected_bytes(const DamsonCollector *collector)
{
    return collector->flushed_bytes + collector->count * collector->row_bytes +
           collector->arena->held_bytes;
}
