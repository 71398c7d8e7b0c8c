/* arena.h: memory that is freed all at once.
 *
 * Ownership: a zeroed DmArena is valid, empty and without a limit.
 * Threads:   one at a time.
 * Failure:   allocation raises DM_OUT_OF_MEMORY; it never returns NULL. */
#ifndef DM_ARENA_H
#define DM_ARENA_H

#include "base/memory.h"

typedef struct DmArenaBlock DmArenaBlock;

typedef struct {
    DmBudget *budget; /* NULL for no limit */
    DmArenaBlock *blocks;
    char *next;
    char *end;
    size_t held_bytes;
} DmArena;

/* Not zeroed. Aligned to 16 bytes. */
void *dm_alloc(DmArena *arena, size_t bytes);
void *dm_alloc_zero(DmArena *arena, size_t bytes);
void *dm_copy(DmArena *arena, const void *source, size_t bytes);
char *dm_copy_text(DmArena *arena, const char *text);
DM_PRINTF(2, 3) char *dm_format(DmArena *arena, const char *format, ...);

#define DM_NEW(arena, Type) ((Type *) dm_alloc_zero(arena, sizeof(Type)))
#define DM_NEW_ARRAY(arena, Type, count) ((Type *) dm_alloc_zero(arena, sizeof(Type) * (count)))
#define DM_ARRAY(arena, Type, count) ((Type *) dm_alloc(arena, sizeof(Type) * (count)))

/* Forgets every allocation but keeps a block, so that a scratch arena stays in the CPU's cache. */
void dm_arena_reset(DmArena *arena);

/* Gives back all memory. The arena can be used again. */
void dm_arena_release(DmArena *arena);

#endif
