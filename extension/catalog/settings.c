#include "postgres.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/plancache.h"

#include "catalog/settings.h"

#define MAX_THREADS 1024
#define MEGABYTE_KB 1024
#define LEAST_WORKER_PLACES 5 /* three that stay, the logical launcher, and one that they start */
#define LEAST_MEMORY_KB 64    /* as for work_mem */

int damson_memory_limit_kb = 4096 * MEGABYTE_KB;
int damson_fallback = DAMSON_FALLBACK_ALLOW;
int damson_join_distribution = DAMSON_JOIN_AUTO;
int damson_broadcast_limit_kb = 100 * MEGABYTE_KB;
bool damson_runtime_filters = true;
bool damson_hot_keys = true;

static int threads;

static const struct config_enum_entry fallback_names[] = {{"allow", DAMSON_FALLBACK_ALLOW, false},
                                                          {"warn", DAMSON_FALLBACK_WARN, false},
                                                          {"error", DAMSON_FALLBACK_ERROR, false},
                                                          {NULL, 0, false}};

static const struct config_enum_entry join_names[] = {
    {"auto", DAMSON_JOIN_AUTO, false},
    {"broadcast", DAMSON_JOIN_BROADCAST, false},
    {"partitioned", DAMSON_JOIN_PARTITIONED, false},
    {NULL, 0, false}};

static int usable_cores(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        return CPU_COUNT(&cores);
    return (int) Max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

int damson_thread_count(void)
{
    return threads > 0 ? threads : Min(usable_cores(), MAX_THREADS);
}

static void replan_if(bool changed)
{
    if (changed)
        ResetPlanCache();
}

static void assign_fallback(int value, void *extra)
{
    replan_if(value != damson_fallback);
}

static void assign_join_distribution(int value, void *extra)
{
    replan_if(value != damson_join_distribution);
}

static void assign_broadcast_limit(int value, void *extra)
{
    replan_if(value != damson_broadcast_limit_kb);
}

static void assign_runtime_filters(bool value, void *extra)
{
    replan_if(value != damson_runtime_filters);
}

static void assign_hot_keys(bool value, void *extra)
{
    replan_if(value != damson_hot_keys);
}

/* Up to PostgreSQL 16 it prunes rows above the horizon, and trusts each reader to test its
 * snapshot's age. A segment's snapshot is new, however old the coordinator's is. */
static void refuse_early_pruning(void)
{
    const char *threshold = GetConfigOption("old_snapshot_threshold", true, false);
    if (threshold && strcmp(threshold, "-1") != 0)
        ereport(FATAL, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("damson cannot be used with \"old_snapshot_threshold\""),
                errdetail("A query with an old snapshot could miss rows, and get no error."),
                errhint("Set \"old_snapshot_threshold\" to -1."));
}

/* PostgreSQL would only log that it has no place for the worker that recovers commits. */
static void require_worker_places(void)
{
    if (max_worker_processes < LEAST_WORKER_PLACES && !IsBinaryUpgrade)
        ereport(
            FATAL, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
            errmsg("damson needs \"max_worker_processes\" to be at least %d", LEAST_WORKER_PLACES));
}

void damson_define_settings(void)
{
    require_worker_places();
    refuse_early_pruning();
    DefineCustomIntVariable("damson.threads", "Sets the worker threads of a query on each node.",
                            "0 means one for each usable core.", &threads, 0, 0, MAX_THREADS,
                            PGC_USERSET, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("damson.memory_limit", "Sets the memory of a query on each node.", NULL,
                            &damson_memory_limit_kb, damson_memory_limit_kb, LEAST_MEMORY_KB,
                            MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomEnumVariable(
        "damson.fallback",
        "Sets what happens when PostgreSQL's executor has to join, group or sort Damson rows.",
        NULL, &damson_fallback, damson_fallback, fallback_names, PGC_USERSET, 0, NULL,
        assign_fallback, NULL);
    DefineCustomEnumVariable("damson.join_distribution",
                             "Sets how a join brings together inputs that are not colocated.", NULL,
                             &damson_join_distribution, damson_join_distribution, join_names,
                             PGC_USERSET, GUC_EXPLAIN, NULL, assign_join_distribution, NULL);
    DefineCustomIntVariable(
        "damson.broadcast_limit", "Sets the largest join input that is broadcast.", NULL,
        &damson_broadcast_limit_kb, damson_broadcast_limit_kb, 0, MAX_KILOBYTES, PGC_USERSET,
        GUC_UNIT_KB | GUC_EXPLAIN, NULL, assign_broadcast_limit, NULL);
    DefineCustomBoolVariable("damson.runtime_filters",
                             "Lets a join's build side filter the scans of its other side.", NULL,
                             &damson_runtime_filters, damson_runtime_filters, PGC_USERSET,
                             GUC_EXPLAIN, NULL, assign_runtime_filters, NULL);
    DefineCustomBoolVariable("damson._hot_keys", "Lets a join leave a hot key's rows in place.",
                             NULL, &damson_hot_keys, damson_hot_keys, PGC_USERSET,
                             GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, NULL, assign_hot_keys, NULL);
    MarkGUCPrefixReserved("damson");
}
