/* The mesh's thread: it sets up the links, and serves them until the mesh closes or fails. */
#include "motion/mesh_thread.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "motion/socket.h"

static void fail(DmMesh *mesh, const DmError *error)
{
    pthread_mutex_lock(&mesh->lock);
    dm_exchange_fail(&mesh->exchange, error);
    dm_mesh_unlock(mesh);
}

static void fail_system_call(DmMesh *mesh, const char *what)
{
    DmError error;
    dm_error_set(&error, DM_INSUFFICIENT_RESOURCES, "could not %s the interconnect: %m", what);
    fail(mesh, &error);
}

static void fail_version(DmMesh *mesh, uint32_t version)
{
    DmError error;
    dm_error_set(&error, DM_PROTOCOL_VIOLATION,
                 "a node speaks version %u of the interconnect's protocol, not %d", version,
                 DM_WIRE_VERSION);
    (void) snprintf(error.hint, sizeof error.hint, "Run the same release of Damson on all nodes.");
    fail(mesh, &error);
}

static bool is_awaited(const DmMesh *mesh, const DmHello *hello)
{
    const DmExchange *exchange = &mesh->exchange;
    uint32_t node = hello->caller.node;
    return hello->callee == exchange->self && node > exchange->self &&
           node < exchange->node_count && exchange->peers[node].linked &&
           !mesh->links[node].started;
}

/* Only this thread touches the peers' addresses once it runs, so they need no lock. */
static void hear_caller(DmMesh *mesh, DmCaller *caller)
{
    const DmHello *hello = &caller->hello;
    if (!dm_lobby_hear(&mesh->lobby, caller))
        return;
    if (hello->version != DM_WIRE_VERSION)
        fail_version(mesh, hello->version);
    if (hello->version != DM_WIRE_VERSION || !is_awaited(mesh, hello)) {
        dm_lobby_drop(caller);
        return;
    }
    DmPeer *peer = &mesh->exchange.peers[hello->caller.node];
    DmLink *link = &mesh->links[hello->caller.node];
    peer->address = hello->caller;
    peer->address_known = true;
    link->started = true;
    link->descriptor = caller->descriptor;
    link->tls = caller->tls;
    *caller = (DmCaller){.descriptor = -1};
    mesh->awaited_count--;
}

static void serve_lobby(DmMesh *mesh)
{
    DmLobby *lobby = &mesh->lobby;
    const struct pollfd *seats = mesh->watched + DM_WATCH_LINKS + mesh->exchange.node_count;
    for (uint32_t seat = 0; seat < lobby->seat_count; seat++) {
        if (seats[seat].revents)
            hear_caller(mesh, &lobby->seats[seat]);
    }
    if (mesh->watched[DM_WATCH_LISTENER].revents) {
        DmCaller *caller = dm_lobby_admit(lobby);
        if (caller)
            hear_caller(mesh, caller);
        else if (errno != 0)
            fail_system_call(mesh, "accept a connection for");
    }
    if (mesh->awaited_count == 0)
        dm_lobby_close(lobby);
}

static void dial(DmMesh *mesh, uint32_t node)
{
    const DmAddress *coordinator = &mesh->exchange.peers[DM_COORDINATOR_NODE].address;
    DmAddress address = mesh->exchange.peers[node].address;
    if (dm_is_loopback(address.host) && !dm_is_loopback(coordinator->host))
        memcpy(address.host, coordinator->host, sizeof address.host);
    dm_link_dial(&mesh->links[node], &address, &mesh->hello, &mesh->network);
}

static void write_links(DmMesh *mesh)
{
    for (uint32_t node = 0; node < mesh->exchange.node_count; node++) {
        const DmPeer *peer = &mesh->exchange.peers[node];
        DmLink *link = &mesh->links[node];
        if (!link->started && peer->linked && peer->address_known)
            dial(mesh, node);
        if (link->descriptor >= 0)
            dm_link_write(link);
    }
}

static void read_links(DmMesh *mesh)
{
    for (uint32_t node = 0; node < mesh->exchange.node_count; node++) {
        if (mesh->watched[DM_WATCH_LINKS + node].revents & ~POLLOUT ||
            dm_link_holds_input(&mesh->links[node]))
            dm_link_read(&mesh->links[node]);
    }
}

static nfds_t list_watched(DmMesh *mesh)
{
    struct pollfd *next = mesh->watched;
    *next++ = (struct pollfd){.fd = mesh->doorbell, .events = POLLIN};
    *next++ = (struct pollfd){.fd = mesh->lobby.listener, .events = POLLIN};
    for (uint32_t node = 0; node < mesh->exchange.node_count; node++) {
        const DmLink *link = &mesh->links[node];
        *next++ = (struct pollfd){.fd = link->descriptor,
                                  .events = dm_link_wants_room(link) ? POLLIN | POLLOUT : POLLIN};
    }
    for (uint32_t seat = 0; seat < mesh->lobby.seat_count; seat++)
        *next++ = (struct pollfd){.fd = mesh->lobby.seats[seat].descriptor, .events = POLLIN};
    return (nfds_t) (next - mesh->watched);
}

static bool holds_input(const DmMesh *mesh)
{
    for (uint32_t node = 0; node < mesh->exchange.node_count; node++) {
        if (dm_link_holds_input(&mesh->links[node]))
            return true;
    }
    return false;
}

/* Whatever falls due after this is either seen by wait_for_work or rings the doorbell. */
static void begin_round(DmMesh *mesh)
{
    pthread_mutex_lock(&mesh->lock);
    mesh->asleep = false;
    mesh->exchange.frames_due = false;
    dm_mesh_unlock(mesh);
}

/* Returns false when the thread is to end. A failed segment keeps its sockets until it is closed,
 * so that its peers hear of the first failure before they hear of this one. */
static bool wait_for_work(DmMesh *mesh)
{
    pthread_mutex_lock(&mesh->lock);
    bool done = mesh->closing || mesh->exchange.failed;
    bool sleeps = !mesh->exchange.frames_due && !holds_input(mesh);
    mesh->asleep = sleeps;
    dm_mesh_unlock(mesh);
    if (done)
        return false;
    if (poll(mesh->watched, list_watched(mesh), sleeps ? -1 : 0) < 0 && errno != EINTR)
        fail_system_call(mesh, "wait for");
    eventfd_t rings;
    if (mesh->watched[DM_WATCH_DOORBELL].revents)
        (void) eventfd_read(mesh->doorbell, &rings);
    return true;
}

/* The coordinator's host may be away for long, between a cursor's fetches. It already knows which
 * segment was lost first, so the others need not wait for it. */
static void call_off_segments(DmMesh *mesh)
{
    const DmExchange *exchange = &mesh->exchange;
    if (exchange->self != DM_COORDINATOR_NODE || !exchange->failed ||
        (strcmp(exchange->error.sqlstate, DM_PEER_LOST) != 0 &&
         strcmp(exchange->error.sqlstate, DM_CONNECTION_FAILURE) != 0))
        return;
    dm_lobby_close(&mesh->lobby);
    for (uint32_t node = 0; node < exchange->node_count; node++)
        dm_link_cut(&mesh->links[node]);
}

void *dm_mesh_thread_main(void *argument)
{
    DmMesh *mesh = argument;
    for (;;) {
        begin_round(mesh);
        write_links(mesh);
        if (!wait_for_work(mesh))
            break;
        serve_lobby(mesh);
        read_links(mesh);
    }
    call_off_segments(mesh);
    return NULL;
}
