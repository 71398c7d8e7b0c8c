#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/cluster_lock.h"
#include "catalog/format_version.h"
#include "catalog/placement.h"
#include "jobs/wait.h"
#include "rewrite/alter.h"
#include "rewrite/deal.h"
#include "rewrite/mirror.h"
#include "rewrite/rewrite.h"
#include "rewrite/round.h"
#include "rewrite/shape.h"
#include "rewrite/statement.h"
#include "table/estimate.h"
#include "table/stripe_files.h"

#define PROGRESS_VERSION 1

/* A step fills a stripe on each node. One that sorts takes more, since steps are not merged. */
#define BATCHES_PER_STEP 2
#define BATCHES_PER_SORT 16

/* A round over this many logged rows is short enough for writers to wait for. */
#define SHORT_BACKLOG 2000

/* A stored format. */
typedef enum {
    PLAN,
    CREATE,
    CAPTURE_ALL,
    REORGANIZE,
    BACKFILL,
    BUILD_INDEXES,
    CATCH_UP,
    SWAP,
    CLEAN_UP,
    START_OVER,
    PLAN_AGAIN,
    PHASE_COUNT,
    FINISHED
} Phase;

/* A stored format. Bookmarks follow, for as many nodes as have any. */
typedef struct {
    int32 version;
    int32 position; /* of the plan that the phase has come to */
    int64 next_index;
    int64 last_backlog;
    int64 short_backlog;
    DamsonBookmark bookmarks[DAMSON_MAX_NODES];
} Progress;

typedef struct {
    DamsonJob *job;
    Progress progress;
    List *tables;
    const DamsonShadowPlan *plan; /* in the phases that take the tables in turn */
    List *plans;                  /* in the others */
} Rewrite;

static List *shadows_of(const List *plans)
{
    List *shadows = NIL;
    ListCell *cell;
    foreach (cell, plans)
        if (OidIsValid(damson_shadow_of(lfirst(cell))))
            shadows = lappend_oid(shadows, damson_shadow_of(lfirst(cell)));
    return shadows;
}

static DamsonCapture capture_of(const DamsonShadowPlan *plan)
{
    Relation table = table_open(plan->table, NoLock);
    DamsonCapture level = damson_capture(table);
    table_close(table, NoLock);
    return level;
}

/* The coordinator has the level too, even where it keeps no log. */
static void set_capture(const DamsonShadowPlan *plan, uint64 level)
{
    damson_run_errand(bms_add_member(damson_logging_nodes(plan), DAMSON_COORDINATOR),
                      (DamsonErrandCall){.kind = DAMSON_SET_CAPTURE,
                                         .plan = plan,
                                         .operands = &level,
                                         .operand_bytes = sizeof level});
}

/* Invariant 8. Locks the table against whatever could change that. */
static bool is_intact(const DamsonShadowPlan *plan, DamsonCapture level)
{
    LockRelationOid(plan->table, AccessShareLock);
    return get_rel_name(plan->table) && capture_of(plan) >= level &&
           damson_table_shape(plan->table) == plan->shape_before &&
           damson_keep_segments() == plan->cluster_count;
}

static bool are_intact(const List *plans, DamsonCapture level)
{
    ListCell *cell;
    foreach (cell, plans)
        if (!is_intact(lfirst(cell), level))
            return false;
    return true;
}

static void lock_out_clients(const Rewrite *rewrite)
{
    damson_begin_catalog_change();
    damson_job_lock(list_concat(find_all_inheritors(rewrite->job->table, NoLock, NULL),
                                shadows_of(rewrite->plans)),
                    AccessExclusiveLock);
    damson_job_be_impatient();
    (void) find_all_inheritors(rewrite->job->table, AccessExclusiveLock, NULL);
}

