/* The calls of mesh.h: a mesh's life, and the lock around its exchange. */
#include "motion/mesh.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "motion/mesh_thread.h"
#include "motion/socket.h"

typedef struct {
    DmMesh *mesh;
    const DmMeshConfig *config;
} Opening;

static DmAddress make_address(uint32_t node, const char *host, uint16_t port)
{
    DmAddress address = {.node = node, .port = port};
    if (!host ||
        snprintf(address.host, sizeof address.host, "%s", host) >= (int) sizeof address.host)
        dm_raise(DM_IO_ERROR, "%s has no numeric address for the interconnect",
                 dm_node_name(node).text);
    return address;
}

/* Returns whether there are any. */
static bool prepare_links(DmMesh *mesh)
{
    DmExchange *exchange = &mesh->exchange;
    bool any = false;
    mesh->links = DM_ARRAY(&mesh->arena, DmLink, exchange->node_count);
    for (uint32_t node = 0; node < exchange->node_count; node++) {
        mesh->links[node] =
            (DmLink){.exchange = exchange, .lock = &mesh->lock, .node = node, .descriptor = -1};
        any |= exchange->peers[node].linked;
        mesh->awaited_count += exchange->peers[node].linked && node > exchange->self;
    }
    return any;
}

static void prepare_addresses(DmMesh *mesh, const DmMeshConfig *config)
{
    mesh->hello = (DmHello){.version = DM_WIRE_VERSION, .caller.node = config->self};
    memcpy(mesh->hello.magic, DM_WIRE_MAGIC, sizeof mesh->hello.magic);
    memcpy(mesh->hello.token, config->token, sizeof mesh->hello.token);
    if (mesh->awaited_count > 0) {
        mesh->hello.caller = make_address(config->self, config->listen_address, 0);
        dm_lobby_open(&mesh->lobby, &mesh->hello.caller, mesh->awaited_count, &mesh->arena);
    }
    if (config->self != DM_COORDINATOR_NODE) {
        DmPeer *coordinator = &mesh->exchange.peers[DM_COORDINATOR_NODE];
        coordinator->address = make_address(DM_COORDINATOR_NODE, config->coordinator_address,
                                            config->coordinator_port);
        coordinator->address_known = true;
    }
}

/* The thread inherits a mask that blocks every signal, as the host's handlers are not for it. */
static void start_thread(DmMesh *mesh)
{
    size_t watched_count = DM_WATCH_LINKS + mesh->exchange.node_count + mesh->lobby.seat_count;
    mesh->watched = DM_ARRAY(&mesh->arena, struct pollfd, watched_count);
    mesh->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (mesh->doorbell >= 0) {
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        int failure = pthread_create(&mesh->thread, NULL, dm_mesh_thread_main, mesh);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        mesh->has_thread = failure == 0;
        errno = failure;
    }
    if (!mesh->has_thread)
        dm_raise(DM_INSUFFICIENT_RESOURCES, "could not start the interconnect: %m");
}

static void set_up(void *argument)
{
    const Opening *opening = argument;
    DmMesh *mesh = opening->mesh;
    dm_exchange_init(&mesh->exchange, opening->config, &mesh->arena);
    if (!prepare_links(mesh))
        return;
    prepare_addresses(mesh, opening->config);
    start_thread(mesh);
}

DmMesh *dm_mesh_open(const DmMeshConfig *config)
{
    assert(config->self < config->node_count);
    DmArena arena = {0};
    DmMesh *mesh = DM_NEW(&arena, DmMesh);
    mesh->arena = arena;
    mesh->changed = config->changed;
    mesh->context = config->context;
    mesh->doorbell = -1;
    mesh->network = config->network;
    mesh->lobby = (DmLobby){.listener = -1, .network = &mesh->network, .token = mesh->hello.token};
    pthread_mutex_init(&mesh->lock, NULL);
    DmError error;
    if (!dm_try(set_up, &(Opening){mesh, config}, &error)) {
        dm_mesh_close(mesh);
        dm_throw(&error);
    }
    return mesh;
}

void dm_mesh_close(DmMesh *mesh)
{
    if (mesh->has_thread) {
        pthread_mutex_lock(&mesh->lock);
        mesh->closing = true;
        pthread_mutex_unlock(&mesh->lock);
        (void) eventfd_write(mesh->doorbell, 1);
        pthread_join(mesh->thread, NULL);
    }
    /* The coordinator's link is first, so that it learns of this node before of any echo. */
    for (uint32_t node = 0; mesh->links && node < mesh->exchange.node_count; node++)
        dm_link_close(&mesh->links[node]);
    dm_lobby_close(&mesh->lobby);
    dm_socket_close(&mesh->doorbell);
    dm_exchange_free_parcels(&mesh->exchange);
    pthread_mutex_destroy(&mesh->lock);
    DmArena arena = mesh->arena;
    dm_arena_release(&arena);
}

