/* lobby.h: where callers wait until their hello has come (invariant 1).
 *
 * It has a fixed number of seats, and a new caller takes that of the one who has waited longest,
 * so silent strangers cannot keep a peer out.
 *
 * Threads: only the mesh's own, once that has started. */
#ifndef DM_LOBBY_H
#define DM_LOBBY_H

#include "base/arena.h"
#include "motion/tls.h"
#include "motion/wire.h"

typedef struct {
    int descriptor; /* -1 if the seat is free */
    DmTls *tls;     /* NULL for plain text */
    uint64_t arrival;
    uint32_t hello_bytes;
    DmHello hello;
} DmCaller;

typedef struct {
    int listener; /* -1 if nobody is expected */
    const DmNetwork *network;
    const uint8_t *token;
    DmCaller *seats;
    uint32_t seat_count;
    uint64_t arrival_count;
} DmLobby;

/* Listens on the address's host, and sets its port. Raises if it cannot. The lobby's network and
 * token are set before. */
void dm_lobby_open(DmLobby *lobby, DmAddress *address, uint32_t expected_count, DmArena *arena);

/* Seats the next caller. Returns NULL if there is none; errno is then 0 unless accepting failed. */
DmCaller *dm_lobby_admit(DmLobby *lobby);

/* Reads on. True if the hello is whole and has the token; the caller's descriptor and TLS are
 * then to be taken or dropped. A caller that hangs up or lacks the token is dropped. */
bool dm_lobby_hear(const DmLobby *lobby, DmCaller *caller);
void dm_lobby_drop(DmCaller *caller);

void dm_lobby_close(DmLobby *lobby);

#endif
