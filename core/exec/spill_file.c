#include "exec/spill_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lz4.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Extents come in four sizes to each doubling, so that a freed one soon finds a taker. */
#define SMALLEST_EXTENT_BYTES 512
#define CLASSES_PER_DOUBLING 4
#define CLASS_COUNT (40 * CLASSES_PER_DOUBLING)

/* LZ4 then skips ahead sooner where it finds no matches, as in hashes and random numbers. */
#define ACCELERATION 8

typedef struct {
    int descriptor; /* -1 until it is needed */
    uint64_t bytes;
    DmArena extents;
    DmArena scratch;
} File;

struct DmSpill {
    const DmQueryConfig *config;
    File *files;
    _Atomic uint64_t total_bytes;
    pthread_mutex_t lock; /* guards the rest */
    DmSpillExtent *free_extents[CLASS_COUNT];
};

DmSpill *dm_spill_create(const DmQueryConfig *config, DmBudget *budget)
{
    DmSpill *spill = DM_NEW(config->plan->arena, DmSpill);
    spill->config = config;
    spill->lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
    spill->files = DM_ARRAY(config->plan->arena, File, config->thread_count);
    for (uint32_t worker = 0; worker < config->thread_count; worker++)
        spill->files[worker] =
            (File){.descriptor = -1, .extents.budget = budget, .scratch.budget = budget};
    return spill;
}

void dm_spill_close(DmSpill *spill)
{
    for (File *file = spill->files; file < spill->files + spill->config->thread_count; file++) {
        if (file->descriptor >= 0)
            close(file->descriptor);
        file->descriptor = -1;
        dm_arena_release(&file->extents);
        dm_arena_release(&file->scratch);
    }
}

uint64_t dm_spill_file_bytes(const DmSpill *spill)
{
    return spill->total_bytes;
}

static _Noreturn void fail(const DmSpill *spill, const char *action, int problem)
{
    char words[100];
    DmError error;
    bool is_full = problem == ENOSPC || problem == EDQUOT;
    const char *sqlstate = is_full                                  ? DM_DISK_FULL
                           : problem == EMFILE || problem == ENFILE ? DM_INSUFFICIENT_RESOURCES
                                                                    : DM_IO_ERROR;
    dm_error_set(&error, sqlstate, "could not %s a temporary file in \"%s\": %s", action,
                 spill->config->spill_folder, strerror_r(problem, words, sizeof words));
    if (is_full)
        (void) snprintf(error.hint, sizeof error.hint,
                        "Free some disk space, or raise \"damson.memory_limit\".");
    dm_throw(&error);
}

/* Where the file system has no unnamed files, the name lasts for an instant. It is one that
 * PostgreSQL removes when it starts. */
