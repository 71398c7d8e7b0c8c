#include "postgres.h"

#include "access/transam.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "compat/calls.h"
#include "table/removal.h"
#include "table/stripe_files.h"

#define IDS_AT_ONCE 512

typedef enum { STRIPE_ON_ABORT, STRIPE_ON_COMMIT, FOLDER_ON_COMMIT } RemovalKind;

typedef struct Removal {
    struct Removal *older;
    RemovalKind kind;
    uint64 id;
    SubTransactionId savepoint; /* these only grow, so an inner one is never less than its outer */
    TransactionId transaction;  /* set once it is prepared */
} Removal;

static Removal *current;
static Removal *prepared;

static void schedule(RemovalKind kind, uint64 id)
{
    Removal *removal = MemoryContextAlloc(TopMemoryContext, sizeof *removal);
    *removal = (Removal){
        .older = current, .kind = kind, .id = id, .savepoint = GetCurrentSubTransactionId()};
    current = removal;
}

void damson_remove_on_abort(uint64 stripe_id)
{
    schedule(STRIPE_ON_ABORT, stripe_id);
}

void damson_remove_on_commit(uint64 stripe_id)
{
    schedule(STRIPE_ON_COMMIT, stripe_id);
}

void damson_remove_folder_on_commit(Oid database)
{
    schedule(FOLDER_ON_COMMIT, database);
}

/* Takes the newest entries off the list for as long as they are of `transaction` and were made
 * since `savepoint` began. Allocates nothing. */
static void settle(Removal **list, TransactionId transaction, SubTransactionId savepoint,
                   bool committed)
{
    uint64 ids[IDS_AT_ONCE];
    uint32 count = 0;
    while (*list && (*list)->transaction == transaction && (*list)->savepoint >= savepoint) {
        Removal removal = **list;
        pfree(*list);
        *list = removal.older;
        if (committed == (removal.kind == STRIPE_ON_ABORT))
            continue;
        if (removal.kind == FOLDER_ON_COMMIT)
            damson_remove_stripe_folder((Oid) removal.id);
        else
            ids[count++] = removal.id;
        if (count == IDS_AT_ONCE) {
            damson_remove_stripe_files(ids, count);
            count = 0;
        }
    }
    damson_remove_stripe_files(ids, count);
}

static void keep_for_prepared(TransactionId transaction)
{
    while (current) {
        Removal *removal = current;
        current = removal->older;
        removal->transaction = transaction;
        removal->older = prepared;
        prepared = removal;
    }
}

/* After a long sleep the commit log may no longer know a transaction. */
static bool is_forgotten(TransactionId transaction)
{
    return TransactionIdPrecedes(transaction, TransamVariables->oldestClogXid) ||
           TransactionIdFollowsOrEquals(transaction, ReadNextTransactionId());
}

static void settle_prepared(void)
{
    Removal **link = &prepared;
    while (*link) {
        Removal *removal = *link;
        TransactionId transaction = removal->transaction;
        if (is_forgotten(transaction)) {
            *link = removal->older;
            pfree(removal);
        } else if (TransactionIdIsInProgress(transaction)) {
            while (*link && (*link)->transaction == transaction)
                link = &(*link)->older;
        } else {
            settle(link, transaction, TopSubTransactionId, TransactionIdDidCommit(transaction));
        }
    }
}

void damson_removal_end_transaction(XactEvent event)
{
    if (event == XACT_EVENT_PRE_COMMIT)
        settle_prepared();
    else if (event == XACT_EVENT_PREPARE)
        keep_for_prepared(GetTopTransactionIdIfAny());
    else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
        settle(&current, InvalidTransactionId, TopSubTransactionId, event == XACT_EVENT_COMMIT);
}

void damson_removal_end_savepoint(SubXactEvent event, SubTransactionId savepoint)
{
    if (event == SUBXACT_EVENT_ABORT_SUB)
        settle(&current, InvalidTransactionId, savepoint, false);
}
