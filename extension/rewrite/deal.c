#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/node.h"
#include "compat/boundary.h"
#include "rewrite/deal.h"
#include "table/route.h"
#include "vector/batch_wire.h"
#include "vector/placement.h"

#define PARCELS_BYTES ((size_t) 4 << 20)

struct DamsonDealer {
    int node;
    int from_count, to_count;
    const DamsonPlacement *before, *after; /* NULL if all rows go to the coordinator */
    bool reads_every_copy;
    bool keeps_all;
    DamsonFiller *own;

    DamsonColumns columns;
    DamsonCollector *collector;
    TupleTableSlot *slot;
    int64 origins[DM_BATCH_ROWS]; /* of the collected rows */
    uint32 origin_count;
    DmBuffer parcels[DAMSON_MAX_SEGMENTS + 1];
    size_t bytes;
};

/* Then each segment makes its own part of the shadow, and the first those of new segments. Any
 * other replicated table is read on the first segment alone. */
static bool reads_every_copy(const DamsonShadowPlan *plan, Relation table, Relation shadow)
{
    return damson_placement(table)->distribution == DAMSON_REPLICATED && plan->from_count > 0 &&
           damson_placement(shadow)->distribution != DAMSON_RANDOM && plan->to_count > 0 &&
           plan->is_deterministic;
}

static Bitmapset *nodes_of(int segment_count)
{
    return segment_count > 0 ? bms_add_range(NULL, 1, segment_count)
                             : bms_make_singleton(DAMSON_COORDINATOR);
}

Bitmapset *damson_source_nodes(const DamsonShadowPlan *plan, Relation table, Relation shadow)
{
    if (damson_placement(table)->distribution != DAMSON_REPLICATED)
        return nodes_of(plan->from_count);
    int copies = reads_every_copy(plan, table, shadow) ? plan->to_count : 1;
    return nodes_of(Min(plan->from_count, copies));
}

Bitmapset *damson_target_nodes(const DamsonShadowPlan *plan)
{
    return nodes_of(plan->to_count);
}

static bool has_same_key(const DamsonShadowPlan *plan, const DamsonPlacement *before,
                         const DamsonPlacement *after)
{
    if (before->key_count != after->key_count)
        return false;
    for (int key = 0; key < after->key_count; key++) {
        const DamsonNewColumn *column = list_nth(plan->columns, after->keys[key] - 1);
        if (before->keys[key] != after->keys[key] || column->fate != DAMSON_KEPT)
            return false;
    }
    return true;
}

static bool keeps_all(const DamsonDealer *dealer, const DamsonShadowPlan *plan)
{
    if (dealer->node == DAMSON_COORDINATOR)
        return plan->to_count == 0;
    if (plan->from_count != plan->to_count ||
        dealer->before->distribution != dealer->after->distribution)
        return false;
    return dealer->after->distribution == DAMSON_REPLICATED
               ? dealer->reads_every_copy
               : has_same_key(plan, dealer->before, dealer->after);
}

/* A row of a table that stays random moves only off a segment that goes, or to one that comes. */
static int random_segment(const DamsonDealer *dealer, int64 origin)
{
    int home = (int) (origin >> DM_ROW_PLACE_BITS);
    uint64 hash = hash_bytes_extended((const unsigned char *) &origin, sizeof origin, 0);
    int drawn = (int) dm_placement_segment(hash, dealer->to_count);
    bool stays = dealer->before->distribution == DAMSON_RANDOM && home < dealer->to_count &&
                 drawn < dealer->from_count;
    return stays ? home : drawn;
}

/* NULL if every row goes to every target. */
static int *choose_nodes(const DamsonDealer *dealer, const DmVector *vectors, uint32 count,
                         DmArena *arena)
{
    if (dealer->to_count == 0 || dealer->after->distribution == DAMSON_REPLICATED)
        return NULL;
    int *nodes = DM_ARRAY(arena, int, count);
    const uint64 *hashes =
        dealer->after->distribution == DAMSON_HASHED
            ? damson_hash_keys(dealer->after, &dealer->columns, vectors, count, arena)
            : NULL;
    for (uint32 row = 0; row < count; row++)
        nodes[row] = 1 + (hashes ? (int) dm_placement_segment(hashes[row], dealer->to_count)
                                 : random_segment(dealer, dealer->origins[row]));
    return nodes;
}

static bool serves(const DamsonDealer *dealer, int node)
{
    return !dealer->reads_every_copy || dealer->node == (node <= dealer->from_count ? node : 1);
}

