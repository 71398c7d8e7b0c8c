/* envelope.h: what travels with every request: who asks, at which command, with which settings.
 *
 * A segment keeps none of it between requests, so no rollback can leave the two sides apart. */
#ifndef DAMSON_ENVELOPE_H
#define DAMSON_ENVELOPE_H

#include "datatype/timestamp.h"

#include "gang/gang.h"

#define DAMSON_ENVELOPE_VERSION 1

typedef struct {
    DamsonRequestKind kind;
    bool writes;
    bool wants_pinned;
    /* The coordinator's command ids. */
    CommandId snapshot_command; /* the first whose writes are hidden, or InvalidCommandId */
    CommandId write_command;
    CommandId current_command;
    TimestampTz transaction_start;
    const char *view;
    int view_bytes;
    const char *role;
    const char *session_role;
    StringInfoData settings;
} DamsonEnvelope;

/* Ends each reply, after the handler's bytes and the transaction manager's news. */
typedef struct {
    uint32 news_bytes;
    uint32 has_xid;
} DamsonTrailer;

void damson_envelope_write(int segment, const DamsonRequest *request, bool wants_pinned,
                           StringInfo out);

/* The result points into `bytes`. */
DamsonEnvelope damson_envelope_read(char *bytes, int length);

#endif
