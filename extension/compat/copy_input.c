#include "postgres.h"

#include "commands/progress.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/datetime.h"
#include "utils/memutils.h"

#include "compat/copy_input.h"

/* From libpq/libpq.h, which cannot be included without Kerberos's and OpenSSL's headers. */
#define PQ_SMALL_MESSAGE_LIMIT 10000
#define PQ_LARGE_MESSAGE_LIMIT (MaxAllocSize - 1)
extern void pq_startmsgread(void);
extern void pq_endmsgread(void);
extern int pq_peekbyte(void);
extern int pq_getbyte(void);
extern int pq_getmessage(StringInfo s, int maxlen);

CopyFromState damson_inserting_copy(void)
{
    const ErrorContextCallback *innermost = error_context_stack;
    return innermost && innermost->callback == CopyFromErrorCallback ? innermost->arg : NULL;
}

bool damson_copy_is_plain(CopyFromState state)
{
#if PG_VERSION_NUM >= 160000
    if (state->opts.default_print)
        return false;
#endif
#if PG_VERSION_NUM >= 170000
    if (state->opts.on_error != COPY_ON_ERROR_STOP)
        return false;
#endif
    return !state->opts.binary && !state->opts.convert_selectively && !state->whereClause &&
           state->copy_src != COPY_CALLBACK && state->file_encoding == PG_UTF8 &&
           GetDatabaseEncoding() == PG_UTF8 && !state->raw_reached_eof &&
           (state->eol_type == EOL_NL || state->eol_type == EOL_CRNL);
}

bool damson_z_is_utc(void)
{
    char name[] = "z";
    int offset;
    pg_tz *zone;
#if PG_VERSION_NUM >= 160000
    int kind;
    DateTimeErrorExtra extra;
    if (DecodeTimezoneAbbrev(0, name, &kind, &offset, &zone, &extra) != 0)
        return false;
#else
    int kind = DecodeTimezoneAbbrev(0, name, &offset, &zone);
#endif
    return kind == TZ && offset == 0;
}

/* Without a conversion, the raw buffer and the input buffer are one. */
void damson_divert_input(DamsonCopyInput *input, CopyFromState state, MemoryContext memory,
                         copy_data_source_cb callback)
{
    size_t bytes = state->raw_buf_len - state->input_buf_index;
    char *buffered = MemoryContextAlloc(memory, bytes);
    *input = (DamsonCopyInput){.state = state, .source = state->copy_src};
    damson_unread_input(input, memcpy(buffered, state->raw_buf + state->input_buf_index, bytes),
                        bytes);
    state->raw_buf_index = state->raw_buf_len = 0;
    state->input_buf_index = state->input_buf_len = 0;
    state->raw_buf[0] = '\0';
    state->copy_src = COPY_CALLBACK;
    state->data_source_cb = callback;
}

static _Noreturn void report_lost_client(void)
{
    ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("unexpected EOF on client connection with an open transaction"));
}

/* Reads the next message and returns its kind, or 0 if it ends the input and `may_end` is false. A
 * cancel in the middle of one would lose the protocol's place. */
static int receive_message(StringInfo body, bool may_end)
{
    HOLD_CANCEL_INTERRUPTS();
    pq_startmsgread();
    int kind = pq_peekbyte();
    if (kind == EOF)
        report_lost_client();
    if (kind == '\0' || strchr("dcfHS", kind) == NULL)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("unexpected message type 0x%02X during COPY from stdin", kind));
    if (!may_end && (kind == 'c' || kind == 'f')) {
        pq_endmsgread();
        kind = 0;
    } else if (pq_getbyte() == EOF ||
               pq_getmessage(body, kind == 'd' ? PQ_LARGE_MESSAGE_LIMIT : PQ_SMALL_MESSAGE_LIMIT)) {
        report_lost_client();
    }
    RESUME_CANCEL_INTERRUPTS();
    return kind;
}

/* The client's last message stays unread, so that what it says comes after all the lines. */
static size_t read_from_client(DamsonCopyInput *input, char *room, size_t room_bytes)
{
    StringInfo body = input->state->fe_msgbuf;
    if (body->cursor >= body->len) {
        int kind = receive_message(body, false);
        input->has_ended = kind == 0;
        if (kind != 'd')
            body->cursor = body->len;
    }
    size_t bytes = Min(room_bytes, (size_t) (body->len - body->cursor));
    pq_copymsgbytes(body, room, (int) bytes);
    return bytes;
}

static void receive_last_message(StringInfo body)
{
    if (receive_message(body, true) == 'f')
        ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
                errmsg("COPY from stdin failed: %s", pq_getmsgstring(body)));
}

/* No more at once than PostgreSQL would wait for, since a cancel does not interrupt it. */
static size_t read_from_file(DamsonCopyInput *input, char *room, size_t room_bytes)
{
    size_t bytes = fread(room, 1, Min(room_bytes, RAW_BUF_SIZE), input->state->copy_file);
    if (ferror(input->state->copy_file))
        ereport(ERROR, errcode_for_file_access(), errmsg("could not read from COPY file: %m"));
    input->has_ended = bytes == 0;
    return bytes;
}

static size_t take_unread(DamsonCopyInput *input, char *room, size_t room_bytes)
{
    size_t bytes = Min(room_bytes, input->unread_bytes);
    if (bytes > 0)
        memcpy(room, input->unread, bytes);
    input->unread += bytes;
    input->unread_bytes -= bytes;
    return bytes;
}

size_t damson_read_input(DamsonCopyInput *input, char *room, size_t room_bytes)
{
    size_t bytes = take_unread(input, room, room_bytes);
    while (bytes < room_bytes && !input->has_ended) {
        CHECK_FOR_INTERRUPTS();
        bytes += input->source == COPY_FRONTEND
                     ? read_from_client(input, room + bytes, room_bytes - bytes)
                     : read_from_file(input, room + bytes, room_bytes - bytes);
    }
    input->state->bytes_processed += bytes;
    pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED,
                                 (int64) input->state->bytes_processed);
    return bytes;
}

void damson_unread_input(DamsonCopyInput *input, const char *bytes, size_t length)
{
    Assert(input->unread_bytes == 0);
    input->unread = bytes;
    input->unread_bytes = length;
    input->state->bytes_processed -= length;
}

/* After an end marker PostgreSQL skips the client's other messages, but only if it knows that it is
 * reading from one. */
static void put_before_message(DamsonCopyInput *input)
{
    StringInfo old = input->state->fe_msgbuf;
    MemoryContext caller = MemoryContextSwitchTo(input->state->copycontext);
    StringInfo joined = makeStringInfo();
    appendBinaryStringInfo(joined, input->unread, (int) input->unread_bytes);
    appendBinaryStringInfo(joined, old->data + old->cursor, old->len - old->cursor);
    MemoryContextSwitchTo(caller);
    input->state->fe_msgbuf = joined;
    input->unread_bytes = 0;
}

int damson_serve_input(DamsonCopyInput *input, void *room, int room_bytes)
{
    size_t bytes = take_unread(input, room, room_bytes);
    if (input->source == COPY_FRONTEND && bytes == 0)
        receive_last_message(input->state->fe_msgbuf);
    else if (input->source == COPY_FRONTEND)
        put_before_message(input);
    if (input->unread_bytes == 0)
        input->state->copy_src = input->source;
    return (int) bytes;
}
