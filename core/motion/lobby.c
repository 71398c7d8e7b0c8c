#include "motion/lobby.h"

#include <errno.h>
#include <unistd.h>

#include "motion/socket.h"

#define SPARE_SEATS 16

void dm_lobby_open(DmLobby *lobby, DmAddress *address, uint32_t expected_count, DmArena *arena)
{
    lobby->seats = DM_ARRAY(arena, DmCaller, expected_count + SPARE_SEATS);
    lobby->seat_count = expected_count + SPARE_SEATS;
    for (uint32_t seat = 0; seat < lobby->seat_count; seat++)
        lobby->seats[seat] = (DmCaller){.descriptor = -1};
    lobby->listener = dm_socket_listen(address);
    if (lobby->listener < 0)
        dm_raise(DM_IO_ERROR, "could not listen for the interconnect on address \"%s\": %m",
                 address->host);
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
    dm_socket_close(&oldest->descriptor);
    return oldest;
}

DmCaller *dm_lobby_admit(DmLobby *lobby)
{
    int descriptor = dm_socket_accept(lobby->listener);
    if (descriptor < 0) {
        /* Any other error is about that one caller. */
        if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM)
            errno = 0;
        return NULL;
    }
    DmCaller *caller = free_a_seat(lobby);
    *caller = (DmCaller){.descriptor = descriptor, .arrival = lobby->arrival_count++};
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

bool dm_lobby_hear(DmCaller *caller, const uint8_t *token)
{
    DmHello *hello = &caller->hello;
    ssize_t got = read(caller->descriptor, (char *) hello + caller->hello_bytes,
                       sizeof *hello - caller->hello_bytes);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got > 0) {
        caller->hello_bytes += (uint32_t) got;
        if (caller->hello_bytes < sizeof *hello)
            return false;
        if (memcmp(hello->magic, DM_WIRE_MAGIC, sizeof hello->magic) == 0 &&
            tokens_are_equal(hello->token, token))
            return true;
    }
    dm_socket_close(&caller->descriptor);
    return false;
}

void dm_lobby_close(DmLobby *lobby)
{
    dm_socket_close(&lobby->listener);
    for (uint32_t seat = 0; seat < lobby->seat_count; seat++)
        dm_socket_close(&lobby->seats[seat].descriptor);
    lobby->seat_count = 0;
}
