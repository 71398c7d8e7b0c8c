/* mesh_thread.h: what a mesh's callers (mesh.c) and its own thread (mesh_thread.c) share. */
#ifndef DM_MESH_THREAD_H
#define DM_MESH_THREAD_H

#include <poll.h>

#include "motion/link.h"
#include "motion/lobby.h"

struct DmMesh {
    /* Fixed once the thread runs. */
    DmArena arena; /* holds this struct too */
    void (*changed)(void *context);
    void *context;
    DmHello hello;
    DmNetwork network;
    int doorbell; /* an eventfd that wakes the thread */
    pthread_t thread;
    bool has_thread;

    /* Under the lock. */
    pthread_mutex_t lock;
    DmExchange exchange;
    bool asleep; /* the thread has found nothing due, and nobody has rung since */
    bool closing;

    /* The thread's own. */
    DmLink *links; /* by node */
    DmLobby lobby;
    uint32_t awaited_count; /* peers that are yet to call */
    struct pollfd *watched;
};

/* Places in `watched`: these, then a link per node, then the lobby's seats. */
enum { DM_WATCH_DOORBELL, DM_WATCH_LISTENER, DM_WATCH_LINKS };

/* Unlocks, then wakes the thread and calls `changed` if what was done calls for it. */
void dm_mesh_unlock(DmMesh *mesh);

void *dm_mesh_thread_main(void *argument);

#endif
