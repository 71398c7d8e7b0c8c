#include "postgres.h"

#include "storage/ipc.h"
#include "storage/shmem.h"

#include "compat/shared_memory.h"

#define MAX_AREAS 16

static struct {
    const char *name;
    Size (*bytes)(void);
    void (*initialize)(void *);
} areas[MAX_AREAS];
static int area_count;

void damson_reserve_shared_memory(const char *name, Size (*bytes)(void), void (*initialize)(void *))
{
    if (area_count == MAX_AREAS)
        elog(FATAL, "too many areas of shared memory");
    areas[area_count].name = name;
    areas[area_count].bytes = bytes;
    areas[area_count++].initialize = initialize;
}

void damson_initialize_lock(LWLock *lock, const char *name)
{
    int tranche = LWLockNewTrancheId();
    LWLockRegisterTranche(tranche, name);
    LWLockInitialize(lock, tranche);
}

void damson_request_shared_memory(void)
{
    for (int i = 0; i < area_count; i++)
        RequestAddinShmemSpace(areas[i].bytes());
}

void damson_create_shared_memory(void)
{
    bool found;
    for (int i = 0; i < area_count; i++)
        areas[i].initialize(ShmemInitStruct(areas[i].name, areas[i].bytes(), &found));
}
