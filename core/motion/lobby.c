#include "motion/lobby.h"

#include <errno.h>
#include <stdio.h>

#include "motion/socket.h"

#define SPARE_SEATS 16

static _Noreturn void raise_out_of_ports(const DmNetwork *network)
{
    DmError error;
    dm_error_set(&error, DM_INSUFFICIENT_RESOURCES,
                 "no port from %u to %u is free for the interconnect", network->first_port,
                 network->last_port);
    (void) snprintf(error.hint, sizeof error.hint, "Widen \"damson.interconnect_ports\".");
    dm_throw(&error);
}

void dm_lobby_open(DmLobby *lobby, DmAddress *address, uint32_t expected_count, DmArena *arena)
{
    lobby->seats = DM_ARRAY(arena, DmCaller, expected_count + SPARE_SEATS);
    lobby->seat_count = expected_count + SPARE_SEATS;
    for (uint32_t seat = 0; seat < lobby->seat_count; seat++)
        lobby->seats[seat] = (DmCaller){.descriptor = -1};
    lobby->listener = dm_socket_listen(address, lobby->network);
    if (lobby->listener < 0 && errno == EADDRINUSE && lobby->network->first_port != 0)
        raise_out_of_ports(lobby->network);
    if (lobby->listener < 0)
        dm_raise(DM_IO_ERROR, "could not listen for the interconnect on address \"%s\": %m",
                 address->host);
}

void dm_lobby_drop(DmCaller *caller)
{
    dm_tls_end(&caller->tls);
    dm_socket_close(&caller->descriptor);
}

static DmCaller *free_a_seat(DmLobby *lobby)
{
    DmCaller *oldest = lobby->seats;
    for (DmCaller *seat = lobby->seats; seat < lobby->seats + lobby->seat_count; seat++) {
        if (seat->descriptor < 0)
            return seat;
        if (seat->arrival < oldest->arrival)
            oldest = seat;
    }
    dm_lobby_drop(oldest);
    return oldest;
}

DmCaller *dm_lobby_admit(DmLobby *lobby)
{
    int descriptor = dm_socket_accept(lobby->listener, lobby->network);
    if (descriptor < 0) {
        /* Any other error is about that one caller. */
        if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM)
            errno = 0;
        return NULL;
    }
    DmCaller *caller = free_a_seat(lobby);
    *caller = (DmCaller){.descriptor = descriptor, .arrival = lobby->arrival_count++};
    if (lobby->network->encrypts)
        caller->tls = dm_tls_begin(descriptor, lobby->token, false);
    if (lobby->network->encrypts && !caller->tls) {
        dm_lobby_drop(caller);
        return NULL;
    }
    return caller;
}

/* Takes the same time wherever they differ. */
static bool tokens_are_equal(const uint8_t *a, const uint8_t *b)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < DM_MESH_TOKEN_BYTES; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

bool dm_lobby_hear(const DmLobby *lobby, DmCaller *caller)
{
    DmHello *hello = &caller->hello;
    struct iovec rest = {(char *) hello + caller->hello_bytes, sizeof *hello - caller->hello_bytes};
    ssize_t got =
        caller->tls ? dm_tls_read(caller->tls, &rest, 1) : readv(caller->descriptor, &rest, 1);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got > 0) {
        caller->hello_bytes += (uint32_t) got;
        if (caller->hello_bytes < sizeof *hello)
            return false;
        if (memcmp(hello->magic, DM_WIRE_MAGIC, sizeof hello->magic) == 0 &&
            tokens_are_equal(hello->token, lobby->token))
            return true;
    }
    dm_lobby_drop(caller);
    return false;
}

void dm_lobby_close(DmLobby *lobby)
{
    dm_socket_close(&lobby->listener);
    for (uint32_t seat = 0; seat < lobby->seat_count; seat++)
        dm_lobby_drop(&lobby->seats[seat]);
    lobby->seat_count = 0;
}
