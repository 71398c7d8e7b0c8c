#include "postgres.h"

#include "catalog/index.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "table/shell_wire.h"
#include "vector/batch_wire.h"

DmVector damson_vector_of(const DamsonCodec *codec, Datum value, bool is_null, DmArena *arena)
{
    static const uint8 null_flag = 1;
    DmValue *held = DM_NEW(arena, DmValue);
    if (!is_null)
        damson_encode(codec, value, held, arena);
    return (DmVector){
        .type = codec->engine_type, .values = held, .nulls = is_null ? &null_flag : NULL};
}

DamsonImage damson_image_of_values(const DamsonColumns *columns, const Datum *values,
                                   const bool *nulls, DmArena *arena)
{
    DmBuffer buffer = {.arena = arena};
    DmVector *vectors = DM_ARRAY(arena, DmVector, columns->count);
    for (uint32 at = 0; at < columns->count; at++) {
        const DamsonColumn *column = &columns->items[at];
        vectors[at] = damson_vector_of(&column->codec, values[column->number - 1],
                                       nulls[column->number - 1], arena);
    }
    damson_export_columns(columns, vectors, 1, arena);
    dm_batch_write(&buffer, vectors, columns->count, NULL, 1);
    return (DamsonImage){buffer.data, buffer.length};
}

DamsonImage damson_image_of(const DamsonColumns *columns, TupleTableSlot *slot, DmArena *arena)
{
    slot_getallattrs(slot);
    return damson_image_of_values(columns, slot->tts_values, slot->tts_isnull, arena);
}

void damson_image_to_slot(const DamsonColumns *columns, DamsonImage image, TupleTableSlot *slot,
                          DmArena *arena)
{
    DmReader reader = {image.data, image.bytes, "a row from another node"};
    DmVector *vectors = DM_ARRAY(arena, DmVector, columns->count);
    if (damson_import_batch(columns, &reader, vectors, arena) != 1)
        dm_reader_refuse(&reader, "it is not one row");
    damson_row_to_slot(columns, vectors, 0, slot);
    ExecMaterializeSlot(slot);
}

void damson_put_image(DmBuffer *buffer, DamsonImage image)
{
    dm_put_u64(buffer, image.bytes);
    dm_put_bytes(buffer, image.data, image.bytes);
}

DamsonImage damson_get_image(DmReader *reader)
{
    size_t bytes = dm_get_u64(reader);
    return (DamsonImage){dm_get_bytes(reader, bytes), bytes};
}

void damson_put_index(DmBuffer *buffer, Oid index)
{
    char name[NAMEDATALEN] = {0};
    const char *found = get_rel_name(index);
    if (!found)
        elog(ERROR, "cache lookup failed for index %u", index);
    strlcpy(name, found, sizeof name);
    dm_put_bytes(buffer, name, sizeof name);
}

Oid damson_get_index(DmReader *reader, Relation table)
{
    const char *name = pnstrdup(dm_get_bytes(reader, NAMEDATALEN), NAMEDATALEN - 1);
    Oid index = get_relname_relid(name, RelationGetNamespace(table));
    /* Renaming an index waits for nobody, so for a moment the nodes can disagree. */
    if (IndexGetRelation(index, true) != RelationGetRelid(table))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("index \"%s\" of table \"%s\" was renamed concurrently", name,
                       RelationGetRelationName(table)));
    return index;
}
