#include "postgres.h"

#include "compat/boundary.h"

typedef struct {
    MemoryContextCallback callback;
    DmArena arena;
} OwnedArena;

void damson_report(const DmError *error)
{
    const char *state = error->sqlstate;
    ereport(ERROR, errcode(MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])),
            errmsg_internal("%s", error->message),
            error->detail[0] ? errdetail_internal("%s", error->detail) : 0,
            error->hint[0] ? errhint("%s", error->hint) : 0);
}

static void release_arena(void *arena)
{
    dm_arena_release(arena);
}

DmArena *damson_arena(MemoryContext context)
{
    OwnedArena *owned = MemoryContextAllocZero(context, sizeof *owned);
    owned->callback = (MemoryContextCallback){.func = release_arena, .arg = &owned->arena};
    MemoryContextRegisterResetCallback(context, &owned->callback);
    return &owned->arena;
}