static int open_unnamed(const char *folder)
{
    char path[PATH_MAX];
    int descriptor = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return descriptor;
    (void) snprintf(path, sizeof path, "%s/pgsql_tmp.damson.XXXXXX", folder);
    descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

static void open_file(const DmSpill *spill, File *file)
{
    const char *folder = spill->config->spill_folder;
    file->descriptor = open_unnamed(folder);
    if (file->descriptor < 0 && errno == ENOENT &&
        (mkdir(folder, S_IRWXU | S_IRGRP | S_IXGRP) == 0 || errno == EEXIST))
        file->descriptor = open_unnamed(folder);
    if (file->descriptor < 0)
        fail(spill, "create", errno);
}

static uint64_t class_bytes(uint32_t size_class)
{
    uint64_t step_bytes = (uint64_t) SMALLEST_EXTENT_BYTES / CLASSES_PER_DOUBLING
                          << size_class / CLASSES_PER_DOUBLING;
    return step_bytes * (CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING);
}

static DmSpillExtent *take_free_extent(DmSpill *spill, uint32_t least_class)
{
    uint32_t end = DM_MIN(least_class + CLASSES_PER_DOUBLING, CLASS_COUNT);
    DmSpillExtent *extent = NULL;
    pthread_mutex_lock(&spill->lock);
    for (uint32_t size_class = least_class; !extent && size_class < end; size_class++) {
        extent = spill->free_extents[size_class];
        if (extent)
            spill->free_extents[size_class] = extent->next;
    }
    pthread_mutex_unlock(&spill->lock);
    return extent;
}

static void count_against_limit(DmSpill *spill, uint64_t bytes)
{
    uint64_t limit_bytes = spill->config->spill_limit_bytes;
    DmError error;
    if (atomic_fetch_add(&spill->total_bytes, bytes) + bytes <= limit_bytes)
        return;
    dm_error_set(&error, DM_TEMP_FILE_LIMIT, "temporary file size exceeds temp_file_limit (%llukB)",
                 (unsigned long long) (limit_bytes / 1024));
    (void) snprintf(error.hint, sizeof error.hint,
                    "Raise \"temp_file_limit\" or \"damson.memory_limit\".");
    dm_throw(&error);
}

static DmSpillExtent *find_room(DmSpill *spill, uint32_t worker, uint64_t bytes)
{
    File *file = &spill->files[worker];
    uint32_t size_class = 0;
    while (class_bytes(size_class) < bytes)
        size_class++;
    DmSpillExtent *extent = take_free_extent(spill, size_class);
    if (extent)
        return extent;
    count_against_limit(spill, class_bytes(size_class));
    if (file->descriptor < 0)
        open_file(spill, file);
    extent = DM_NEW(&file->extents, DmSpillExtent);
    *extent = (DmSpillExtent){.offset = file->bytes, .file = worker, .size_class = size_class};
    file->bytes += class_bytes(size_class);
    return extent;
}

static char *fresh_scratch(DmSpill *spill, uint32_t worker, size_t bytes)
{
    dm_arena_reset(&spill->files[worker].scratch);
    return dm_alloc(&spill->files[worker].scratch, bytes);
}

DmSpillExtent *dm_spill_write(DmSpill *spill, uint32_t worker, const char *data, size_t bytes)
{
    size_t stored_bytes = bytes;
    if (bytes > 1 && bytes <= LZ4_MAX_INPUT_SIZE) {
        char *packed = fresh_scratch(spill, worker, bytes);
        int packed_bytes =
            LZ4_compress_fast(data, packed, (int) bytes, (int) bytes - 1, ACCELERATION);
        data = packed_bytes > 0 ? packed : data;
        stored_bytes = packed_bytes > 0 ? (size_t) packed_bytes : bytes;
    }
    DmSpillExtent *extent = find_room(spill, worker, stored_bytes);
    extent->next = NULL;
    extent->bytes = bytes;
    extent->stored_bytes = stored_bytes;
    for (size_t done = 0; done < stored_bytes;) {
        ssize_t written = pwrite(spill->files[extent->file].descriptor, data + done,
                                 stored_bytes - done, (off_t) (extent->offset + done));
        if (written > 0)
            done += (size_t) written;
        else if (written == 0 || errno != EINTR)
            fail(spill, "write to", written == 0 ? ENOSPC : errno);
    }
    return extent;
}

void dm_spill_read(DmSpill *spill, uint32_t worker, const DmSpillExtent *extent, char *data)
{
    bool is_packed = extent->stored_bytes < extent->bytes;
    char *stored = is_packed ? fresh_scratch(spill, worker, extent->stored_bytes) : data;
    for (size_t done = 0; done < extent->stored_bytes;) {
        ssize_t got = pread(spill->files[extent->file].descriptor, stored + done,
                            extent->stored_bytes - done, (off_t) (extent->offset + done));
        if (got > 0)
            done += (size_t) got;
        else if (got == 0 || errno != EINTR)
            fail(spill, "read from", got == 0 ? ENODATA : errno);
    }
    if (is_packed && LZ4_decompress_safe(stored, data, (int) extent->stored_bytes,
                                         (int) extent->bytes) != (int) extent->bytes)
        dm_raise(DM_DATA_CORRUPTED, "a temporary file is damaged: a chunk does not decompress");
}

void dm_spill_free(DmSpill *spill, DmSpillExtent *first, const DmSpillExtent *last)
{
    pthread_mutex_lock(&spill->lock);
    for (DmSpillExtent *extent = first, *next; extent; extent = next) {
        next = extent == last ? NULL : extent->next;
        extent->next = spill->free_extents[extent->size_class];
        spill->free_extents[extent->size_class] = extent;
    }
    pthread_mutex_unlock(&spill->lock);
}
