#include "postgres.h"

#include <poll.h>

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/node.h"
#include "gang/dial.h"
#include "gang/inquiry.h"

/* A signal that comes just before the sleep does not end it. */
#define LONGEST_SLEEP_MS 100

typedef struct {
    PGconn *pg;
    int segment;
    uint32 serial;
    short awaited; /* the socket's events, or 0 if it has nothing to do */
    bool redials;
    PGresult *answer;
    char fault[256];
} Line;

struct DamsonInquiry {
    MemoryContextCallback on_reset;
    const char *database;
    int patience_ms;
    int line_count; /* those that are in use */
    Line lines[DAMSON_MAX_SEGMENTS];
};

static void drop(Line *line, const char *fault)
{
    strlcpy(line->fault, fault, sizeof line->fault);
    line->fault[strcspn(line->fault, "\n")] = '\0';
    damson_hang_up(line->pg);
    PQclear(line->answer);
    line->pg = NULL;
    line->answer = NULL;
    line->awaited = 0;
    line->redials = false;
}

static void drop_all(void *inquiry)
{
    for (int segment = 0; segment < DAMSON_MAX_SEGMENTS; segment++)
        drop(&((DamsonInquiry *) inquiry)->lines[segment], "");
}

DamsonInquiry *damson_inquiry_begin(const char *database, int patience_ms)
{
    DamsonInquiry *inquiry = palloc0(sizeof *inquiry);
    inquiry->on_reset = (MemoryContextCallback){.func = drop_all, .arg = inquiry};
    inquiry->database = pstrdup(database);
    inquiry->patience_ms = patience_ms;
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &inquiry->on_reset);
    return inquiry;
}

void damson_inquiry_set_patience(DamsonInquiry *inquiry, int patience_ms)
{
    inquiry->patience_ms = patience_ms;
}

static void give_up(Line *line)
{
    damson_pass_over_host(line->segment, line->pg);
    drop(line, "It did not answer in time.");
}

/* Calls `step` whenever a line's socket is ready, until none has anything to do. */
static void drive(DamsonInquiry *inquiry, void (*step)(Line *))
{
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), inquiry->patience_ms);
    for (;;) {
        struct pollfd sockets[DAMSON_MAX_SEGMENTS];
        Line *lines[DAMSON_MAX_SEGMENTS];
        nfds_t count = 0;
        for (int segment = 0; segment < inquiry->line_count; segment++) {
            Line *line = lines[count] = &inquiry->lines[segment];
            if (line->awaited)
                sockets[count++] = (struct pollfd){PQsocket(line->pg), line->awaited, 0};
        }
        if (count == 0)
            return;
        long left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
        poll(sockets, count, (int) Min(left_ms, LONGEST_SLEEP_MS));
        CHECK_FOR_INTERRUPTS();
        for (nfds_t i = 0; i < count; i++) {
            if (sockets[i].revents)
                step(lines[i]);
            else if (left_ms == 0)
                give_up(lines[i]);
        }
    }
}

static void step_connection(Line *line)
{
    PostgresPollingStatusType status = PQconnectPoll(line->pg);
    line->awaited = status == PGRES_POLLING_OK        ? 0
                    : status == PGRES_POLLING_READING ? POLLIN
                                                      : POLLOUT;
    const char *fault = status == PGRES_POLLING_FAILED ? PQerrorMessage(line->pg)
                        : status == PGRES_POLLING_OK   ? damson_end_dialing(line->segment, line->pg)
                                                       : NULL;
    if (fault)
        drop(line, fault);
}

static void ignore_notice(void *unused, const PGresult *notice)
{
}

void damson_inquiry_connect(DamsonInquiry *inquiry)
{
    int count = damson_node_segment_count();
    while (inquiry->line_count > count)
        drop(&inquiry->lines[--inquiry->line_count], "It has left the cluster.");
    inquiry->line_count = count;
    for (int segment = 0; segment < count; segment++) {
        Line *line = &inquiry->lines[segment];
        if (line->redials || line->serial != damson_node_serial(segment))
            drop(line, "");
        if (line->pg)
            continue;
        const char *fault;
        line->segment = segment;
        line->serial = damson_node_serial(segment);
        line->pg = damson_start_dialing(segment, inquiry->database, "damson inquiry", &fault);
        line->awaited = POLLOUT;
        PQsetNoticeReceiver(line->pg, ignore_notice, NULL);
        if (PQstatus(line->pg) == CONNECTION_BAD)
            drop(line, fault ? fault : PQerrorMessage(line->pg));
    }
    drive(inquiry, step_connection);
}

static void step_answer(Line *line)
{
    if (!PQconsumeInput(line->pg))
        drop(line, PQerrorMessage(line->pg));
    while (line->awaited && !PQisBusy(line->pg)) {
        PGresult *result = PQgetResult(line->pg);
        if (result == NULL) {
            line->awaited = 0;
            return;
        }
        PQclear(line->answer);
        line->answer = result;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            drop(line, PQresultErrorMessage(result));
    }
}

void damson_inquiry_ask(DamsonInquiry *inquiry, int segment, const char *sql)
{
    for (int at = 0; at < inquiry->line_count; at++) {
        Line *line = &inquiry->lines[at];
        if (line->pg == NULL || (segment != DAMSON_ALL_SEGMENTS && segment != at))
            continue;
        line->awaited = POLLIN;
        if (!PQsendQuery(line->pg, sql))
            drop(line, PQerrorMessage(line->pg));
    }
    drive(inquiry, step_answer);
}

void damson_inquiry_doubt_host(DamsonInquiry *inquiry, int segment)
{
    Line *line = &inquiry->lines[segment];
    damson_pass_over_host(segment, line->pg);
    line->redials = true;
}

const PGresult *damson_inquiry_answer(const DamsonInquiry *inquiry, int segment)
{
    return inquiry->lines[segment].answer;
}

const char *damson_inquiry_fault(const DamsonInquiry *inquiry, int segment)
{
    return inquiry->lines[segment].fault;
}
