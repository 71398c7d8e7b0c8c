/* Damaged plans that dm_plan_read must refuse. */
#include "check.h"
#include "plan/exprs.h"
#include "plan/wire.h"

static DmArena arena;
static DmBudget budget = {.limit_bytes = 1 << 20};
static DmArena limited = {.budget = &budget};

static DmPlan *create_plan(void)
{
    DmPlan *plan = dm_copy(&arena, &(DmPlan){.arena = &arena, .node_count = 1}, sizeof *plan);
    plan->root = dm_node_create(plan, DM_NODE_ONE_ROW, NULL);
    return plan;
}

static void read_plan(void *reader)
{
    dm_arena_release(&limited);
    dm_plan_read(reader, &limited);
}

static DmBuffer wire_of(DmPlan *plan, DmExpr *condition)
{
    DmBuffer wire = {.arena = &arena};
    DM_APPEND(&arena, plan->root->conditions, condition);
    dm_plan_write(&wire, plan);
    return wire;
}

static bool is_refused(DmBuffer wire)
{
    return raises(read_plan, &(DmReader){wire.data, wire.length, "plan"}, DM_DATA_CORRUPTED);
}

static bool is_constant_refused(DmKind kind, DmValue value)
{
    DmPlan *plan = create_plan();
    DmExpr *constant = dm_expr_create(plan, DM_OP_CONSTANT, DM_TYPE(kind), NULL, NULL);
    constant->value = value;
    return is_refused(wire_of(plan, constant));
}

/* A filter adds a boolean to its count of rows. */
static void test_constants_out_of_range(void)
{
    CHECK(!is_constant_refused(DM_BOOL, (DmValue){.boolean = 1}));
    CHECK(is_constant_refused(DM_BOOL, (DmValue){.boolean = 2}));
    CHECK(!is_constant_refused(DM_DECIMAL, (DmValue){.int64 = INT64_MIN + 1}));
    CHECK(is_constant_refused(DM_DECIMAL, (DmValue){.int64 = INT64_MIN}));
}

static void test_nested_lists_that_each_claim_the_whole_input(void)
{
    enum { DEPTH = 500, MARK = 0x12345678 };
    DmPlan *plan = create_plan();
    DmExpr *expr = dm_expr_boolean(plan, true);
    for (int depth = 0; depth < DEPTH; depth++) {
        expr = dm_expr_test(plan, DM_OP_AND, expr, NULL);
        expr->id = MARK;
    }
    DmBuffer wire = wire_of(plan, expr);
    CHECK(!is_refused(wire));
    uint32_t *words = (uint32_t *) wire.data;
    for (size_t at = 0; at + 2 < wire.length / sizeof *words; at++) {
        if (words[at] == MARK) /* its label and its number of arguments follow */
            words[at + 2] = (uint32_t) (wire.length / sizeof *words - at);
    }
    CHECK(is_refused(wire));
}

int main(void)
{
    test_constants_out_of_range();
    test_nested_lists_that_each_claim_the_whole_input();
    dm_arena_release(&limited);
    dm_arena_release(&arena);
    return 0;
}