static Phase make_plans(Rewrite *rewrite)
{
    ListCell *cell;
    lock_out_clients(rewrite);
    List *plans;
    bool is_online = damson_rehearse(rewrite->job, &plans);
    if (!is_online || plans == NIL) {
        if (is_online)
            damson_swap(rewrite->job, NIL);
        else
            damson_job_run_statement(rewrite->job, rewrite->job->statement);
        rewrite->job->schema_state = DAMSON_SCHEMA_PUBLIC;
        return FINISHED;
    }
    foreach (cell, plans)
        damson_store_plan(rewrite->job->id, lfirst(cell));
    return CREATE;
}

/* The lock waits for a mover's step, and later ones find the rows pinned. */
static Phase create_shadows(Rewrite *rewrite)
{
    ListCell *cell;
    damson_begin_catalog_change();
    damson_job_lock(rewrite->tables, ShareUpdateExclusiveLock);
    if (!are_intact(rewrite->plans, DAMSON_CAPTURE_NOTHING))
        return START_OVER;
    foreach (cell, rewrite->plans) {
        damson_run_errand(damson_all_nodes(),
                          (DamsonErrandCall){.kind = DAMSON_CREATE_SHADOW, .plan = lfirst(cell)});
        set_capture(lfirst(cell), DAMSON_CAPTURE_ENDS);
    }
    rewrite->job->schema_state = DAMSON_SCHEMA_DELETE_ONLY;
    return CAPTURE_ALL;
}

static Phase capture_all(Rewrite *rewrite)
{
    ListCell *cell;
    damson_job_wait_for_lockers(rewrite->tables, ShareLock);
    if (!are_intact(rewrite->plans, DAMSON_CAPTURE_ENDS))
        return START_OVER;
    foreach (cell, rewrite->plans)
        set_capture(lfirst(cell), DAMSON_CAPTURE_ALL);
    rewrite->job->schema_state = DAMSON_SCHEMA_WRITE_ONLY;
    return REORGANIZE;
}

static Phase reorganize(Rewrite *rewrite)
{
    DamsonJob *job = rewrite->job;
    ListCell *cell;
    damson_job_wait_for_lockers(rewrite->tables, ShareLock);
    if (!are_intact(rewrite->plans, DAMSON_CAPTURE_ALL))
        return START_OVER;
    job->rows_done = job->rows_expected = 0;
    foreach (cell, rewrite->tables) {
        Relation table = table_open(lfirst_oid(cell), NoLock);
        job->rows_expected += (int64) damson_row_estimate(table);
        table_close(table, NoLock);
    }
    job->schema_state = DAMSON_SCHEMA_REORGANIZATION;
    return BACKFILL;
}

static void reset_progress(Rewrite *rewrite, int position)
{
    rewrite->progress = (Progress){
        .version = PROGRESS_VERSION, .position = position, .short_backlog = SHORT_BACKLOG};
}

/* The present phase is done with one table. */
static Phase on_to_next_plan(Rewrite *rewrite, Phase present, Phase after)
{
    int next = rewrite->progress.position + 1;
    bool was_last = next >= list_length(rewrite->tables);
    reset_progress(rewrite, was_last ? 0 : next);
    return was_last ? after : present;
}

/* Invariant 5. Returns NULL if the job must start over, and else a registered snapshot. */
static Snapshot begin_round(const DamsonShadowPlan *plan)
{
    if (!is_intact(plan, DAMSON_CAPTURE_ALL))
        return NULL;
    damson_job_lock(list_make1_oid(damson_shadow_of(plan)), ShareRowExclusiveLock);
    return RegisterSnapshot(GetTransactionSnapshot());
}

static int64 rows_per_step(const Rewrite *rewrite)
{
    Relation shadow = damson_open_shadow(rewrite->plan, NoLock);
    bool sorts = damson_placement(shadow)->order_count > 0;
    table_close(shadow, NoLock);
    return rewrite->job->batch_rows * (sorts ? BATCHES_PER_SORT : BATCHES_PER_STEP);
}

