#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "compat/calls.h"
#include "gang/commands.h"

typedef enum { COORDINATOR, LOCAL } Side;

/* Commands whose ids are consecutive on both sides. */
typedef struct {
    CommandId first[2];
    uint32 length;
} Run;

/* In ascending order, in the memory of the transaction that it names. */
static struct {
    LocalTransactionId transaction;
    Run *runs;
    size_t count, capacity;
    CommandId next; /* the coordinator's first command without an id */
} map;

static Run *run_starting_at(CommandId local)
{
    if (map.count > 0) {
        Run *last = &map.runs[map.count - 1];
        if (last->first[LOCAL] + last->length == local)
            return last;
    }
    if (map.count == map.capacity) {
        size_t capacity = Max(16, map.capacity * 2);
        size_t bytes = capacity * sizeof(Run);
        map.runs = map.runs ? repalloc_huge(map.runs, bytes)
                            : MemoryContextAlloc(TopTransactionContext, bytes);
        map.capacity = capacity;
    }
    map.runs[map.count] = (Run){.first = {map.next, local}};
    return &map.runs[map.count++];
}

void damson_follow_commands(CommandId current)
{
    if (map.transaction != damson_own_transaction()) {
        memset(&map, 0, sizeof map);
        map.transaction = damson_own_transaction();
    }
    CommandCounterIncrement();
    while (map.next <= current) {
        CHECK_FOR_INTERRUPTS();
        run_starting_at(GetCurrentCommandId(true))->length++;
        if (map.next++ < current)
            CommandCounterIncrement();
    }
}

static CommandId translate(CommandId command, Side from, Side to)
{
    if (map.transaction != damson_own_transaction() || map.count == 0)
        elog(ERROR, "no request has arrived in this transaction");
    size_t low = 0, high = map.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (map.runs[middle].first[from] <= command)
            low = middle;
        else
            high = middle;
    }
    const Run *run = &map.runs[low];
    return run->first[to] + Min(command - run->first[from], run->length - 1);
}

CommandId damson_local_command(CommandId coordinator)
{
    return translate(coordinator, COORDINATOR, LOCAL);
}

CommandId damson_coordinator_command(CommandId local)
{
    return translate(local, LOCAL, COORDINATOR);
}
