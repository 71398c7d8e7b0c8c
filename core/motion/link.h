/* link.h: moves frames between an exchange and one peer's socket.
 *
 * Threads: only the mesh's own. It holds `lock` around the exchange, and never around a socket.
 * Failure: a link that breaks closes itself and tells the exchange. */
#ifndef DM_LINK_H
#define DM_LINK_H

#include <pthread.h>
#include <sys/uio.h>

#include "motion/exchange.h"
#include "motion/tls.h"

#define DM_LINK_BATCH_FRAMES 32

typedef struct {
    DmExchange *exchange;
    pthread_mutex_t *lock;
    uint32_t node;
    int descriptor; /* -1 before the link is up, and after it has ended */
    DmTls *tls;     /* NULL for plain text */
    bool started;

    /* The batch being written, which is the pieces from `next_piece` on. */
    DmHello hello;
    DmOutgoingFrame frames[DM_LINK_BATCH_FRAMES];
    uint32_t frame_count;
    struct iovec pieces[2 * DM_LINK_BATCH_FRAMES];
    uint32_t piece_count;
    uint32_t next_piece;

    /* The frame whose payload is being read, and as much of the next as has come. */
    DmFrame frame;
    char *payload; /* where the rest goes; NULL to throw it away */
    uint32_t payload_left_bytes;
    DmFrame next_frame;
    uint32_t next_frame_bytes;
} DmLink;

/* Calls the peer, and queues the hello. */
void dm_link_dial(DmLink *link, const DmAddress *address, const DmHello *hello,
                  const DmNetwork *network);

/* Each does a bounded amount of work, so that links take turns. */
void dm_link_read(DmLink *link);
void dm_link_write(DmLink *link);

static inline bool dm_link_is_writing(const DmLink *link)
{
    return link->next_piece < link->piece_count;
}

/* Whether to write again when the socket has room. */
static inline bool dm_link_wants_room(const DmLink *link)
{
    return dm_link_is_writing(link) && !(link->tls && dm_tls_awaits_peer(link->tls));
}

/* Whether to read again though the socket has nothing. */
static inline bool dm_link_holds_input(const DmLink *link)
{
    return link->tls && dm_tls_holds_input(link->tls);
}

/* Closes the socket, and tells nobody. */
void dm_link_cut(DmLink *link);

/* Needs the lock, unless no other thread is left. */
void dm_link_close(DmLink *link);

#endif
