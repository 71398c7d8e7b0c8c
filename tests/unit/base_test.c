#include "base/bytes.h"
#include "base/list.h"
#include "check.h"

static void fill_arena(void *arena)
{
    for (int round = 0; round < 1000; round++)
        dm_alloc_zero(arena, 100000);
}

static void test_budget_stops_an_arena_and_is_refunded(void)
{
    DmBudget budget = {.limit_bytes = 8 << 20};
    DmArena arena = {.budget = &budget};
    CHECK(raises(fill_arena, &arena, DM_OUT_OF_MEMORY));
    CHECK(budget.peak_bytes <= budget.limit_bytes && budget.used_bytes == arena.held_bytes);
    dm_arena_reset(&arena);
    CHECK(budget.used_bytes <= 2 << 20);
    dm_arena_release(&arena);
    CHECK(budget.used_bytes == 0);
}

static void read_text(void *reader)
{
    dm_get_text(reader);
}

static void test_records_round_trip_and_short_ones_are_refused(void)
{
    DmArena arena = {0};
    DmBuffer buffer = {.arena = &arena};
    dm_put_u64(&buffer, UINT64_MAX - 1);
    dm_put_text(&buffer, NULL);
    dm_put_text(&buffer, "plum");
    DmReader reader = {buffer.data, buffer.length, "record"};
    CHECK(dm_get_u64(&reader) == UINT64_MAX - 1 && dm_get_text(&reader) == NULL);
    DmReader cut = {reader.next, reader.left_bytes - 1, "record"};
    CHECK(strcmp(dm_get_text(&reader), "plum") == 0 && reader.left_bytes == 0);
    CHECK(raises(read_text, &cut, DM_DATA_CORRUPTED));
    dm_arena_release(&arena);
}

static void test_lists_keep_their_items_as_they_grow(void)
{
    DmArena arena = {0};
    DM_LIST(int) numbers = {0};
    for (int number = 0; number < 10000; number++)
        DM_APPEND(&arena, numbers, number);
    int expected = 0;
    DM_EACH (number, numbers)
        CHECK(*number == expected++);
    CHECK(expected == 10000);
    dm_arena_release(&arena);
}

int main(void)
{
    test_budget_stops_an_arena_and_is_refunded();
    test_records_round_trip_and_short_ones_are_refused();
    test_lists_keep_their_items_as_they_grow();
    return 0;
}
