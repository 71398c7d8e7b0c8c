/* dispatch.c: runs a coordinator's request on a segment.
 *
 * The connection is a superuser's. The handler runs as the caller in a security-restricted
 * operation, which forbids a change of role, and also whatever could leave code to run after the
 * request: deferred triggers, held cursors, prepared statements and temporary objects. */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "catalog/node.h"
#include "compat/calls.h"
#include "gang/dispatch.h"
#include "gang/isolation.h"
#include "gang/settings.h"
#include "gang/snapshot.h"

static DamsonRequestHandler handlers[DAMSON_REQUEST_KIND_COUNT];
static bool in_dispatch;
static bool gang_connection;
static DamsonRequestKind request_kind;
static CommandId request_command;

void damson_set_request_handler(DamsonRequestKind kind, DamsonRequestHandler handler)
{
    handlers[kind] = handler;
}

bool damson_in_dispatch(void)
{
    return in_dispatch;
}

bool damson_in_replay(void)
{
    return in_dispatch && request_kind == DAMSON_REQUEST_UTILITY;
}

bool damson_segment_runs_user_code(void)
{
    return damson_node_segment_id() >= 0 &&
           (InSecurityRestrictedOperation() || !superuser_arg(GetAuthenticatedUserId()));
}

bool damson_is_gang_connection(void)
{
    return gang_connection;
}

void damson_define_dispatch_settings(void)
{
    DefineCustomBoolVariable("damson.gang_connection", "Marks a coordinator's connection.", NULL,
                             &gang_connection, false, PGC_SU_BACKEND,
                             GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL,
                             NULL);
}

CommandId damson_request_command(void)
{
    Assert(in_dispatch);
    return request_command;
}

static void run_handler(DamsonEnvelope *envelope, const bytea *payload, StringInfo reply)
{
    size_t bytes = VARSIZE_ANY_EXHDR(payload);
    const char *aligned = memcpy(palloc(bytes), VARDATA_ANY(payload), bytes);
    int settings_level = NewGUCNestLevel();
    damson_apply_settings(&envelope->settings);
    damson_follow_commands(envelope->current_command);
    request_command = damson_local_command(envelope->write_command);
    damson_push_request_snapshot(envelope);
    handlers[envelope->kind](aligned, bytes, reply);
    PopActiveSnapshot();
    AtEOXact_GUC(false, settings_level);
}

static void run_as_caller(DamsonEnvelope *envelope, const bytea *payload, StringInfo reply)
{
    Oid role = get_role_oid(envelope->role, false);
    Oid session_role = get_role_oid(envelope->session_role, false);
    Oid own_role = GetUserId();
    bool was_read_only = XactReadOnly;

    PG_TRY();
    {
        in_dispatch = true;
        request_kind = envelope->kind;
        /* A segment that only read commits without a prepare, so it must not write. */
        XactReadOnly |= !envelope->writes;
        if (session_role != own_role)
            SetSessionAuthorization(session_role, superuser_arg(session_role));
        SetUserIdAndSecContext(role, SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
        run_handler(envelope, payload, reply);
    }
    PG_FINALLY();
    {
        in_dispatch = false;
        XactReadOnly = was_read_only;
        SetUserIdAndSecContext(own_role, 0);
        if (GetSessionUserId() != own_role)
            SetSessionAuthorization(own_role, true);
    }
    PG_END_TRY();
}

static void end_reply(StringInfo reply, bool writes)
{
    int start = reply->len;
    damson_isolation.report(writes, reply);
    DamsonTrailer trailer = {.news_bytes = reply->len - start,
                             .has_xid = TransactionIdIsValid(GetTopTransactionIdIfAny())};
    appendBinaryStringInfo(reply, (const char *) &trailer, sizeof trailer);
}

void damson_require_coordinator(void)
{
    if (!gang_connection || in_dispatch || damson_node_segment_id() < 0 || !superuser() ||
        InLocalUserIdChange() || GetUserId() != GetSessionUserId())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a coordinator can send requests, and only to a segment"));
}

/* So that the literal 'now' means one moment on all nodes. The setter asserts that a parallel
 * worker calls it. */
static void adopt_transaction_start(TimestampTz start)
{
    ParallelWorkerNumber = 0;
    SetParallelStartTimestamps(start, GetCurrentStatementStartTimestamp());
    ParallelWorkerNumber = -1;
}

PG_FUNCTION_INFO_V1(damson_dispatch);
Datum damson_dispatch(PG_FUNCTION_ARGS)
{
    damson_require_coordinator();
    bytea *header = PG_GETARG_BYTEA_PP(0);
    DamsonEnvelope envelope = damson_envelope_read(VARDATA_ANY(header), VARSIZE_ANY_EXHDR(header));
    if (envelope.kind >= DAMSON_REQUEST_KIND_COUNT || handlers[envelope.kind] == NULL)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("unknown kind of request: %d", envelope.kind));

    StringInfoData reply;
    initStringInfo(&reply);
    damson_isolation.admit(envelope.view, envelope.view_bytes);
    /* Names must mean what they do on the coordinator, also late in a transaction. */
    AcceptInvalidationMessages();
    adopt_transaction_start(envelope.transaction_start);
    run_as_caller(&envelope, PG_GETARG_BYTEA_PP(1), &reply);
    end_reply(&reply, envelope.writes);
    PG_RETURN_BYTEA_P(cstring_to_text_with_len(reply.data, reply.len));
}
