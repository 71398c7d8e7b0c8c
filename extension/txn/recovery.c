/* recovery.c: a decision can be read, and a prepared transaction finished, only in its own
 * database. So the monitor starts a worker there, the *resolver*, which makes one pass. */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "catalog/node.h"
#include "catalog/worker.h"
#include "compat/standby.h"
#include "txn/board.h"
#include "txn/decision.h"
#include "txn/greeting.h"
#include "txn/name.h"
#include "txn/recovery.h"
#include "txn/segment_facts.h"
#include "txn/view.h"

#define RESOLVER_PATIENCE_MS 3000

typedef struct {
    int segment;
    const char *text;
    const char *database;
    DamsonName name;
} Prepared;

typedef struct {
    BackgroundWorkerHandle *handle;
    char database[NAMEDATALEN];
} Resolver;

/* Those that the monitor has started, in TopMemoryContext. */
static List *resolvers;

/* Ours only. Returns whether all segments answered. */
static bool list_prepared(DamsonInquiry *inquiry, List **list)
{
    bool is_complete = true;
    *list = NIL;
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, "SELECT gid, database FROM pg_prepared_xacts");
    for (int segment = 0; segment < damson_node_segment_count(); segment++) {
        const PGresult *rows = damson_inquiry_answer(inquiry, segment);
        is_complete &= rows != NULL;
        for (int row = 0; row < PQntuples(rows); row++) {
            Prepared *prepared = palloc(sizeof *prepared);
            prepared->segment = segment;
            prepared->text = pstrdup(PQgetvalue(rows, row, 0));
            prepared->database = pstrdup(PQgetvalue(rows, row, 1));
            if (damson_parse_own_name(prepared->text, &prepared->name))
                *list = lappend(*list, prepared);
        }
    }
    return is_complete;
}

/* Finished, and no session is seeing to it. A successor's are not this server's to judge (21). */
static bool is_in_doubt(const Prepared *prepared, const DamsonView *view)
{
    if (prepared->name.run != view->run)
        return damson_timeline_of(prepared->name.run) <= damson_timeline_of(view->run);
    if (damson_counts_as_running(view, prepared->name.xid))
        return false;
    for (int number = 0; number < MaxBackends; number++)
        if (damson_read_post(number).xid == prepared->name.xid)
            return false;
    return true;
}

static bool has_resolver(const char *database)
{
    bool found = false;
    ListCell *cell;
    foreach (cell, resolvers) {
        Resolver *resolver = lfirst(cell);
        if (GetBackgroundWorkerPid(resolver->handle, &(pid_t){0}) != BGWH_STOPPED) {
            found |= strcmp(resolver->database, database) == 0;
            continue;
        }
        resolvers = foreach_delete_current(resolvers, cell);
        pfree(resolver->handle);
        pfree(resolver);
    }
    return found;
}

static void start_resolver(const char *database)
{
    BackgroundWorker worker = damson_describe_worker("damson resolver", "damson_resolver_main");
    strlcpy(worker.bgw_extra, database, sizeof worker.bgw_extra);
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    Resolver resolver;
    strlcpy(resolver.database, database, sizeof resolver.database);
    if (RegisterDynamicBackgroundWorker(&worker, &resolver.handle))
        resolvers = lappend(resolvers, memcpy(palloc(sizeof resolver), &resolver, sizeof resolver));
    else
        ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("could not start recovery in database \"%s\" yet", database),
                errhint("Raise \"max_worker_processes\"."));
    MemoryContextSwitchTo(caller);
}

/* Invariants 20 and 22: whether what the segments have not listed is gone for good. A standby that
 * is behind may have been promoted, while its old primary still answers. */
static bool are_replicated(DamsonInquiry *inquiry)
{
    bool all_are = true;
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, "SELECT damson._replicated_timeline()");
    for (int segment = 0; segment < damson_node_segment_count(); segment++) {
        const PGresult *answer = damson_inquiry_answer(inquiry, segment);
        if (answer && strtoul(PQgetvalue(answer, 0, 0), NULL, 10) >=
                          Max(1, damson_segment_facts(segment).timeline))
            continue;
        all_are = false;
        if (answer)
            damson_inquiry_doubt_host(inquiry, segment);
    }
    return all_are;
}

/* Invariant 5. */
static void note_settled(const List *list, const DamsonView *view)
{
    uint64 below = damson_view_xmin(view);
    ListCell *cell;
    foreach (cell, list) {
        const DamsonName *name = &((const Prepared *) lfirst(cell))->name;
        if (name->run != view->run)
            return;
        below = Min(below, name->xid);
    }
    damson_set_settled_below(below);
}

/* Having finished before the list was made, a transaction that is in it has rarely just been
 * committed by its session. That only costs a resolver with nothing to do. */
bool damson_start_recovery(DamsonInquiry *inquiry, const DamsonView *view)
{
    List *list;
    bool found = false;
    bool is_complete = list_prepared(inquiry, &list);
    if (are_replicated(inquiry) && is_complete)
        note_settled(list, view);
    ListCell *cell;
    foreach (cell, list) {
        const Prepared *prepared = lfirst(cell);
        if (!is_in_doubt(prepared, view))
            continue;
        found = true;
        if (!has_resolver(prepared->database))
            start_resolver(prepared->database);
    }
    return found;
}

static void resolve(DamsonInquiry *inquiry, const Prepared *prepared, bool may_commit)
{
    if (damson_inquiry_answer(inquiry, prepared->segment) == NULL)
        return;
    bool commits = damson_was_committed(prepared->text);
    const char *command =
        psprintf("%s PREPARED '%s'", commits ? "COMMIT" : "ROLLBACK", prepared->text);
    if (commits && !may_commit) {
        ereport(LOG, errmsg("could not yet run %s on segment %d", command, prepared->segment),
                errdetail("The coordinator's synchronous standby may lack the decision."));
        return;
    }
    damson_inquiry_ask(inquiry, prepared->segment, command);
    if (damson_inquiry_answer(inquiry, prepared->segment))
        ereport(LOG,
                errmsg("recovered a transaction on segment %d: %s", prepared->segment, command));
    else
        ereport(LOG, errmsg("could not yet run %s on segment %d", command, prepared->segment),
                errdetail_internal("%s", damson_inquiry_fault(inquiry, prepared->segment)));
}

void damson_resolver_main(Datum unused)
{
    const char *database = MyBgworkerEntry->bgw_extra;
    damson_start_working(database);
    StartTransactionCommand();
    DamsonInquiry *inquiry = damson_inquiry_begin(database, RESOLVER_PATIENCE_MS);
    damson_inquiry_connect(inquiry);

    /* The view comes before the decisions (invariant 4), and the greeting before any commit (8). */
    const DamsonView *view = damson_latest_view();
    bool may_commit = damson_await_standby(GetFlushRecPtr(NULL), RESOLVER_PATIENCE_MS); /* 18 */
    damson_inquiry_ask(inquiry, DAMSON_ALL_SEGMENTS, damson_catch_up_command(view));
    List *list;
    list_prepared(inquiry, &list);
    ListCell *cell;
    foreach (cell, list) {
        const Prepared *prepared = lfirst(cell);
        if (strcmp(prepared->database, database) == 0 && is_in_doubt(prepared, view))
            resolve(inquiry, prepared, may_commit);
    }
    CommitTransactionCommand();
}
