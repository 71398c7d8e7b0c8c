#include "shortage.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "check.h"

enum { SLOT_COUNT = 1 << 16 };

typedef struct {
    uint64_t key;
    uint64_t run;
    uint64_t visits; /* in that run */
    uint64_t failed_visits;
} Slot;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Slot slots[SLOT_COUNT];
static uint64_t run;
static Grain grain;
static atomic_bool is_armed;
static _Atomic int64_t held_count; /* blocks and threads */
static int64_t held_before;
static int descriptors_before;

void shortage_begin(Grain wanted)
{
    run++;
    grain = wanted;
    held_before = held_count;
    descriptors_before = count_descriptors();
    is_armed = true;
}

bool shortage_end(void)
{
    bool has_failed = !atomic_exchange(&is_armed, false);
    CHECK(held_count == held_before && count_descriptors() == descriptors_before);
    return has_failed;
}

/* A thread's id lies at a fixed distance from its stack. */
static bool is_due(const void *place, const void *frame)
{
    if (!is_armed)
        return false;
    uint64_t key = (uintptr_t) place;
    if (grain == BY_PATH)
        key ^= ((uintptr_t) pthread_self() - (uintptr_t) frame) << 40;
    pthread_mutex_lock(&lock);
    uint64_t at = next_random(&(uint64_t){key});
    while (slots[at % SLOT_COUNT].key != 0 && slots[at % SLOT_COUNT].key != key)
        at++;
    Slot *slot = &slots[at % SLOT_COUNT];
    *slot = (Slot){key, run, slot->run == run ? slot->visits + 1 : 1, slot->failed_visits};
    bool fails = (slot->failed_visits == 0 ||
                  (grain == BY_PATH && slot->visits == 2 * slot->failed_visits)) &&
                 atomic_exchange(&is_armed, false);
    if (fails)
        slot->failed_visits = slot->visits;
    pthread_mutex_unlock(&lock);
    return fails;
}

#define IS_DUE() is_due(__builtin_return_address(0), __builtin_frame_address(0))
#define WRAP(Result, name, ...)                                                                    \
    Result __real_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__)

static void raise_if(bool is_short)
{
    if (is_short)
        dm_raise(DM_OUT_OF_MEMORY, "out of memory");
}

WRAP(void *, dm_alloc, DmArena *arena, size_t bytes)
{
    raise_if(IS_DUE());
    return __real_dm_alloc(arena, bytes);
}

WRAP(void *, dm_alloc_zero, DmArena *arena, size_t bytes)
{
    raise_if(IS_DUE());
    return __real_dm_alloc_zero(arena, bytes);
}

WRAP(void *, dm_copy, DmArena *arena, const void *source, size_t bytes)
{
    raise_if(IS_DUE());
    return __real_dm_copy(arena, source, bytes);
}

WRAP(char *, dm_copy_text, DmArena *arena, const char *text)
{
    raise_if(IS_DUE());
    return __real_dm_copy_text(arena, text);
}

WRAP(char *, dm_format, DmArena *arena, const char *format, ...)
{
    char text[4096];
    va_list values;
    raise_if(IS_DUE());
    va_start(values, format);
    CHECK(vsnprintf(text, sizeof text, format, values) < (int) sizeof text);
    va_end(values);
    return __real_dm_copy_text(arena, text);
}

WRAP(void *, dm_block_acquire, DmBudget *budget, size_t bytes)
{
    raise_if(IS_DUE());
    void *block = __real_dm_block_acquire(budget, bytes);
    held_count++;
    return block;
}

WRAP(void, dm_block_release, DmBudget *budget, void *block, size_t bytes)
{
    held_count--;
    __real_dm_block_release(budget, block, bytes);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return IS_DUE() ? NULL : __real_aligned_alloc(alignment, bytes);
}

WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    return IS_DUE() ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, file, offset);
}

WRAP(void *, realloc, void *memory, size_t bytes)
{
    return IS_DUE() ? NULL : __real_realloc(memory, bytes);
}

WRAP(int, eventfd, unsigned count, int flags)
{
    if (!IS_DUE())
        return __real_eventfd(count, flags);
    errno = EMFILE;
    return -1;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*main)(void *), void *argument)
{
    int problem = IS_DUE() ? EAGAIN : __real_pthread_create(thread, attributes, main, argument);
    held_count += problem == 0;
    return problem;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    held_count--;
    return __real_pthread_join(thread, result);
}
