#include "exec/room.h"

#include "exec/scheduler.h"
#include "exec/tape.h"

#define FLOORS_THAT_FIT_MEMORY 4

/* A task must be able to hold more than it reads at a time. */
#define LEAST_TASK_CHUNKS 8

struct DmLoan {
    DmArena arena;
    DmLoan *next;
    DmLoan *next_returned;
};

void dm_add_claimant(DmSite site)
{
    site.query->claimant_count++;
}

void dm_claim(DmOperator *op, DmLocal *local, uint64_t bytes)
{
    uint64_t change = bytes - local->claimed_bytes; /* wraps if it shrinks */
    if (change == 0)
        return;
    local->claimed_bytes = bytes;
    op->claimed_bytes += change;
    op->query->claimed_bytes += change;
}

uint64_t dm_room_bytes(const DmOperator *op)
{
    const DmQuery *query = op->query;
    uint64_t limit_bytes = query->config.memory_limit_bytes;
    uint64_t own_bytes = op->claimed_bytes;
    uint64_t claimed_bytes = query->claimed_bytes;
    uint64_t used_bytes = query->budget.used_bytes;
    uint64_t all_bytes = DM_MAX(own_bytes, DM_MAX(claimed_bytes, used_bytes));
    uint64_t left_bytes = limit_bytes - DM_MIN(all_bytes - own_bytes, limit_bytes);
    return DM_MAX(left_bytes / 3 * 2, limit_bytes / FLOORS_THAT_FIT_MEMORY / query->claimant_count);
}

bool dm_must_spill(DmOperator *op, DmWorker *worker, uint64_t bytes)
{
    DmLocal *local = dm_local(op, worker);
    dm_claim(op, local, bytes);
    uint64_t room_bytes = dm_room_bytes(op);
    if (op->claimed_bytes <= room_bytes || bytes < room_bytes / op->worker_count / 2)
        return false;
    local->counters.memory_bytes = DM_MAX(local->counters.memory_bytes, bytes);
    return true;
}

uint64_t dm_claim_for_tasks(DmOperator *op, uint32_t task_count)
{
    for (uint32_t worker = 0; worker < op->worker_count; worker++)
        dm_claim(op, &op->locals[worker], 0);
    uint64_t room_bytes = dm_room_bytes(op);
    dm_claim(op, op->locals, room_bytes);
    uint32_t at_once = DM_MIN(task_count, op->worker_count);
    assert(at_once > 0);
    return DM_MAX(room_bytes / at_once, LEAST_TASK_CHUNKS * dm_chunk_bytes(op));
}

DmArena *dm_borrow_arena(DmOperator *op, DmWorker *worker)
{
    DmLocal *local = dm_local(op, worker);
    DmLoan *loan = local->returned_loans;
    if (loan) {
        local->returned_loans = loan->next_returned;
    } else {
        loan = DM_NEW(&local->kept, DmLoan);
        *loan = (DmLoan){.arena.budget = local->kept.budget, .next = local->loans};
        local->loans = loan;
    }
    return &loan->arena;
}

void dm_return_arena(DmOperator *op, DmWorker *worker, DmArena *arena)
{
    DmLocal *local = dm_local(op, worker);
    DmLoan *loan = (DmLoan *) arena;
    dm_arena_release(arena);
    loan->next_returned = local->returned_loans;
    local->returned_loans = loan;
}

uint64_t dm_borrowed_bytes(const DmLocal *local)
{
    uint64_t bytes = 0;
    for (const DmLoan *loan = local->loans; loan; loan = loan->next)
        bytes += loan->arena.held_bytes;
    return bytes;
}

void dm_give_up_room(DmOperator *op, DmLocal *local)
{
    for (DmLoan *loan = local->loans; loan; loan = loan->next)
        dm_arena_release(&loan->arena);
    local->loans = local->returned_loans = NULL;
    dm_claim(op, local, 0);
}

uint64_t dm_hash_seed(const DmOperator *op, uint32_t depth)
{
    return op->query->config.hash_seed + depth * UINT64_C(0x9e3779b97f4a7c15);
}