void dm_mesh_unlock(DmMesh *mesh)
{
    bool rings = mesh->asleep && mesh->exchange.frames_due;
    bool changed = mesh->exchange.answers_changed;
    if (rings)
        mesh->asleep = false;
    mesh->exchange.answers_changed = false;
    pthread_mutex_unlock(&mesh->lock);
    if (rings)
        (void) eventfd_write(mesh->doorbell, 1);
    if (changed && mesh->changed)
        mesh->changed(mesh->context);
}

static DmExchange *lock(DmMesh *mesh)
{
    pthread_mutex_lock(&mesh->lock);
    return &mesh->exchange;
}

static DmChannel *find_channel(DmMesh *mesh, uint32_t channel)
{
    assert(channel < mesh->exchange.channel_count);
    return &mesh->exchange.channels[channel];
}

uint16_t dm_mesh_port(const DmMesh *mesh)
{
    return mesh->hello.caller.port;
}

bool dm_mesh_failed(DmMesh *mesh, DmError *error)
{
    bool failed = mesh->exchange.failed;
    if (failed && error)
        *error = mesh->exchange.error;
    return failed;
}

void dm_mesh_send(DmMesh *mesh, uint32_t channel, uint32_t receiver, const void *data, size_t bytes)
{
    assert(channel < mesh->exchange.channel_count && receiver < mesh->exchange.node_count);
    if (mesh->exchange.failed)
        return;
    if (bytes > DM_MESSAGE_MAX_BYTES)
        dm_raise(DM_LIMIT_EXCEEDED, "rows of %zu bytes are too large to send between nodes", bytes);
    DmError error;
    DmParcel *parcel = dm_parcel_create(mesh->exchange.budget, bytes, &error);
    if (!parcel)
        dm_throw(&error);
    if (bytes > 0)
        memcpy(dm_parcel_data(parcel), data, bytes);
    dm_exchange_send(lock(mesh), channel, receiver, parcel);
    dm_mesh_unlock(mesh);
}

bool dm_mesh_is_congested(DmMesh *mesh, uint32_t channel)
{
    return find_channel(mesh, channel)->congested_count > 0;
}

bool dm_mesh_is_unwanted(DmMesh *mesh, uint32_t channel)
{
    return find_channel(mesh, channel)->wanted_count == 0;
}

void dm_mesh_finish(DmMesh *mesh, uint32_t channel)
{
    dm_exchange_finish(lock(mesh), channel);
    dm_mesh_unlock(mesh);
}

DmMessage *dm_mesh_receive(DmMesh *mesh, uint32_t channel, uint32_t sender)
{
    if (find_channel(mesh, channel)->waiting_count == 0)
        return NULL;
    DmParcel *parcel = dm_exchange_receive(lock(mesh), channel, sender);
    dm_mesh_unlock(mesh);
    return parcel ? &parcel->message : NULL;
}

bool dm_mesh_has_message(DmMesh *mesh, uint32_t channel, uint32_t sender)
{
    const DmChannel *streams = find_channel(mesh, channel);
    if (mesh->exchange.failed || streams->waiting_count == 0)
        return false;
    if (sender == DM_ANY_NODE)
        return true;
    pthread_mutex_lock(&mesh->lock);
    bool any = streams->in[sender].queue.first != NULL;
    pthread_mutex_unlock(&mesh->lock);
    return any;
}

bool dm_mesh_is_drained(DmMesh *mesh, uint32_t channel, uint32_t sender)
{
    const DmChannel *streams = find_channel(mesh, channel);
    if (sender == DM_ANY_NODE)
        return streams->pending_count == 0;
    pthread_mutex_lock(&mesh->lock);
    bool drained = streams->in[sender].state != DM_IN_OPEN && !streams->in[sender].queue.first;
    pthread_mutex_unlock(&mesh->lock);
    return drained;
}

uint32_t dm_message_sender(const DmMessage *message)
{
    return ((const DmParcel *) message)->sender;
}

void dm_mesh_release(DmMesh *mesh, DmMessage *message)
{
    dm_exchange_release(lock(mesh), (DmParcel *) message);
    dm_mesh_unlock(mesh);
}

void dm_mesh_stop(DmMesh *mesh, uint32_t channel)
{
    dm_exchange_stop(lock(mesh), channel);
    dm_mesh_unlock(mesh);
}

void dm_mesh_leave(DmMesh *mesh)
{
    dm_exchange_leave(lock(mesh));
    dm_mesh_unlock(mesh);
}

bool dm_mesh_has_left(DmMesh *mesh)
{
    return mesh->exchange.left;
}
