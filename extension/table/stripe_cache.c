#include "postgres.h"

#include <unistd.h>

#include "lib/ilist.h"
#include "storage/fd.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat/boundary.h"
#include "table/columns.h"
#include "table/stripe_cache.h"
#include "table/stripe_files.h"

#define CACHE_BYTES ((size_t) 96 << 20)

typedef struct Stripe Stripe;

typedef struct {
    dlist_node link; /* in `recent`, if it has chunks */
    Stripe *stripe;
    uint32 first_row;
    DmArena arena;
    DmChunk **chunks; /* by attribute number; NULL until the wanted ones are read */
} CachedGroup;

struct Stripe {
    uint64 id;
    MemoryContext context; /* NULL until the footer is read */
    const char *path;
    const DmStripe *footer;
    CachedGroup *groups;
    uint32 cached_groups;

    MemoryContext columns_context;
    uint64 columns_epoch;
    DamsonStoredColumns stored;
    DmVector *vectors;
};

static struct {
    MemoryContext context;
    MemoryContext row_context;
    DmArena row_arena;
    HTAB *stripes;
    dlist_head recent; /* groups, the most recently used first */
    size_t held_bytes;
    uint32 loads_until_sweep;
    uint64 epoch; /* changes whenever a table's columns may have */
} cache;

static struct {
    const TupleTableSlot *slot;
    const Bitmapset *unwanted;
} narrow;

static void forget_slot(void *slot)
{
    if (narrow.slot == slot)
        narrow.slot = NULL;
}

void damson_skip_columns(TupleTableSlot *slot, const Bitmapset *unwanted)
{
    MemoryContextCallback *callback = MemoryContextAlloc(slot->tts_mcxt, sizeof *callback);
    *callback = (MemoryContextCallback){.func = forget_slot, .arg = slot};
    MemoryContextRegisterResetCallback(slot->tts_mcxt, callback);
    narrow.slot = slot;
    narrow.unwanted = unwanted;
}

static void advance_epoch(Datum unused, Oid relid)
{
    cache.epoch++;
}

static void create_cache(void)
{
    cache.context =
        AllocSetContextCreate(TopMemoryContext, "Damson stripe cache", ALLOCSET_SMALL_SIZES);
    cache.row_context = AllocSetContextCreate(cache.context, "Damson row", ALLOCSET_DEFAULT_SIZES);
    HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Stripe)};
    cache.stripes = hash_create("Damson stripes", 64, &control, HASH_ELEM | HASH_BLOBS);
    cache.epoch = 1;
    CacheRegisterRelcacheCallback(advance_epoch, (Datum) 0);
}

static void drop_if_empty(Stripe *stripe)
{
    if (stripe->cached_groups > 0)
        return;
    if (stripe->context)
        MemoryContextDelete(stripe->context);
    hash_search(cache.stripes, &stripe->id, HASH_REMOVE, NULL);
}

/* A group is charged for its stripe's footer too, so that many tiny stripes stay within bounds. */
static size_t weight_of(const CachedGroup *group)
{
    return group->arena.held_bytes + ALLOCSET_DEFAULT_INITSIZE * 4;
}

static void evict(CachedGroup *group)
{
    dlist_delete(&group->link);
    cache.held_bytes -= weight_of(group);
    dm_arena_release(&group->arena);
    group->chunks = NULL;
    group->stripe->cached_groups--;
    drop_if_empty(group->stripe);
}

/* Otherwise a long session would fill its cache with the stripes that upkeep has replaced. Sweeps
 * are so far apart that they look for about one file for each group that is loaded. */
static void sweep_if_due(void)
{
    if (cache.loads_until_sweep > 0) {
        cache.loads_until_sweep--;
        return;
    }
    dlist_mutable_iter position;
    dlist_foreach_modify (position, &cache.recent) {
        CachedGroup *group = dlist_container(CachedGroup, link, position.cur);
        if (access(group->stripe->path, F_OK) == 0)
            cache.loads_until_sweep++;
        else
            evict(group);
    }
}

static void read_footer(Stripe *stripe, const DmStripeFile *file, int descriptor)
{
    stripe->context = AllocSetContextCreate(cache.context, "Damson stripe", ALLOCSET_SMALL_SIZES);
    stripe->columns_context =
        AllocSetContextCreate(stripe->context, "Damson columns", ALLOCSET_SMALL_SIZES);
    DmStripeFile kept = *file;
    stripe->path = kept.path = MemoryContextStrdup(stripe->context, file->path);
    stripe->footer = dm_stripe_read(&kept, descriptor, damson_arena(stripe->context));

    uint32 count = dm_stripe_group_count(stripe->footer);
    stripe->groups = MemoryContextAllocZero(stripe->context, count * sizeof(CachedGroup));
    for (uint32 at = 0, first_row = 0; at < count; at++) {
        stripe->groups[at] = (CachedGroup){.stripe = stripe, .first_row = first_row};
        first_row += dm_stripe_group_rows(stripe->footer, at);
    }
}

static void match_columns(Stripe *stripe, Relation table)
{
    uint64 epoch = cache.epoch;
    if (stripe->columns_epoch == epoch)
        return;
    MemoryContextReset(stripe->columns_context);
    MemoryContext caller = MemoryContextSwitchTo(stripe->columns_context);
    stripe->stored = damson_stored_columns(RelationGetDescr(table), stripe->footer, NULL);
    stripe->vectors = palloc(stripe->stored.columns.count * sizeof(DmVector));
    MemoryContextSwitchTo(caller);
    stripe->columns_epoch = epoch;
}

