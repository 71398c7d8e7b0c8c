#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/placement.h"
#include "compat/boundary.h"
#include "rewrite/copier.h"
#include "rewrite/deal.h"
#include "rewrite/round.h"

#define EACH_NODE(node, nodes) for (int node = -1; (node = bms_next_member(nodes, node)) >= 0;)

typedef struct {
    const DamsonShadowPlan *plan;
    Snapshot snapshot;
    DamsonBookmark *bookmarks; /* NULL unless it is a backfill */
    int64 rows;

    bool is_copying[DAMSON_MAX_NODES];
    bool must_finish[DAMSON_MAX_NODES];
    int64 copied_rows[DAMSON_MAX_NODES];
} Round;

/* The rows on their way to each node. */
typedef struct {
    DmBuffer parcels[DAMSON_MAX_NODES];
    Bitmapset *nodes;
} Post;

Bitmapset *damson_logging_nodes(const DamsonShadowPlan *plan)
{
    Relation table = table_open(plan->table, NoLock);
    Relation shadow = damson_open_shadow(plan, AccessShareLock);
    Bitmapset *nodes = damson_source_nodes(plan, table, shadow);
    table_close(shadow, NoLock);
    table_close(table, NoLock);
    return nodes;
}

int64 damson_backlog(const DamsonShadowPlan *plan, Snapshot snapshot)
{
    int64 rows = 0;
    const Bitmapset *nodes = damson_logging_nodes(plan);
    DmReader *results = damson_run_errand(
        nodes,
        (DamsonErrandCall){.kind = DAMSON_COUNT_CHANGES, .plan = plan, .snapshot = snapshot});
    EACH_NODE(node, nodes)
    rows += (int64) dm_get_u64(&results[node]);
    return rows;
}

static Post *new_post(void)
{
    Post *post = palloc0(sizeof *post);
    DmArena *arena = damson_arena(CurrentMemoryContext);
    for (int node = 0; node < DAMSON_MAX_NODES; node++)
        post->parcels[node].arena = arena;
    return post;
}

static void post_to(Post *post, uint64 node, const void *data, size_t bytes)
{
    if (node >= DAMSON_MAX_NODES)
        elog(ERROR, "rows were dealt to unknown node " UINT64_FORMAT, node);
    dm_put_bytes(&post->parcels[node], data, bytes);
    post->nodes = bms_add_member(post->nodes, (int) node);
}

static DmReader *deliver(const Round *round, DamsonErrandKind kind, const Post *post)
{
    return damson_run_errand(post->nodes, (DamsonErrandCall){.kind = kind,
                                                             .plan = round->plan,
                                                             .snapshot = round->snapshot,
                                                             .own_operands = post->parcels});
}

static Bitmapset *nodes_where(const bool *flags)
{
    Bitmapset *nodes = NULL;
    for (int node = 0; node < DAMSON_MAX_NODES; node++)
        if (flags[node])
            nodes = bms_add_member(nodes, node);
    return nodes;
}

/* Only its target knows where a row's copy is, so all of them are told. */
static void take_changes(Round *round)
{
    Post *post = new_post();
    const Bitmapset *nodes = damson_logging_nodes(round->plan);
    EACH_NODE(node, nodes)
    {
        DamsonTaking taking = {.added_rows = round->rows};
        if (round->bookmarks)
            taking =
                (DamsonTaking){.backfill_rows = round->rows, .bookmark = round->bookmarks[node]};
        post_to(post, node, &taking, sizeof taking);
    }
    DmReader *results = deliver(round, DAMSON_TAKE_CHANGES, post);

    DmBuffer stale = {.arena = damson_arena(CurrentMemoryContext)};
    EACH_NODE(node, nodes)
    {
        const DamsonTaken *taken = dm_get_bytes(&results[node], sizeof *taken);
        if (round->bookmarks)
            round->bookmarks[node] = taken->bookmark;
        round->must_finish[node] = round->is_copying[node] = taken->has_rows_to_copy;
        dm_put_bytes(&stale, results[node].next, results[node].left_bytes);
    }
    if (stale.length > 0)
        damson_run_errand(damson_target_nodes(round->plan),
                          (DamsonErrandCall){.kind = DAMSON_DELETE_COPIES,
                                             .plan = round->plan,
                                             .snapshot = round->snapshot,
                                             .operands = stale.data,
                                             .operand_bytes = stale.length});
}

static DamsonCopied sort_parcels(DmReader *results, Post *post)
{
    const DamsonCopied *copied = dm_get_bytes(results, sizeof *copied);
    while (results->left_bytes > 0) {
        uint64 node = dm_get_u64(results);
        size_t bytes = dm_get_u64(results);
        post_to(post, node, dm_get_bytes(results, bytes), bytes);
    }
    return *copied;
}

static void note_receivers(Round *round, const Post *post)
{
    EACH_NODE(node, post->nodes)
    round->must_finish[node] = true;
}

/* Returns false if no node had any left. */
static bool copy_some_rows(Round *round)
{
    const Bitmapset *nodes = nodes_where(round->is_copying);
    Post *post = new_post();
    DmReader *results = damson_run_errand(nodes, (DamsonErrandCall){.kind = DAMSON_COPY_ROWS,
                                                                    .plan = round->plan,
                                                                    .snapshot = round->snapshot});
    EACH_NODE(node, nodes)
    {
        DamsonCopied copied = sort_parcels(&results[node], post);
        round->is_copying[node] = copied.has_more;
        round->copied_rows[node] += (int64) copied.rows;
    }
    note_receivers(round, post);
    if (round->plan->converts_on_coordinator && bms_is_member(DAMSON_COORDINATOR, post->nodes)) {
        results = deliver(round, DAMSON_CONVERT_ROWS, post);
        post = new_post();
        sort_parcels(&results[DAMSON_COORDINATOR], post);
        note_receivers(round, post);
    }
    deliver(round, DAMSON_STORE_COPIES, post);
    return nodes != NULL;
}

static void run(Round *round)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "Damson parcels", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    take_changes(round);
    do {
        CHECK_FOR_INTERRUPTS();
        MemoryContextReset(scratch);
    } while (copy_some_rows(round));
    damson_run_errand(nodes_where(round->must_finish),
                      (DamsonErrandCall){.kind = DAMSON_FINISH_ROUND,
                                         .plan = round->plan,
                                         .snapshot = round->snapshot});
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

int64 damson_backfill(const DamsonShadowPlan *plan, Snapshot snapshot, DamsonBookmark *bookmarks,
                      int64 rows)
{
    Round round = {.plan = plan, .snapshot = snapshot, .bookmarks = bookmarks, .rows = rows};
    run(&round);
    Relation table = table_open(plan->table, NoLock);
    int counted_nodes =
        damson_placement(table)->distribution == DAMSON_REPLICATED ? 2 : DAMSON_MAX_NODES;
    table_close(table, NoLock);
    int64 copied_rows = 0;
    for (int node = 0; node < counted_nodes; node++)
        copied_rows += round.copied_rows[node];
    return copied_rows;
}

void damson_catch_up_shadow(const DamsonShadowPlan *plan, Snapshot snapshot, int64 rows)
{
    run(&(Round){.plan = plan, .snapshot = snapshot, .rows = rows});
}

void damson_apply_own_changes(const DamsonShadowPlan *plan)
{
    run(&(Round){.plan = plan, .rows = PG_INT64_MAX});
}
