#include "postgres.h"

#include <unistd.h>

#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/tuplestore.h"

#include "catalog/node.h"
#include "catalog/settings.h"
#include "catalog/sharing.h"
#include "compat/shared_memory.h"
#include "share/commons.h"

#define USUAL_PRIORITY 100
#define GREATEST_PRIORITY 10000
#define ACCOUNTS_PER_BACKEND 4 /* cursors and nested queries have their own */
#define LEAST_NODE_MEMORY_BYTES ((uint64) 16 << 20)
#define GROUP_MEMORY_FILE "/sys/fs/cgroup/memory.max"

PG_FUNCTION_INFO_V1(damson_tenants);

static int priority = USUAL_PRIORITY;
static int node_memory_limit_kb;
static int local_segments;
static uint64 machine_memory_bytes;
static DmCommons *commons;

static uint64 find_machine_memory(void)
{
    uint64 bytes = (uint64) sysconf(_SC_PHYS_PAGES) * (uint64) sysconf(_SC_PAGESIZE);
    char line[32] = "";
    FILE *file = AllocateFile(GROUP_MEMORY_FILE, "r");
    if (file == NULL)
        return bytes;
    uint64 group_bytes = fgets(line, sizeof line, file) ? strtou64(line, NULL, 10) : 0;
    FreeFile(file);
    return group_bytes > 0 ? Min(bytes, group_bytes) : bytes;
}

static uint64 node_memory_bytes(void)
{
    uint64 bytes = node_memory_limit_kb > 0 ? (uint64) node_memory_limit_kb * 1024
                                            : machine_memory_bytes / 5 * 4 / Max(local_segments, 1);
    return Max(bytes, LEAST_NODE_MEMORY_BYTES);
}

/* What the oldest query may claim is kept free, and the rest must not be nothing. */
uint64 damson_query_memory_bytes(void)
{
    return Min((uint64) damson_memory_limit_kb * 1024, node_memory_bytes() / 4 * 3);
}

DmTenancy damson_tenancy(TimestampTz start)
{
    return (DmTenancy){.commons = commons,
                       .session = MyProcPid,
                       .priority = priority,
                       .start = start,
                       .memory_limit_bytes = node_memory_bytes()};
}

static Size commons_bytes(void)
{
    return dm_commons_bytes(MaxBackends * ACCOUNTS_PER_BACKEND);
}

/* A coordinator's workers may use the cores of the segments beside it, and so are never pinned. */
static void create_commons(void *memory)
{
    int segment = damson_node_segment_id();
    int sharers = segment < 0 ? 1 : Max(local_segments, 1);
    dm_topology_read(&dm_topology, NULL, Max(segment, 0) % sharers, sharers);
    dm_topology.is_private &= segment >= 0 || local_segments == 0;
    machine_memory_bytes = find_machine_memory();
    commons = dm_commons_create(memory, MaxBackends * ACCOUNTS_PER_BACKEND, &dm_topology);
}

void damson_sharing_init(void)
{
    DefineCustomIntVariable(
        "damson.priority", "Sets a query's share of the cores while other queries run.", NULL,
        &priority, priority, 1, GREATEST_PRIORITY, PGC_USERSET, 0, NULL, NULL, NULL);
    DefineCustomIntVariable(
        "damson.node_memory_limit", "Sets the memory of all queries on this node together.",
        "0 means the node's share of four fifths of the machine's.", &node_memory_limit_kb, 0, 0,
        MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomIntVariable("damson._local_segments", "Says how many segments share this machine.",
                            NULL, &local_segments, 0, 0, DAMSON_MAX_SEGMENTS, PGC_POSTMASTER,
                            GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
    damson_reserve_shared_memory("Damson commons", commons_bytes, create_commons);
}

Datum damson_tenants(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
    DmAccount *accounts = palloc(commons->capacity * sizeof *accounts);
    InitMaterializedSRF(fcinfo, 0);
    pthread_mutex_lock(&commons->lock);
    uint32 count = commons->end;
    memcpy(accounts, commons->accounts, count * sizeof *accounts);
    pthread_mutex_unlock(&commons->lock);
    for (const DmAccount *account = accounts; account < accounts + count; account++) {
        Datum values[] = {
            Int32GetDatum(account->session),       UInt32GetDatum(account->priority),
            UInt32GetDatum(account->running),      UInt32GetDatum(account->waiting),
            UInt64GetDatum(account->leased_bytes), BoolGetDatum(account->waiting_for_memory > 0)};
        bool nulls[lengthof(values)] = {0};
        if (account->is_used)
            tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    return (Datum) 0;
}
