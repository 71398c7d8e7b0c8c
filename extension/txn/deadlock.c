#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "catalog/node.h"
#include "gang/roster.h"
#include "txn/deadlock.h"

#define COORDINATOR (-1)

/* Whoever holds a page or extends a relation waits for nobody. */
#define WAITS_QUERY                                                                                \
    "SELECT w.pid, " DAMSON_SESSION_OF("w") ", h.pid, " DAMSON_SESSION_OF(                         \
        "h") ", "                                                                                  \
             "(extract(epoch FROM waitstart) * 1000000)::int8 "                                    \
             "FROM pg_locks JOIN pg_stat_activity w USING (pid), unnest(pg_blocking_pids(w.pid)) " \
             "blocker "                                                                            \
             "JOIN pg_stat_activity h ON h.pid = blocker "                                         \
             "WHERE NOT granted AND locktype NOT IN ('page', 'extend') "                           \
             "AND waitstart < clock_timestamp() - interval '%d ms'"

/* A session is the vertex of its coordinator's process. A segment's own processes, such as movers,
 * are vertices of their own. */
typedef struct {
    int node;
    int pid;
} Vertex;

typedef struct {
    int node;
    Vertex waiter;
    Vertex holder;
    int64 since;
} Wait;

static bool same_vertex(Vertex a, Vertex b)
{
    return a.node == b.node && a.pid == b.pid;
}

static List *add_wait(List *waits, Wait wait)
{
    if (same_vertex(wait.waiter, wait.holder))
        return waits;
    return lappend(waits, memcpy(palloc(sizeof wait), &wait, sizeof wait));
}

/* Read without a lock: a wait that is not real will not be seen twice. */
static List *coordinator_waits(void)
{
    List *waits = NIL;
    for (int number = 0; number < MaxBackends; number++) {
        PGPROC *process = GetPGProcByNumber(number);
        const PGPROC *leader = process->lockGroupLeader;
        int pid = leader ? leader->pid : process->pid;
        TimestampTz since = (TimestampTz) pg_atomic_read_u64(&process->waitStart);
        if (since == 0 ||
            !TimestampDifferenceExceeds(since, GetCurrentTimestamp(), DeadlockTimeout))
            continue;
        ArrayType *holders =
            DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(pid)));
        for (int i = 0; i < ArrayGetNItems(ARR_NDIM(holders), ARR_DIMS(holders)); i++)
            waits = add_wait(waits, (Wait){COORDINATOR,
                                           {COORDINATOR, pid},
                                           {COORDINATOR, ((int32 *) ARR_DATA_PTR(holders))[i]},
                                           since});
    }
    return waits;
}

/* The column has the process, and the next one its session. */
static Vertex read_vertex(const PGresult *rows, int row, int column, int segment)
{
    bool is_session = !PQgetisnull(rows, row, column + 1);
    return (Vertex){is_session ? COORDINATOR : segment,
                    (int) strtol(PQgetvalue(rows, row, column + is_session), NULL, 10)};
}

static List *gather_waits(DamsonInquiry *inquiry)
{
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, psprintf(WAITS_QUERY, DeadlockTimeout));
    List *waits = coordinator_waits();
    for (int segment = 0; segment < damson_node_segment_count(); segment++) {
        const PGresult *rows = damson_inquiry_answer(inquiry, segment);
        for (int row = 0; row < PQntuples(rows); row++)
            waits = add_wait(waits, (Wait){segment, read_vertex(rows, row, 0, segment),
                                           read_vertex(rows, row, 2, segment),
                                           strtoll(PQgetvalue(rows, row, 4), NULL, 10)});
    }
    return waits;
}

static List *waits_in_both(const List *first, const List *second)
{
    List *waits = NIL;
    ListCell *one, *other;
    foreach (one, first) {
        foreach (other, second) {
            const Wait *a = lfirst(one), *b = lfirst(other);
            if (a->node == b->node && a->since == b->since && same_vertex(a->waiter, b->waiter) &&
                same_vertex(a->holder, b->holder)) {
                waits = lappend(waits, lfirst(one));
                break;
            }
        }
    }
    return waits;
}

static int position_of_waiter(const List *waits, Vertex waiter)
{
    ListCell *cell;
    foreach (cell, waits)
        if (same_vertex(((const Wait *) lfirst(cell))->waiter, waiter))
            return foreach_current_index(cell);
    return -1;
}

/* Follows waits until it meets its own path, and drops those that lead nowhere. */
static List *find_cycle(List **waits)
{
    List *path = NIL;
    while (*waits != NIL) {
        if (path == NIL)
            path = list_make1(linitial(*waits));
        Wait *last = llast(path);
        int start = position_of_waiter(path, last->holder);
        if (start >= 0)
            return list_copy_tail(path, start);
        int next = position_of_waiter(*waits, last->holder);
        if (next >= 0) {
            path = lappend(path, list_nth(*waits, next));
        } else {
            *waits = list_delete_ptr(*waits, last);
            path = list_delete_last(path);
        }
    }
    return NIL;
}

static bool is_within_one_node(const List *cycle)
{
    ListCell *cell;
    foreach (cell, cycle)
        if (((const Wait *) lfirst(cell))->node != ((const Wait *) linitial(cycle))->node)
            return false;
    return true;
}

/* One that waits for a lock on the coordinator would not notice its verdict. */
static const DamsonWaiter *choose_victim(const List *cycle, const List *waiters)
{
    const DamsonWaiter *victim = NULL;
    ListCell *cell;
    foreach (cell, waiters) {
        const DamsonWaiter *waiter = lfirst(cell);
        int at = position_of_waiter(cycle, (Vertex){COORDINATOR, waiter->pid});
        if (at >= 0 && ((const Wait *) list_nth(cycle, at))->node != COORDINATOR &&
            (victim == NULL || waiter->transaction_start > victim->transaction_start))
            victim = waiter;
    }
    return victim;
}

static const char *vertex_name(Vertex vertex)
{
    return vertex.node == COORDINATOR ? psprintf("%d", vertex.pid)
                                      : psprintf("%d of segment %d", vertex.pid, vertex.node);
}

static const char *describe(const List *cycle)
{
    StringInfoData text;
    initStringInfo(&text);
    ListCell *cell;
    foreach (cell, cycle) {
        const Wait *wait = lfirst(cell);
        appendStringInfo(&text, "%sProcess %s waits on %s; blocked by process %s.",
                         text.len > 0 ? "\n" : "", vertex_name(wait->waiter),
                         wait->node == COORDINATOR ? "the coordinator"
                                                   : psprintf("segment %d", wait->node),
                         vertex_name(wait->holder));
    }
    return text.data;
}

void damson_break_deadlocks(DamsonInquiry *inquiry)
{
    List *waits = gather_waits(inquiry);
    if (find_cycle(&waits) == NIL)
        return;
    /* Between the two looks, so that it has each member's wait, however recent. */
    const List *waiters = damson_roster_waiters(0);
    waits = waits_in_both(waits, gather_waits(inquiry));
    for (List *cycle; (cycle = find_cycle(&waits)) != NIL;) {
        const DamsonWaiter *victim =
            is_within_one_node(cycle) ? NULL : choose_victim(cycle, waiters);
        if (victim == NULL) {
            waits = list_difference_ptr(waits, cycle);
            continue;
        }
        damson_roster_condemn(victim, describe(cycle));
        for (int at; (at = position_of_waiter(waits, (Vertex){COORDINATOR, victim->pid})) >= 0;)
            waits = list_delete_nth_cell(waits, at);
    }
}