static Phase backfill(Rewrite *rewrite)
{
    DamsonJob *job = rewrite->job;
    DamsonBookmark *bookmarks = rewrite->progress.bookmarks;
    const DamsonShadowPlan *plan = rewrite->plan;
    Snapshot snapshot = begin_round(plan);
    if (snapshot == NULL)
        return START_OVER;
    damson_job_note_snapshot(job, snapshot);
    job->rows_done += damson_backfill(plan, snapshot, bookmarks, rows_per_step(rewrite));
    job->rows_expected = Max(job->rows_expected, job->rows_done);
    UnregisterSnapshot(snapshot);

    const Bitmapset *nodes = damson_logging_nodes(plan);
    for (int node = -1; (node = bms_next_member(nodes, node)) >= 0;)
        if (!damson_is_at_end(&bookmarks[node]))
            return BACKFILL;
    Phase next = on_to_next_plan(rewrite, BACKFILL, BUILD_INDEXES);
    if (next != BACKFILL)
        job->rows_expected = job->rows_done;
    return next;
}

static Phase build_index(Rewrite *rewrite)
{
    const DamsonShadowPlan *plan = rewrite->plan;
    int64 *index = &rewrite->progress.next_index;
    if (!is_intact(plan, DAMSON_CAPTURE_ALL))
        return START_OVER;
    if (*index < list_length(plan->indexes))
        damson_run_errand(damson_all_nodes(), (DamsonErrandCall){.kind = DAMSON_BUILD_INDEX,
                                                                 .plan = plan,
                                                                 .operands = index,
                                                                 .operand_bytes = sizeof *index});
    return ++*index < list_length(plan->indexes)
               ? BUILD_INDEXES
               : on_to_next_plan(rewrite, BUILD_INDEXES, CATCH_UP);
}

/* Writers mirror their changes only while rounds are short. If they log faster than rounds can
 * follow, ever longer ones count as short, until the writers are made to do their share. */
static Phase catch_up(Rewrite *rewrite)
{
    Progress *progress = &rewrite->progress;
    const DamsonShadowPlan *plan = rewrite->plan;
    Snapshot snapshot = begin_round(plan);
    if (snapshot == NULL)
        return START_OVER;
    int64 backlog = damson_backlog(plan, snapshot);
    if (backlog > progress->short_backlog && progress->last_backlog > 0 &&
        backlog >= progress->last_backlog)
        progress->short_backlog *= 2;
    bool is_mirrored = capture_of(plan) == DAMSON_CAPTURE_MIRRORED;
    if (is_mirrored != (backlog <= progress->short_backlog)) {
        set_capture(plan, is_mirrored ? DAMSON_CAPTURE_ALL : DAMSON_CAPTURE_MIRRORED);
    } else if (backlog > 0) {
        damson_catch_up_shadow(plan, snapshot, rows_per_step(rewrite));
        progress->last_backlog = backlog;
    }
    UnregisterSnapshot(snapshot);
    return is_mirrored && backlog == 0 ? on_to_next_plan(rewrite, CATCH_UP, SWAP) : CATCH_UP;
}

static bool has_backlog(const List *plans)
{
    int64 backlog = 0;
    ListCell *cell;
    Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
    foreach (cell, plans)
        backlog += damson_backlog(lfirst(cell), snapshot);
    UnregisterSnapshot(snapshot);
    return backlog > 0;
}

/* A standby's snapshots cannot be waited for, so those that may not see `newest` are ended. */
static void outdate_standbys(const List *plans, TransactionId newest)
{
    bool has_rows_here = false;
    ListCell *cell;
    foreach (cell, plans)
        has_rows_here |= ((DamsonShadowPlan *) lfirst(cell))->to_count == 0;
    if (has_rows_here)
        damson_log_conflict(newest);
}

