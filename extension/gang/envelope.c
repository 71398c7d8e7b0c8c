#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "gang/envelope.h"
#include "gang/isolation.h"
#include "gang/settings.h"

static void write_string(StringInfo out, const char *string)
{
    appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

static void write_view(StringInfo out, int segment, Snapshot snapshot)
{
    int start = out->len;
    pq_sendint32(out, 0);
    damson_isolation.describe(segment, snapshot, out);
    uint32 bytes = pg_hton32(out->len - start - sizeof bytes);
    memcpy(out->data + start, &bytes, sizeof bytes);
}

void damson_envelope_write(int segment, const DamsonRequest *request, bool wants_pinned,
                           StringInfo out)
{
    bool has_snapshot = request->snapshot && request->snapshot->snapshot_type == SNAPSHOT_MVCC;
    pq_sendbyte(out, DAMSON_ENVELOPE_VERSION);
    pq_sendbyte(out, request->kind);
    pq_sendbyte(out, request->writes);
    pq_sendbyte(out, wants_pinned);
    pq_sendint32(out, has_snapshot ? request->snapshot->curcid : InvalidCommandId);
    /* Marked as used, so that the next statement gets a later id though nothing is written here. */
    CommandId current = GetCurrentCommandId(request->writes);
    pq_sendint32(out, request->command ? *request->command : current);
    pq_sendint32(out, current);
    pq_sendint64(out, GetCurrentTransactionStartTimestamp());
    write_view(out, segment, has_snapshot ? request->snapshot : NULL);
    write_string(out, GetUserNameFromId(GetUserId(), false));
    write_string(out, GetUserNameFromId(GetSessionUserId(), false));
    damson_write_settings(out);
}

DamsonEnvelope damson_envelope_read(char *bytes, int length)
{
    StringInfoData in = {.data = bytes, .len = length};
    DamsonEnvelope envelope;
    if (pq_getmsgbyte(&in) != DAMSON_ENVELOPE_VERSION)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("the request is from another version of Damson"),
                errhint("Run the same release on every node."));
    envelope.kind = pq_getmsgbyte(&in);
    envelope.writes = pq_getmsgbyte(&in);
    envelope.wants_pinned = pq_getmsgbyte(&in);
    envelope.snapshot_command = pq_getmsgint(&in, 4);
    envelope.write_command = pq_getmsgint(&in, 4);
    envelope.current_command = pq_getmsgint(&in, 4);
    envelope.transaction_start = pq_getmsgint64(&in);
    envelope.view_bytes = (int) pq_getmsgint(&in, 4);
    envelope.view = pq_getmsgbytes(&in, envelope.view_bytes);
    envelope.role = pq_getmsgrawstring(&in);
    envelope.session_role = pq_getmsgrawstring(&in);
    envelope.settings = in;
    return envelope;
}
