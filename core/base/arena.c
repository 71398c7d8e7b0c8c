#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

#define HEADER_BYTES ((size_t) 64)
#define FIRST_BLOCK_BYTES ((size_t) 16 << 10)
#define USUAL_BLOCK_BYTES ((size_t) 2 << 20)
#define LARGEST_REQUEST_BYTES ((size_t) 1 << 46)

/* Lets ASan see an overrun that would otherwise land in the next allocation. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define GAP_BYTES ((size_t) 16)
#else
#define GAP_BYTES ((size_t) 0)
#endif

struct DmArenaBlock {
    DmArenaBlock *older;
    size_t bytes;
};

static void start_on(DmArena *arena, DmArenaBlock *block)
{
    arena->next = (char *) block + HEADER_BYTES;
    arena->end = (char *) block + block->bytes;
    ASAN_POISON_MEMORY_REGION(arena->next, block->bytes - HEADER_BYTES);
}

/* Blocks double, so that a small arena stays small and a large one lives on huge pages. */
static void grow(DmArena *arena, size_t wanted_bytes)
{
    if (wanted_bytes > LARGEST_REQUEST_BYTES)
        dm_raise(DM_OUT_OF_MEMORY, "out of memory");
    size_t step_bytes = DM_MIN(DM_MAX(arena->held_bytes + 1, FIRST_BLOCK_BYTES), USUAL_BLOCK_BYTES);
    size_t bytes = dm_block_size(DM_MAX(wanted_bytes + HEADER_BYTES, step_bytes));
    DmArenaBlock *block = dm_block_acquire(arena->budget, bytes);
    *block = (DmArenaBlock){.older = arena->blocks, .bytes = bytes};
    arena->blocks = block;
    arena->held_bytes += bytes;
    start_on(arena, block);
}

void *dm_alloc(DmArena *arena, size_t bytes)
{
    if (DM_UNLIKELY(bytes >= (uintptr_t) arena->end - (uintptr_t) arena->next))
        grow(arena, bytes);
    char *memory = arena->next;
    arena->next += dm_align(bytes, 16);
    arena->next += DM_MIN(GAP_BYTES, (size_t) (arena->end - arena->next));
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *dm_alloc_zero(DmArena *arena, size_t bytes)
{
    return memset(dm_alloc(arena, bytes), 0, bytes);
}

void *dm_copy(DmArena *arena, const void *source, size_t bytes)
{
    void *copy = dm_alloc(arena, bytes);
    return bytes > 0 ? memcpy(copy, source, bytes) : copy;
}

char *dm_copy_text(DmArena *arena, const char *text)
{
    return dm_copy(arena, text, strlen(text) + 1);
}

char *dm_format(DmArena *arena, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    size_t bytes = (size_t) vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);
    char *text = dm_alloc(arena, bytes);
    va_start(values, format);
    (void) vsnprintf(text, bytes, format, values);
    va_end(values);
    return text;
}

static void release_from(DmArena *arena, DmArenaBlock *block)
{
    while (block) {
        DmArenaBlock *older = block->older;
        arena->held_bytes -= block->bytes;
        dm_block_release(arena->budget, block, block->bytes);
        block = older;
    }
}

void dm_arena_reset(DmArena *arena)
{
    DmArenaBlock *newest = arena->blocks;
    if (!newest)
        return;
    release_from(arena, newest->older);
    newest->older = NULL;
    start_on(arena, newest);
}

void dm_arena_release(DmArena *arena)
{
    release_from(arena, arena->blocks);
    *arena = (DmArena){.budget = arena->budget};
}
