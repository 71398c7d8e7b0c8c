#include "postgres.h"

/* Only for struct Port, which is not used here, would libpq.h need the headers of Kerberos. */
#undef ENABLE_GSS

#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "libpq/pqmq.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "jobs/messages.h"

#define MAX_NOTICE_BYTES (1024 * 1024)

static StringInfoData notices, last_error;

static int put_message(char type, const char *bytes, size_t length)
{
    if (type != 'E' && (type != 'N' || notices.len > MAX_NOTICE_BYTES))
        return 0;
    StringInfo out = type == 'E' ? &last_error : &notices;
    if (type == 'E')
        resetStringInfo(out);
    pq_sendint32(out, length);
    appendBinaryStringInfo(out, bytes, (int) length);
    return 0;
}

static void put_message_at_once(char type, const char *bytes, size_t length)
{
    put_message(type, bytes, length);
}

static void reset(void)
{
}

static int flush(void)
{
    return 0;
}

static bool is_pending(void)
{
    return false;
}

void damson_collect_messages(void)
{
    static const PQcommMethods collector = {.comm_reset = reset,
                                            .flush = flush,
                                            .flush_if_writable = flush,
                                            .is_send_pending = is_pending,
                                            .putmessage = put_message,
                                            .putmessage_noblock = put_message_at_once};
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    initStringInfo(&notices);
    initStringInfo(&last_error);
    MemoryContextSwitchTo(caller);
    PqCommMethods = &collector;
    whereToSendOutput = DestRemote;
    FrontendProtocol = PG_PROTOCOL_LATEST;
}

int damson_notice_mark(void)
{
    return notices.len;
}

void damson_forget_notices_from(int mark)
{
    notices.len = mark;
}

void damson_take_notices(StringInfo out)
{
    if (out->len <= MAX_NOTICE_BYTES)
        appendBinaryStringInfo(out, notices.data, notices.len);
    resetStringInfo(&notices);
}

void damson_take_error(StringInfo out)
{
    appendBinaryStringInfo(out, last_error.data, last_error.len);
    resetStringInfo(&last_error);
}

static ErrorData next_message(StringInfo messages)
{
    ErrorData report;
    StringInfoData message = {.len = (int) pq_getmsgint(messages, 4)};
    message.data = unconstify(char *, pq_getmsgbytes(messages, message.len));
    pq_parse_errornotice(&message, &report);
    report.elevel = Min(report.elevel, ERROR);
    return report;
}

void damson_raise_messages(StringInfo messages)
{
    while (messages->cursor < messages->len) {
        ErrorData report = next_message(messages);
        ThrowErrorData(&report);
    }
}

int damson_message_code(const StringInfoData *messages)
{
    StringInfoData copy = *messages;
    return copy.len > 0 ? next_message(&copy).sqlerrcode : 0;
}
