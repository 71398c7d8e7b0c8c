#include "base/memory.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/homes.h"

#define SMALLEST_BLOCK_BYTES ((size_t) 4096)
#define HUGE_PAGE_BYTES ((size_t) 2 << 20)
#define LARGEST_CACHED_BYTES ((size_t) 64 << 20)
#define CACHE_CAPACITY_BYTES ((size_t) 512 << 20)
#define LEAST_CACHE_BYTES ((size_t) 4 << 20)
#define CLASS_COUNT 64

typedef struct CachedBlock {
    struct CachedBlock *next;
} CachedBlock;

/* Cached blocks are powers of two; a class is the exponent. */
static struct {
    pthread_mutex_t lock;
    CachedBlock *classes[DM_MAX_HOMES][CLASS_COUNT];
    size_t bytes;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void refund(DmBudget *budget, uint64_t bytes)
{
    if (budget)
        atomic_fetch_sub(&budget->used_bytes, bytes);
}

void dm_budget_charge(DmBudget *budget, uint64_t bytes)
{
    if (!budget)
        return;
    uint64_t used_bytes = atomic_fetch_add(&budget->used_bytes, bytes) + bytes;
    if (used_bytes > budget->limit_bytes &&
        used_bytes - budget->limit_bytes > budget->spare_bytes) {
        DmError error;
        refund(budget, bytes);
        dm_error_set(&error, DM_OUT_OF_MEMORY, "query needs more memory than allowed");
        (void) snprintf(error.detail, sizeof error.detail,
                        "It reached the limit of %llu kB on one node.",
                        (unsigned long long) (budget->limit_bytes / 1024));
        (void) snprintf(error.hint, sizeof error.hint,
                        "Raise \"damson.memory_limit\", or select fewer rows or columns.");
        dm_throw(&error);
    }
    if (budget->extend_lease && used_bytes > budget->leased_bytes)
        budget->extend_lease(budget->lessee);
    uint64_t peak_bytes = atomic_load(&budget->peak_bytes);
    while (used_bytes > peak_bytes &&
           !atomic_compare_exchange_weak(&budget->peak_bytes, &peak_bytes, used_bytes)) {
    }
}

size_t dm_block_size(size_t bytes)
{
    if (bytes > LARGEST_CACHED_BYTES)
        return dm_align(bytes, HUGE_PAGE_BYTES);
    return dm_power_of_two(DM_MAX(bytes, SMALLEST_BLOCK_BYTES));
}

/* Huge pages need an aligned mapping, so map too much and cut off both ends. */
static void *map_huge(size_t bytes)
{
    char *mapped = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead_bytes = dm_align((uintptr_t) mapped, HUGE_PAGE_BYTES) - (uintptr_t) mapped;
    if (lead_bytes > 0)
        munmap(mapped, lead_bytes);
    munmap(mapped + lead_bytes + bytes, HUGE_PAGE_BYTES - lead_bytes);
    madvise(mapped + lead_bytes, bytes, MADV_HUGEPAGE);
    return mapped + lead_bytes;
}

static void return_to_system(void *block, size_t bytes)
{
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    if (bytes >= HUGE_PAGE_BYTES)
        munmap(block, bytes);
    else
        free(block);
}

static void *take_cached(size_t bytes)
{
    if (bytes > LARGEST_CACHED_BYTES)
        return NULL;
    CachedBlock **list = &cache.classes[dm_current_home()][__builtin_ctzll(bytes)];
    pthread_mutex_lock(&cache.lock);
    CachedBlock *block = *list;
    if (block) {
        *list = block->next;
        cache.bytes -= bytes;
    }
    pthread_mutex_unlock(&cache.lock);
    return block;
}

/* Blocks of other sizes would otherwise stay on top of all that the budget allows. */
static void make_way_in_cache(const DmBudget *budget)
{
    uint64_t used_bytes = budget->used_bytes;
    uint64_t left_bytes = budget->limit_bytes - DM_MIN(used_bytes, budget->limit_bytes);
    if (left_bytes < CACHE_CAPACITY_BYTES)
        dm_block_cache_trim(DM_MAX(left_bytes, LEAST_CACHE_BYTES));
}

void *dm_block_acquire(DmBudget *budget, size_t bytes)
{
    dm_budget_charge(budget, bytes);
    void *block = take_cached(bytes);
    if (!block && budget)
        make_way_in_cache(budget);
    if (!block)
        block = bytes >= HUGE_PAGE_BYTES ? map_huge(bytes) : aligned_alloc(64, bytes);
    if (!block) {
        refund(budget, bytes);
        dm_raise(DM_OUT_OF_MEMORY, "out of memory");
    }
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
}

void dm_block_release(DmBudget *budget, void *block, size_t bytes)
{
    refund(budget, bytes);
    /* Asking costs more than a small block's place matters. */
    uint32_t home = bytes >= HUGE_PAGE_BYTES ? dm_home_of_memory(block) : dm_current_home();
    pthread_mutex_lock(&cache.lock);
    bool keep = bytes <= LARGEST_CACHED_BYTES && cache.bytes + bytes <= CACHE_CAPACITY_BYTES &&
                home < DM_MAX_HOMES;
    if (keep) {
        CachedBlock **list = &cache.classes[home][__builtin_ctzll(bytes)];
        CachedBlock *cached = block;
        ASAN_POISON_MEMORY_REGION(block, bytes);
        ASAN_UNPOISON_MEMORY_REGION(cached, sizeof *cached);
        cached->next = *list;
        *list = cached;
        cache.bytes += bytes;
    }
    pthread_mutex_unlock(&cache.lock);
    if (!keep)
        return_to_system(block, bytes);
}

void dm_block_cache_trim(size_t keep_bytes)
{
    pthread_mutex_lock(&cache.lock);
    for (int exponent = CLASS_COUNT - 1; exponent >= 0; exponent--) {
        for (uint32_t home = 0; home < dm_topology.home_count; home++) {
            CachedBlock **list = &cache.classes[home][exponent];
            while (cache.bytes > keep_bytes && *list) {
                CachedBlock *block = *list;
                *list = block->next;
                cache.bytes -= (size_t) 1 << exponent;
                return_to_system(block, (size_t) 1 << exponent);
            }
        }
    }
    pthread_mutex_unlock(&cache.lock);
}