static CachedGroup *group_of(const Stripe *stripe, uint32 row)
{
    CachedGroup *group = &stripe->groups[row / DM_GROUP_ROWS];
    const CachedGroup *last = &stripe->groups[dm_stripe_group_count(stripe->footer) - 1];
    while (group < last && group[1].first_row <= row)
        group++;
    return group;
}

static bool has_chunks(const CachedGroup *group, const Bitmapset *unwanted)
{
    const DamsonColumns *columns = &group->stripe->stored.columns;
    for (uint32 at = 0; group->chunks && at < columns->count; at++)
        if (group->chunks[columns->items[at].number] == NULL &&
            !bms_is_member(columns->items[at].number, unwanted))
            return false;
    return group->chunks != NULL;
}

static void read_chunks(CachedGroup *group, Relation table, const Bitmapset *unwanted,
                        int descriptor)
{
    Stripe *stripe = group->stripe;
    DmChunk **chunks =
        DM_NEW_ARRAY(&group->arena, DmChunk *, RelationGetNumberOfAttributes(table) + 1);
    for (uint32 at = 0; at < stripe->stored.columns.count; at++)
        if (!bms_is_member(stripe->stored.columns.items[at].number, unwanted))
            chunks[stripe->stored.columns.items[at].number] =
                dm_chunk_read(stripe->footer, descriptor, (uint32) (group - stripe->groups),
                              stripe->stored.positions[at], &group->arena);
    group->chunks = chunks;
    stripe->cached_groups++;
    cache.held_bytes += weight_of(group);
    dlist_push_head(&cache.recent, &group->link);
}

static CachedGroup *load_group(Relation table, const DamsonEntry *entry, uint32 row,
                               const Bitmapset *unwanted, bool may_be_gone)
{
    sweep_if_due();
    while (cache.held_bytes > CACHE_BYTES)
        evict(dlist_tail_element(CachedGroup, link, &cache.recent));
    DmStripeFile file = damson_entry_file(entry);
    int descriptor = damson_open_stripe_file(file.path, may_be_gone);
    if (descriptor < 0)
        return NULL;

    bool is_known;
    Stripe *stripe = hash_search(cache.stripes, &entry->id, HASH_ENTER, &is_known);
    CachedGroup *volatile group = NULL;
    if (!is_known)
        *stripe = (Stripe){.id = entry->id};
    PG_TRY();
    {
        if (!is_known)
            read_footer(stripe, &file, descriptor);
        match_columns(stripe, table);
        group = group_of(stripe, row);
        read_chunks(group, table, unwanted, descriptor);
    }
    PG_CATCH();
    {
        if (group)
            dm_arena_release(&group->arena);
        MemoryContextSwitchTo(cache.row_context);
        drop_if_empty(stripe);
        PG_RE_THROW();
    }
    PG_END_TRY();
    CloseTransientFile(descriptor);
    return group;
}

/* A group that lacks a column is read again with all, so that two queries do not take turns. */
static CachedGroup *cached_group(Relation table, const DamsonEntry *entry, uint32 row,
                                 const Bitmapset **unwanted)
{
    Stripe *stripe = hash_search(cache.stripes, &entry->id, HASH_FIND, NULL);
    if (stripe == NULL)
        return NULL;
    match_columns(stripe, table);
    CachedGroup *group = group_of(stripe, row);
    if (has_chunks(group, *unwanted)) {
        dlist_move_head(&cache.recent, &group->link);
        return group;
    }
    if (group->chunks) {
        evict(group);
        *unwanted = NULL;
    }
    return NULL;
}

static void decode_row(const CachedGroup *group, uint32 row, const Bitmapset *unwanted,
                       TupleTableSlot *slot)
{
    const Stripe *stripe = group->stripe;
    uint32 block = (row - group->first_row) / DM_BATCH_ROWS;
    DmRow selection[DM_BATCH_ROWS]; /* the kernels may read ahead */
    memset(selection, 0, 64 * sizeof *selection);
    selection[0] = (row - group->first_row) % DM_BATCH_ROWS;
    dm_arena_reset(&cache.row_arena);
    for (uint32 at = 0; at < stripe->stored.columns.count; at++) {
        AttrNumber number = stripe->stored.columns.items[at].number;
        stripe->vectors[at] =
            bms_is_member(number, unwanted)
                ? dm_vector_repeat(stripe->stored.columns.types[at], NULL, 1, &cache.row_arena)
                : dm_chunk_decode(group->chunks[number], block, selection, 1, &cache.row_arena);
    }
    damson_stored_row_to_slot(&stripe->stored, stripe->vectors, 0, slot);
}

bool damson_read_cached_row(Relation table, const DamsonEntry *entry, uint32 row, bool may_be_gone,
                            TupleTableSlot *slot)
{
    if (cache.stripes == NULL)
        create_cache();
    MemoryContextReset(cache.row_context);
    MemoryContext caller = MemoryContextSwitchTo(cache.row_context);
    const Bitmapset *unwanted = slot == narrow.slot ? narrow.unwanted : NULL;
    CachedGroup *group = cached_group(table, entry, row, &unwanted);
    if (group == NULL)
        group = load_group(table, entry, row, unwanted, may_be_gone);
    if (group)
        decode_row(group, row, unwanted, slot);
    MemoryContextSwitchTo(caller);
    return group != NULL;
}
