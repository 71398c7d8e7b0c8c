#include "load/bundle.h"

#include "vector/batch_wire.h"
#include "vector/placement.h"

static void add_to_part(DmPart *part, const DmPacking *packing, const DmRowBatch *batch,
                        const DmRow *selection, uint32_t count)
{
    dm_batch_encode(&part->bytes, batch->vectors, packing->column_count, selection, count);
    part->rows += count;
}

static void scatter(DmPart *parts, const DmPacking *packing, const DmRowBatch *batch,
                    DmArena *scratch)
{
    uint32_t count = batch->count;
    DmVector *keys = DM_ARRAY(scratch, DmVector, packing->key_count);
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    DmRow *selections = DM_ARRAY(scratch, DmRow, (size_t) packing->part_count * count);
    uint32_t *sizes = DM_NEW_ARRAY(scratch, uint32_t, packing->part_count);
    for (uint32_t key = 0; key < packing->key_count; key++)
        keys[key] = batch->vectors[packing->keys[key]];
    dm_placement_hash(keys, packing->key_count, count, hashes);
    for (uint32_t row = 0; row < count; row++) {
        size_t part = dm_placement_segment(hashes[row], packing->part_count);
        selections[part * count + sizes[part]++] = (DmRow) row;
    }
    for (size_t part = 0; part < packing->part_count; part++) {
        if (sizes[part] > 0)
            add_to_part(&parts[part], packing, batch, selections + part * count, sizes[part]);
    }
}

static void pack_parts(DmBundle *bundle, const DmPacking *packing, DmArena *scratch)
{
    assert(packing->part_count > 0);
    uint32_t turn = bundle->first_turn;
    bundle->parts = DM_ARRAY(&bundle->arena, DmPart, packing->part_count);
    for (uint32_t part = 0; part < packing->part_count; part++)
        bundle->parts[part] = (DmPart){.bytes.arena = &bundle->arena};
    DM_EACH (batch, bundle->batches) {
        dm_arena_reset(scratch);
        if (packing->key_count > 0)
            scatter(bundle->parts, packing, batch, scratch);
        else
            add_to_part(&bundle->parts[turn++ % packing->part_count], packing, batch, NULL,
                        batch->count);
    }
}

void dm_bundle_pack(DmBundle *bundle, const DmPacking *packing, DmArena *scratch)
{
    if (bundle->form == DM_AS_PARTS)
        pack_parts(bundle, packing, scratch);
    if (bundle->form != DM_AS_GROUPS)
        return;
    bundle->groups = dm_stripe_writer_create(0, packing->columns, packing->column_count);
    DM_EACH (batch, bundle->batches)
        dm_stripe_writer_add(bundle->groups, batch->vectors, batch->count);
    dm_stripe_writer_end_group(bundle->groups);
}

void dm_bundle_release(DmBundle *bundle)
{
    DmArena arena = bundle->arena;
    dm_stripe_writer_free(bundle->groups);
    dm_arena_release(&arena);
}
