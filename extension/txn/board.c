#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/spin.h"

#include "compat/calls.h"
#include "compat/shared_memory.h"
#include "txn/board.h"
#include "txn/messages.h"

typedef struct {
    slock_t lock;
    DamsonPost post;
} Slot;

typedef struct {
    uint64 random; /* of the run */
    Slot slots[FLEXIBLE_ARRAY_MEMBER];
} Board;

static Board *board;

static Size board_bytes(void)
{
    return sizeof(Board) + MaxBackends * sizeof(Slot);
}

static void initialize(void *memory)
{
    board = memset(memory, 0, board_bytes());
    if (!pg_strong_random(&board->random, sizeof board->random))
        elog(FATAL, "could not generate a random number");
    for (int number = 0; number < MaxBackends; number++)
        SpinLockInit(&board->slots[number].lock);
}

void damson_reserve_board(void)
{
    damson_reserve_shared_memory("Damson board", board_bytes, initialize);
}

uint64 damson_current_run(void)
{
    return damson_on_timeline(GetWALInsertionTimeLine(), board->random);
}

void damson_post(const DamsonPost *post)
{
    Slot *slot = &board->slots[MyProcNumber];
    SpinLockAcquire(&slot->lock);
    slot->post = *post;
    SpinLockRelease(&slot->lock);
}

bool damson_has_posted(void)
{
    return board->slots[MyProcNumber].post.pid != 0;
}

DamsonPost damson_read_post(int number)
{
    Slot *slot = &board->slots[number];
    SpinLockAcquire(&slot->lock);
    DamsonPost post = slot->post;
    SpinLockRelease(&slot->lock);
    return post;
}