/* Invariant 7. */
static Phase swap(Rewrite *rewrite)
{
    DamsonJob *job = rewrite->job;
    TransactionId newest = ReadNextTransactionId();
    TransactionIdRetreat(newest);
    damson_job_wait_for_snapshots();
    lock_out_clients(rewrite);
    if (!are_intact(rewrite->plans, DAMSON_CAPTURE_MIRRORED) ||
        !equal(rewrite->tables,
               damson_tables_to_copy(castNode(AlterTableStmt, job->statement), job->table)))
        return START_OVER;
    if (has_backlog(rewrite->plans))
        return CATCH_UP;
    damson_swap(job, rewrite->plans);
    outdate_standbys(rewrite->plans, newest);
    job->schema_state = DAMSON_SCHEMA_PUBLIC;
    job->is_past_return = true;
    return CLEAN_UP;
}

static Phase clean_up(Rewrite *rewrite)
{
    ListCell *cell;
    damson_begin_catalog_change();
    damson_job_lock(rewrite->tables, ShareUpdateExclusiveLock);
    damson_job_lock(shadows_of(rewrite->plans), AccessExclusiveLock);
    foreach (cell, rewrite->plans)
        damson_run_errand(damson_all_nodes(),
                          (DamsonErrandCall){.kind = DAMSON_CLEAN_UP, .plan = lfirst(cell)});
    damson_drop_plans(rewrite->job->id);
    return FINISHED;
}

static Phase start_over(Rewrite *rewrite)
{
    clean_up(rewrite);
    reset_progress(rewrite, 0);
    rewrite->job->schema_state = DAMSON_SCHEMA_NONE;
    return PLAN_AGAIN;
}

static Phase (*const phases[PHASE_COUNT])(Rewrite *rewrite) = {
    [PLAN] = make_plans,         [CREATE] = create_shadows,
    [CAPTURE_ALL] = capture_all, [REORGANIZE] = reorganize,
    [BACKFILL] = backfill,       [BUILD_INDEXES] = build_index,
    [CATCH_UP] = catch_up,       [SWAP] = swap,
    [CLEAN_UP] = clean_up,       [START_OVER] = start_over,
    [PLAN_AGAIN] = make_plans,
};

static void read_progress(Rewrite *rewrite)
{
    const StringInfoData *stored = &rewrite->job->progress;
    reset_progress(rewrite, 0);
    if (stored->len > 0)
        memcpy(&rewrite->progress, stored->data, Min((size_t) stored->len, sizeof(Progress)));
    damson_check_format("the job", (int) rewrite->progress.version, PROGRESS_VERSION);
    if (rewrite->job->phase >= PHASE_COUNT)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the job's phase is unknown"));
}

static void write_progress(const Rewrite *rewrite)
{
    int nodes = DAMSON_MAX_NODES;
    while (nodes > 0 && rewrite->progress.bookmarks[nodes - 1].cold_end == 0)
        nodes--;
    initStringInfo(&rewrite->job->progress);
    appendBinaryStringInfo(&rewrite->job->progress, (const char *) &rewrite->progress,
                           (int) (offsetof(Progress, bookmarks) + nodes * sizeof(DamsonBookmark)));
}

static bool step(DamsonJob *job)
{
    Rewrite rewrite = {.job = job, .tables = damson_planned_tables(job->id)};
    read_progress(&rewrite);
    if (job->phase == BACKFILL || job->phase == BUILD_INDEXES || job->phase == CATCH_UP)
        rewrite.plan =
            damson_plan_of_table(list_nth_oid(rewrite.tables, rewrite.progress.position));
    else
        rewrite.plans = damson_plans_of_job(job->id);
    Phase next = phases[job->phase](&rewrite);
    if (next == FINISHED)
        return true;
    job->phase = next;
    write_progress(&rewrite);
    return false;
}

static bool undo(DamsonJob *job)
{
    clean_up(&(Rewrite){.job = job,
                        .tables = damson_planned_tables(job->id),
                        .plans = damson_plans_of_job(job->id)});
    if (!job->is_past_return)
        job->schema_state = DAMSON_SCHEMA_NONE;
    return true;
}

void damson_rewrite_init(void)
{
    static const DamsonJobKind kind = {"rewrite", damson_needs_shadow, step, undo};
    damson_register_job_kind(&kind);
    damson_serve_errands();
    damson_mirror_commits();
}
