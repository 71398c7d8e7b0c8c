#include "motion/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "motion/mesh.h"

#define KEY_NAME "damson"
#define RECORD_BYTES ((size_t) SSL3_RT_MAX_PLAIN_LENGTH)
#define READ_AHEAD_BYTES ((size_t) 64 << 10)

struct DmTls {
    SSL *ssl;
    const uint8_t *token;
    bool holds_input;
    bool awaits_peer;
};

/* Made at the first use, and kept for the life of the process. */
static SSL_CTX *shared_context;
static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned give_key(SSL *ssl, const char *name, unsigned char *key, unsigned room)
{
    const DmTls *tls = SSL_get_app_data(ssl);
    if (room < DM_MESH_TOKEN_BYTES)
        return 0;
    memcpy(key, tls->token, DM_MESH_TOKEN_BYTES);
    return DM_MESH_TOKEN_BYTES;
}

static unsigned offer_key(SSL *ssl, const char *hint, char *name, unsigned name_room,
                          unsigned char *key, unsigned room)
{
    (void) snprintf(name, name_room, KEY_NAME);
    return give_key(ssl, name, key, room);
}

/* A callee that shows a certificate has not shown the token. */
static int refuse_certificate(X509_STORE_CTX *chain, void *unused)
{
    return 0;
}

static SSL_CTX *make_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_num_tickets(context, 0)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_psk_client_callback(context, offer_key);
    SSL_CTX_set_psk_server_callback(context, give_key);
    SSL_CTX_set_cert_verify_callback(context, refuse_certificate, NULL);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* Invariant 5 of wire.h already tells a cut link from an ended one. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
    return context;
}

static SSL *make_session(void)
{
    pthread_mutex_lock(&context_lock);
    if (!shared_context)
        shared_context = make_context();
    SSL *ssl = shared_context ? SSL_new(shared_context) : NULL;
    pthread_mutex_unlock(&context_lock);
    return ssl;
}

DmTls *dm_tls_begin(int descriptor, const uint8_t *token, bool is_caller)
{
    DmTls *tls = malloc(sizeof *tls);
    if (!tls)
        return NULL;
    *tls = (DmTls){.ssl = make_session(), .token = token};
    if (!tls->ssl || !SSL_set_fd(tls->ssl, descriptor) || !SSL_set_app_data(tls->ssl, tls)) {
        dm_tls_end(&tls);
        errno = ENOMEM;
        return NULL;
    }
    SSL_set_verify(tls->ssl, is_caller ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    (is_caller ? SSL_set_connect_state : SSL_set_accept_state)(tls->ssl);
    return tls;
}

/* For a call that failed. Returns what a socket would have. */
static ssize_t explain(const DmTls *tls)
{
    int cause = errno;
    switch (SSL_get_error(tls->ssl, 0)) {
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        errno = EAGAIN;
        return -1;
    case SSL_ERROR_SYSCALL:
        errno = cause != 0 ? cause : ECONNRESET;
        return -1;
    default:
        errno = EPROTO;
        return -1;
    }
}

/* OpenSSL leaves both as they were when a call succeeds, and reads both to explain a failure. */
static void forget_errors(void)
{
    ERR_clear_error();
    errno = 0;
}

/* Stops at the end of a record. A failure may show only once, so a call that has read something
 * must not run into one. */
ssize_t dm_tls_read(DmTls *tls, const struct iovec *pieces, size_t count)
{
    size_t total_bytes = 0;
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        size_t bytes = 0;
        if (piece->iov_len == 0)
            continue;
        if (total_bytes > 0 && SSL_pending(tls->ssl) == 0)
            break;
        forget_errors();
        tls->holds_input = SSL_read_ex(tls->ssl, piece->iov_base, piece->iov_len, &bytes);
        if (!tls->holds_input)
            return explain(tls);
        total_bytes += bytes;
        if (bytes < piece->iov_len)
            break;
    }
    return (ssize_t) total_bytes;
}

static ssize_t write_record(DmTls *tls, const char *record, size_t bytes)
{
    forget_errors();
    bool written = SSL_write_ex(tls->ssl, record, bytes, &bytes);
    tls->awaits_peer = !written && SSL_want_read(tls->ssl);
    /* The handshake may have read past its own end. */
    tls->holds_input |= written && SSL_has_pending(tls->ssl);
    if (written)
        return (ssize_t) bytes;
    if (explain(tls) == 0)
        errno = ECONNRESET;
    return -1;
}

/* Small pieces share a record. After EAGAIN the next call builds the same one again. */
ssize_t dm_tls_write(DmTls *tls, const struct iovec *pieces, size_t count)
{
    char record[RECORD_BYTES];
    size_t record_bytes = 0, total_bytes = 0;
    for (size_t at = 0; at < count; at++) {
        for (size_t done = 0; done < pieces[at].iov_len;) {
            size_t bytes = DM_MIN(pieces[at].iov_len - done, RECORD_BYTES - record_bytes);
            memcpy(record + record_bytes, (const char *) pieces[at].iov_base + done, bytes);
            record_bytes += bytes;
            done += bytes;
            if (record_bytes < RECORD_BYTES && at + 1 < count)
                continue;
            if (write_record(tls, record, record_bytes) < 0)
                return errno == EAGAIN && total_bytes > 0 ? (ssize_t) total_bytes : -1;
            total_bytes += record_bytes;
            record_bytes = 0;
        }
    }
    return (ssize_t) total_bytes;
}

bool dm_tls_holds_input(const DmTls *tls)
{
    return tls->holds_input;
}

bool dm_tls_awaits_peer(const DmTls *tls)
{
    return tls->awaits_peer;
}

void dm_tls_end(DmTls **tls)
{
    int saved_errno = errno;
    if (*tls)
        SSL_free((*tls)->ssl);
    free(*tls);
    *tls = NULL;
    errno = saved_errno;
}
