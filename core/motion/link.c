#include "motion/link.h"

#include <errno.h>
#include <sys/socket.h>

#include "motion/socket.h"

#define READS_PER_TURN 16
#define DISCARD_BYTES ((size_t) 16 << 10)

static void clear_batch(DmLink *link)
{
    for (uint32_t i = 0; i < link->frame_count; i++)
        dm_parcel_unref(link->frames[i].parcel);
    link->frame_count = 0;
    link->piece_count = 0;
    link->next_piece = 0;
}

void dm_link_cut(DmLink *link)
{
    dm_tls_end(&link->tls);
    dm_socket_close(&link->descriptor);
}

void dm_link_close(DmLink *link)
{
    clear_batch(link);
    dm_link_cut(link);
}

static void hang_up(DmLink *link, int reason)
{
    dm_link_cut(link);
    pthread_mutex_lock(link->lock);
    clear_batch(link);
    dm_exchange_hang_up(link->exchange, link->node, reason);
    pthread_mutex_unlock(link->lock);
}

static void add_piece(DmLink *link, const void *data, size_t bytes)
{
    if (bytes > 0)
        link->pieces[link->piece_count++] = (struct iovec){(void *) data, bytes};
}

void dm_link_dial(DmLink *link, const DmAddress *address, const DmHello *hello,
                  const DmNetwork *network)
{
    link->started = true;
    link->descriptor = dm_socket_connect(address, network);
    if (link->descriptor >= 0 && network->encrypts)
        link->tls = dm_tls_begin(link->descriptor, hello->token, true);
    if (link->descriptor < 0 || (network->encrypts && !link->tls)) {
        hang_up(link, errno);
        return;
    }
    link->hello = *hello;
    link->hello.callee = link->node;
    add_piece(link, &link->hello, sizeof link->hello);
}

/* A batch is small, so that a credit or a STOP never waits long behind it. */
static void refill_batch(DmLink *link)
{
    pthread_mutex_lock(link->lock);
    clear_batch(link);
    size_t bytes = 0;
    while (link->frame_count < DM_LINK_BATCH_FRAMES && bytes < DM_FRAME_PAYLOAD_BYTES) {
        DmOutgoingFrame *out = &link->frames[link->frame_count];
        if (!dm_exchange_next_frame(link->exchange, link->node, out))
            break;
        link->frame_count++;
        add_piece(link, &out->frame, sizeof out->frame);
        add_piece(link, out->payload, out->frame.payload_bytes);
        bytes += out->frame.payload_bytes;
    }
    pthread_mutex_unlock(link->lock);
}

static void skip_written(DmLink *link, size_t bytes)
{
    while (bytes > 0) {
        struct iovec *piece = &link->pieces[link->next_piece];
        size_t taken_bytes = DM_MIN(bytes, piece->iov_len);
        piece->iov_base = (char *) piece->iov_base + taken_bytes;
        piece->iov_len -= taken_bytes;
        bytes -= taken_bytes;
        link->next_piece += piece->iov_len == 0;
    }
}

void dm_link_write(DmLink *link)
{
    if (!dm_link_is_writing(link))
        refill_batch(link);
    if (!dm_link_is_writing(link))
        return;
    struct msghdr batch = {.msg_iov = link->pieces + link->next_piece,
                           .msg_iovlen = link->piece_count - link->next_piece};
    ssize_t written = link->tls ? dm_tls_write(link->tls, batch.msg_iov, batch.msg_iovlen)
                                : sendmsg(link->descriptor, &batch, MSG_NOSIGNAL);
    if (written < 0) {
        if (errno != EAGAIN && errno != EINTR)
            hang_up(link, errno);
        return;
    }
    skip_written(link, (size_t) written);
    if (!dm_link_is_writing(link))
        refill_batch(link);
}

static void take_bytes(DmLink *link, size_t bytes)
{
    uint32_t payload_bytes = (uint32_t) DM_MIN(bytes, link->payload_left_bytes);
    link->payload_left_bytes -= payload_bytes;
    link->next_frame_bytes += (uint32_t) bytes - payload_bytes;
    if (link->payload)
        link->payload += payload_bytes;
    if (link->payload_left_bytes > 0)
        return;

    pthread_mutex_lock(link->lock);
    if (payload_bytes > 0)
        dm_exchange_end_frame(link->exchange, link->node, &link->frame);
    if (link->next_frame_bytes == sizeof link->next_frame) {
        link->frame = link->next_frame;
        link->next_frame_bytes = 0;
        link->payload = dm_exchange_begin_frame(link->exchange, link->node, &link->frame);
        link->payload_left_bytes = link->frame.payload_bytes;
        if (link->payload_left_bytes == 0)
            dm_exchange_end_frame(link->exchange, link->node, &link->frame);
    }
    pthread_mutex_unlock(link->lock);
}

/* Reads a payload straight into its message, and the next frame's header with it. Returns whether
 * there may be more. */
static bool read_once(DmLink *link)
{
    char discarded[DISCARD_BYTES];
    struct iovec pieces[2] = {
        {link->payload, link->payload_left_bytes},
        {(char *) &link->next_frame + link->next_frame_bytes,
         sizeof link->next_frame - link->next_frame_bytes},
    };
    if (!link->payload)
        pieces[0] = (struct iovec){discarded, DM_MIN(link->payload_left_bytes, sizeof discarded)};
    if (pieces[0].iov_len < link->payload_left_bytes)
        pieces[1].iov_len = 0;
    ssize_t got =
        link->tls ? dm_tls_read(link->tls, pieces, 2) : readv(link->descriptor, pieces, 2);
    if (got > 0)
        take_bytes(link, (size_t) got);
    else if (got == 0 || errno == ECONNRESET)
        hang_up(link, 0);
    else if (errno != EAGAIN && errno != EINTR)
        hang_up(link, errno);
    return got > 0 && (link->tls || (size_t) got == pieces[0].iov_len + pieces[1].iov_len);
}

void dm_link_read(DmLink *link)
{
    for (int reads = 0; reads < READS_PER_TURN && !link->exchange->failed; reads++) {
        if (!read_once(link))
            return;
    }
}
