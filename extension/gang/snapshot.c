#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "gang/commands.h"
#include "gang/dispatch.h"
#include "gang/isolation.h"
#include "gang/snapshot.h"

static struct {
    Snapshot snapshot;
    CommandId command; /* the coordinator's */
    SubTransactionId savepoint;
} pin;

/* Of the running request. */
static CommandId snapshot_command;
static bool runs_pinned;

static void unpin(void)
{
    if (pin.snapshot)
        UnregisterSnapshotFromOwner(pin.snapshot, TopTransactionResourceOwner);
    pin.snapshot = NULL;
}

static void unpin_with_transaction(XactEvent event, void *unused)
{
    unpin();
}

static void unpin_with_savepoint(SubXactEvent event, SubTransactionId savepoint,
                                 SubTransactionId parent, void *unused)
{
    if (event != SUBXACT_EVENT_START_SUB && pin.savepoint >= savepoint)
        unpin();
}

/* The coordinator sees from the connection's status that a block is open. */
void damson_keep_transaction_open(void)
{
    if (!IsTransactionBlock())
        BeginTransactionBlock();
}

void damson_pin_snapshot(void)
{
    static bool follows_transactions;
    damson_keep_transaction_open();
    if (!follows_transactions) {
        RegisterXactCallback(unpin_with_transaction, NULL);
        RegisterSubXactCallback(unpin_with_savepoint, NULL);
        follows_transactions = true;
    }
    unpin();
    pin.snapshot = RegisterSnapshotOnOwner(GetActiveSnapshot(), TopTransactionResourceOwner);
    pin.command = snapshot_command;
    pin.savepoint = GetCurrentSubTransactionId();
}

static void push_at(Snapshot snapshot, CommandId command)
{
    PushCopiedSnapshot(snapshot);
    GetActiveSnapshot()->curcid = command;
}

void damson_refresh_snapshot(void)
{
    damson_keep_transaction_open();
    if (IsolationUsesXactSnapshot() || runs_pinned)
        return;
    CommandId command = GetActiveSnapshot()->curcid;
    PopActiveSnapshot();
    push_at(damson_isolation.snapshot(true), command);
}

void damson_push_request_snapshot(const DamsonEnvelope *envelope)
{
    bool sees_all = envelope->snapshot_command == InvalidCommandId;
    if (sees_all)
        CommandCounterIncrement();
    snapshot_command = envelope->snapshot_command;
    runs_pinned = envelope->wants_pinned && pin.snapshot && pin.command == snapshot_command;
    push_at(runs_pinned ? pin.snapshot : damson_isolation.snapshot(false),
            sees_all ? GetCurrentCommandId(false) : damson_local_command(snapshot_command));
}
