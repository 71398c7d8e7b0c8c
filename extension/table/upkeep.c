#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/acting.h"
#include "catalog/placement.h"
#include "compat/calls.h"
#include "compat/maintenance.h"
#include "table/capture.h"
#include "table/fold.h"
#include "table/move.h"
#include "table/upkeep.h"

typedef struct {
    Oid relid;
    bits32 options;
    const char *search_path;
    DamsonMoves moves;
    uint32 steps;
    uint64 moved_rows;
    long pause_ms; /* owed to the writers that the last step kept waiting */
} Job;

/* The statistics are flushed because a lazy VACUUM sets them, and counts that came after it would
 * bring back the dead rows. */
void damson_next_transaction(void)
{
    if (ActiveSnapshotSet())
        PopActiveSnapshot();
    CommitTransactionCommand();
    pgstat_report_stat(true);
    StartTransactionCommand();
    XactIsoLevel = XACT_READ_COMMITTED;
}

static Relation open_table(const Job *job, LOCKMODE lock)
{
    Relation table = vacuum_open_relation(job->relid, NULL, job->options, false, lock);
    if (table && !damson_is_table(job->relid)) {
        table_close(table, lock);
        return NULL;
    }
    return table;
}

/* Index expressions and comparisons are the owner's code, which must not run as anybody else. */
static void step_as_owner(Job *job, Relation table)
{
    DamsonActing acting = damson_act_as(table->rd_rel->relowner);
    if (job->search_path)
        set_config_option("search_path", job->search_path, PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, ERROR, false);
    RestrictSearchPath();
    PushActiveSnapshot(GetTransactionSnapshot());

    TimestampTz start = GetCurrentTimestamp();
    job->moved_rows += damson_move_step(table, &job->moves);
    job->steps++;
    if (LockHasWaitersRelation(table, ExclusiveLock))
        job->pause_ms = TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());

    PopActiveSnapshot();
    damson_stop_acting(acting);
}

/* Waiting for the weaker lock first holds up no writer, and makes autovacuum give way. */
static bool try_step(Job *job)
{
    Relation table = open_table(job, ShareUpdateExclusiveLock);
    if (table == NULL)
        return false;
    DamsonStorage storage = damson_storage(table);
    bool can_move = memcmp(&storage, &job->moves.storage, sizeof storage) == 0 &&
                    !damson_rows_are_pinned(table) && damson_lock_for_move(table);
    if (can_move)
        step_as_owner(job, table);
    table_close(table, NoLock);
    return can_move;
}

static void let_writers_run(Job *job)
{
    TimestampTz end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), job->pause_ms);
    while ((job->pause_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end)) > 0) {
        (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, job->pause_ms,
                         PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
}

static void fold(const Job *job, const DamsonEntry *stripes, uint32 count)
{
    for (uint32 at = 0; at < count; at++) {
        Relation table = open_table(job, ShareUpdateExclusiveLock);
        if (table == NULL)
            return;
        if (damson_stripe_remains(table, &stripes[at]))
            damson_fold_marks(table, &stripes[at]);
        table_close(table, NoLock);
        damson_next_transaction();
    }
}

/* Writers that had not seen the end of a capture yet have logged their changes in vain. */
static void drop_stale_changes(Job job)
{
    job.options |= VACOPT_SKIP_LOCKED;
    Relation table = open_table(&job, ShareUpdateExclusiveLock);
    if (table == NULL)
        return;
    damson_drop_stale_changes(table);
    table_close(table, NoLock);
    damson_next_transaction();
}

static void report(const Job *job)
{
    const char *name = get_rel_name(job->relid);
    if (name == NULL || !(job->options & VACOPT_VERBOSE))
        return;
    ereport(INFO,
            errmsg("table \"%s\": moved %llu rows into new stripes", name,
                   (unsigned long long) job->moved_rows),
            damson_has_moves(&job->moves)
                ? errdetail("More were left in place because the table is in use.")
                : 0);
}

bool damson_move_rows(Oid relid, DamsonEffort effort, bits32 options, const char *search_path)
{
    Job job = {.relid = relid, .options = options | VACOPT_VACUUM, .search_path = search_path};
    damson_next_transaction();
    Relation table = open_table(&job, AccessShareLock);
    if (table == NULL)
        return false;
    DamsonSurvey survey = damson_survey(table, effort, PortalContext);
    job.moves = survey.moves;
    table_close(table, NoLock);

    for (bool goes_on = true; goes_on && damson_has_moves(&job.moves);) {
        let_writers_run(&job);
        goes_on = try_step(&job);
        damson_next_transaction();
    }
    report(&job);

    /* What could not move can still be folded. */
    fold(&job, job.moves.stripes, job.moves.stripe_count);
    fold(&job, survey.cluttered, survey.cluttered_count);
    drop_stale_changes(job);
    return job.steps > 0;
}

void damson_vacuum_lazily(Oid relid, VacuumParams parameters)
{
    parameters.options &= ~VACOPT_ANALYZE;
    damson_run_lazy_vacuum(relid, &parameters);
}
