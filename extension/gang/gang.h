/* gang.h: a session's connections to the segments, and the requests that it sends over them.
 *
 * A request runs inside the segment's part of the current transaction and savepoint, as the
 * current role and with the session's settings. Its active snapshot sees other transactions, and
 * this one's own writes, exactly as the coordinator's snapshot does. Each segment runs one request
 * at a time. An abort cancels whatever is running.
 *
 * Threads: backend thread only. */
#ifndef DAMSON_GANG_H
#define DAMSON_GANG_H

#include "lib/stringinfo.h"
#include "utils/snapshot.h"

typedef enum {
    DAMSON_REQUEST_CHECK,
    DAMSON_REQUEST_FIGURES,
    DAMSON_REQUEST_JOB_WAIT,
    DAMSON_REQUEST_JOB_WORK,
    DAMSON_REQUEST_QUERY,
    DAMSON_REQUEST_REWRITE,
    DAMSON_REQUEST_ROWS,
    DAMSON_REQUEST_SAMPLE,
    DAMSON_REQUEST_SHARD,
    DAMSON_REQUEST_SHELL,
    DAMSON_REQUEST_SIZE,
    DAMSON_REQUEST_UTILITY,
    DAMSON_REQUEST_KIND_COUNT
} DamsonRequestKind;

typedef struct {
    DamsonRequestKind kind;
    bool writes;       /* the segment then takes part in the commit; else it is read-only */
    Snapshot snapshot; /* NULL to see what has committed, and all of our own writes */
    /* Whose writes these are, if not the current command's: nested statements may have run since.
     */
    const CommandId *command;
    const char *payload;
    size_t payload_bytes;
} DamsonRequest;

/* Runs on a segment. `payload` is aligned to 8 bytes. */
typedef void (*DamsonRequestHandler)(const char *payload, size_t payload_bytes, StringInfo reply);
void damson_set_request_handler(DamsonRequestKind kind, DamsonRequestHandler handler);

/* Call before sending. If a query still holds the gang, makes it finish first. */
void damson_gang_acquire(void);

/* For a user that returns to its caller with requests still running. The next
 * damson_gang_acquire, savepoint statement or commit drops the hold and calls `finish`, which must
 * see those requests to their end. An exception block does not, so `finish` may be called inside a
 * later subtransaction. An abort of the subtransaction that took the hold drops it without a
 * call. */
void damson_gang_hold(void (*finish)(void *holder), void *holder);
void damson_gang_drop_hold(void *holder);

/* While it is on, a request runs under the snapshot that its segment pinned for a request whose
 * snapshot had the same command id, if there is one. The end of the nesting level turns it off. */
void damson_gang_use_pinned_snapshot(bool use);

/* For the transaction manager, when a nesting level ends. Never raises. */
void damson_gang_end_level(int level, bool committed);

/* Returns once the request is on its way, having first waited for that segment's previous one. */
void damson_gang_send(int segment, const DamsonRequest *request);

/* Sleeps until `wake_descriptor` (-1 for none) is readable, a segment answers or the latch is set,
 * and returns whether no request is running any more. With neither a descriptor nor a request it
 * does not sleep. Serves interrupts. If a segment failed, raises its error; of several, one that
 * is not just an echo (DM_PEER_LOST, or our own cancel). */
bool damson_gang_poll(int wake_descriptor);

/* Polls until every request has been answered. */
void damson_gang_wait(void);

/* The answer to a segment's last request, valid until its next. */
const char *damson_gang_reply(int segment, size_t *bytes);

/* The libpq connection to `segment`, only to look at. Connects if need be. */
struct pg_conn *damson_gang_connection(int segment);

#endif