static uint32 select_rows(const int *nodes, int node, uint32 count, DmRow *selection)
{
    uint32 selected = 0;
    for (uint32 row = 0; row < count; row++)
        if (nodes == NULL || nodes[row] == node)
            selection[selected++] = (DmRow) row;
    return selected;
}

static void pack(DamsonDealer *dealer, int node, const DmVector *vectors, const DmRow *selection,
                 uint32 count)
{
    DmBuffer *parcel = &dealer->parcels[node];
    size_t before = parcel->length;
    dm_batch_write(parcel, vectors, dealer->columns.count, selection, count);
    for (uint32 at = 0; at < count; at++)
        dm_put_u64(parcel, dealer->origins[selection[at]]);
    dealer->bytes += parcel->length - before;
}

static void deal_batch(void *target, DmVector *vectors, uint32 count, DmArena *arena)
{
    DamsonDealer *dealer = target;
    DmRow selection[DM_BATCH_ROWS];
    const int *nodes = choose_nodes(dealer, vectors, count, arena);
    int first = Min(dealer->to_count, 1);
    if (dealer->node >= first && dealer->node <= dealer->to_count) {
        for (uint32 at = 0, own = select_rows(nodes, dealer->node, count, selection); at < own;
             at++) {
            damson_row_to_slot(&dealer->columns, vectors, selection[at], dealer->slot);
            damson_fill(dealer->own, dealer->slot, dealer->origins[selection[at]]);
        }
    }
    damson_export_columns(&dealer->columns, vectors, count, arena);
    for (int node = first; node <= dealer->to_count; node++) {
        uint32 selected = node != dealer->node && serves(dealer, node)
                              ? select_rows(nodes, node, count, selection)
                              : 0;
        if (selected > 0)
            pack(dealer, node, vectors, selection, selected);
    }
    dealer->origin_count = 0;
}

static DamsonDealer *begin(Relation layout)
{
    DamsonDealer *dealer = palloc0(sizeof *dealer);
    DmArena *arena = damson_arena(CurrentMemoryContext);
    dealer->node = damson_node_segment_id() + 1;
    dealer->columns = damson_columns(layout);
    dealer->slot =
        MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(layout)), &TTSOpsVirtual);
    for (size_t node = 0; node < lengthof(dealer->parcels); node++)
        dealer->parcels[node].arena = arena;
    dealer->collector = damson_collector(&dealer->columns, deal_batch, dealer);
    return dealer;
}

DamsonDealer *damson_dealer_to_coordinator(Relation table)
{
    return begin(table);
}

DamsonDealer *damson_dealer(const DamsonShadowPlan *plan, Relation table, Relation shadow,
                            DamsonFiller *own)
{
    DamsonDealer *dealer = begin(shadow);
    dealer->from_count = plan->from_count;
    dealer->to_count = plan->to_count;
    dealer->before = damson_placement(table);
    dealer->after = damson_placement(shadow);
    dealer->reads_every_copy = reads_every_copy(plan, table, shadow);
    dealer->keeps_all = keeps_all(dealer, plan);
    dealer->own = own;
    return dealer;
}

bool damson_deal(DamsonDealer *dealer, TupleTableSlot *row, int64 origin)
{
    if (dealer->keeps_all) {
        damson_fill(dealer->own, row, origin);
        return true;
    }
    dealer->origins[dealer->origin_count++] = origin;
    damson_collect(dealer->collector, row);
    return dealer->bytes < PARCELS_BYTES;
}

void damson_put_parcels(DamsonDealer *dealer, DmBuffer *buffer)
{
    damson_collector_flush(dealer->collector);
    for (int node = 0; node <= dealer->to_count; node++) {
        const DmBuffer *parcel = &dealer->parcels[node];
        if (parcel->length == 0)
            continue;
        dm_put_u64(buffer, node);
        dm_put_u64(buffer, parcel->length);
        dm_put_bytes(buffer, parcel->data, parcel->length);
    }
}

void damson_unpack(DmReader parcel, Relation layout, DamsonRowVisitor visit, void *state)
{
    DamsonColumns columns = damson_columns(layout);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(layout), &TTSOpsVirtual);
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "Damson batch", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    while (parcel.left_bytes > 0) {
        CHECK_FOR_INTERRUPTS();
        DmVector *vectors = palloc(columns.count * sizeof *vectors);
        uint32 count = damson_import_batch(&columns, &parcel, vectors, damson_arena(scratch));
        for (uint32 row = 0; row < count; row++) {
            damson_row_to_slot(&columns, vectors, row, slot);
            visit(state, slot, (int64) dm_get_u64(&parcel));
        }
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    ExecDropSingleTupleTableSlot(slot);
}
