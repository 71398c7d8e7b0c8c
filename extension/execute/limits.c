#include "postgres.h"

#include <sys/resource.h>

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "catalog/sharing.h"
#include "execute/limits.h"

/* Batches on their way cannot spill. They take a few megabytes for each thread, and a Motion's
 * credits allow a few more for each peer. */
#define THREAD_BYTES ((uint64) 16 << 20)
#define PEER_BYTES ((uint64) 4 << 20)
#define LEAST_SPARE_BYTES ((uint64) 48 << 20)
#define THREADS_ALWAYS_ALLOWED 4
/* Stripes and spill files for each thread, and sockets for each peer, of several open cursors. */
#define ENGINE_FILES 16384

/* One for the session, so that a query gives its groups in the same order when it is run again. */
static uint64 hash_seed(void)
{
    static uint64 seed;
    if (seed == 0 && !pg_strong_random(&seed, sizeof seed))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a random seed"));
    return seed;
}

static const char *spill_folder(DmArena *arena)
{
    char path[MAXPGPATH];
    PrepareTempTablespaces();
    Oid tablespace = GetNextTempTableSpace();
    TempTablespacePath(path, OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace);
    return dm_copy_text(arena, path);
}

void damson_set_memory_limits(DmQueryConfig *config)
{
    uint64 limit_bytes = damson_query_memory_bytes();
    config->memory_limit_bytes = limit_bytes;
    config->spare_bytes =
        Max(limit_bytes / 2, LEAST_SPARE_BYTES + config->plan->segment_count * PEER_BYTES);
    config->thread_count =
        Min(config->thread_count, Max(limit_bytes / THREAD_BYTES, THREADS_ALWAYS_ALLOWED));
    config->spill_folder = spill_folder(config->plan->arena);
    config->spill_limit_bytes = temp_file_limit < 0 ? UINT64_MAX : (uint64) temp_file_limit * 1024;
    config->hash_seed = hash_seed();
}

void damson_make_room_for_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    rlim_t wanted = (rlim_t) max_files_per_process + ENGINE_FILES;
    limit.rlim_cur = Max(limit.rlim_cur, Min(wanted, limit.rlim_max));
    (void) setrlimit(RLIMIT_NOFILE, &limit);
}
