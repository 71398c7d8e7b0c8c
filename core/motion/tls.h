/* tls.h: TLS 1.3 on a link's socket, with the query's token as the pre-shared key.
 *
 * The token came over connections that verified their peers, so whoever completes the handshake is
 * a node of this query, and no certificate is needed. The handshake runs inside the first reads and
 * writes.
 *
 * Threads: one at a time, which must block SIGPIPE.
 * Failure: nothing raises. errno is EPROTO if the peer lacks the token or a record was altered. */
#ifndef DM_TLS_H
#define DM_TLS_H

#include <sys/uio.h>

#include "base/base.h"

typedef struct DmTls DmTls;

/* `token` must outlive the result. Returns NULL with errno set. */
DmTls *dm_tls_begin(int descriptor, const uint8_t *token, bool is_caller);

/* As readv and writev on a socket that never blocks. After EAGAIN, a write must offer the same
 * bytes again, and none of its pieces may be empty. */
ssize_t dm_tls_read(DmTls *tls, const struct iovec *pieces, size_t count);
ssize_t dm_tls_write(DmTls *tls, const struct iovec *pieces, size_t count);

/* Whether bytes may be waiting that have left the socket, so that poll would not tell of them. */
bool dm_tls_holds_input(const DmTls *tls);

/* Whether the last write stopped for the peer's part of the handshake, and not for room. */
bool dm_tls_awaits_peer(const DmTls *tls);

/* Frees it unless it is NULL, and makes it NULL. Sends nothing, and leaves the socket open. */
void dm_tls_end(DmTls **tls);

#endif
