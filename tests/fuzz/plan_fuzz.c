/* A plan's wire form. Whatever is accepted must be fit to write back and to bind. Its
 * expressions must be safe to run, and agree with themselves at every CPU level and as filters.
 *
 * Its operators are not run: that the nodes fit each other is left to the coordinator. */
#include "base/cpu.h"
#include "engine_model.h"
#include "expr_random.h"
#include "fuzz.h"
#include "plan/bind.h"
#include "plan/wire.h"

enum { ROWS = 37, MOST_LEAVES = 16 };

static DmPlan *create_plan(uint32_t segment_count)
{
    DmPlan plan = {.arena = &fuzz_arena, .segment_count = segment_count};
    return dm_copy(&fuzz_arena, &plan, sizeof plan);
}

static void keep_plan(const DmPlan *plan)
{
    DmBuffer wire = {.arena = &fuzz_arena};
    dm_plan_write(&wire, plan);
    keep_seed(wire.data, wire.length);
    dm_arena_reset(&fuzz_arena);
}

static void keep_query(DmJoinKind kind, uint64_t *seed)
{
    static const Database database = {.segment_count = MOST_SEGMENTS};
    DmPlan *plan = create_plan(MOST_SEGMENTS);
    Relation stored = filter(plan, scan(plan, &database, BY_KEY), DM_OP_EQUAL, 5);
    DM_APPEND(plan->arena, plan->shared, stored.node);
    Relation top = join(plan, (JoinShape){kind, .has_residual = kind % 2},
                        scan(plan, &database, SKEWED), scan_shared(plan, stored, 0));
    top = kind % 3 == 0   ? group(plan, top)
          : kind % 3 == 1 ? limit(plan, sort(plan, call_host(plan, top)), 10, 1)
                          : append(plan, window(plan, top, LEAD), scan(plan, &database, LOCAL));
    plan->root = top.node;
    DM_APPEND(plan->arena, plan->results, top.columns[VALUE]);
    dm_optimize(plan, &(DmOptimizerOptions){.preference = next_random(seed) % 3,
                                            .broadcast_limit_bytes = 1e6,
                                            .runtime_filters = true,
                                            .hot_keys = true,
                                            .sample = has_no_sample});
    keep_plan(plan);
}

/* The first argument is itself a call, if one of a few tries gives the right type. */
static void keep_expression(DmOp op, bool is_nested, uint64_t *seed)
{
    DmPlan *plan = create_plan(0);
    DmExpr *call = random_call(plan, op, seed);
    for (int tries = is_nested ? 5 : 0; tries > 0; tries--) {
        DmOp inner_op = DM_OP_HOST + next_random(seed) % (DM_OP_COUNT - DM_OP_HOST);
        DmExpr *inner = random_call(plan, inner_op, seed);
        if (inner->type.kind == dm_arg(call, 0)->type.kind)
            call->args.items[0] = inner;
    }
    plan->root = dm_node_create(plan, DM_NODE_ONE_ROW, NULL);
    plan->node_count = DM_MAX(plan->node_count, 1);
    DM_APPEND(plan->arena, plan->root->conditions, call);
    keep_plan(plan);
}

void make_seeds(uint64_t *seed)
{
    for (DmJoinKind kind = DM_JOIN_INNER; kind <= DM_JOIN_MARK; kind++)
        keep_query(kind, seed);
    for (DmOp op = DM_OP_HOST; op < DM_OP_COUNT; op++) {
        for (int round = 0; round < 6; round++)
            keep_expression(op, round >= 4, seed);
    }
}

typedef struct {
    DmExpr *expr;
    DmVector columns[MOST_LEAVES];
    uint32_t column_count;
    uint64_t seed;
    DmVector result;
} Run;

/* Each leaf gets a column of its own, of the type that it claims. */
static bool supply_columns(Run *run, DmExpr *expr)
{
    if (expr->op == DM_OP_CONSTANT && !expr->is_null)
        check_vector(&(DmVector){.type = expr->type, .values = &expr->value}, 1);
    if (expr->op == DM_OP_COLUMN) {
        if (run->column_count == MOST_LEAVES)
            return false;
        expr->id = run->column_count++;
        run->columns[expr->id] = random_values(expr->type, ROWS, &run->seed, &fuzz_arena);
    }
    DM_EACH (arg, expr->args) {
        if (!supply_columns(run, *arg))
            return false;
    }
    return true;
}

static void evaluate(void *argument)
{
    Run *run = argument;
    DmEvaluator evaluator = {run->columns, &fuzz_arena, answer_with_nulls, NULL};
    dm_expr_prepare(run->expr, &fuzz_arena);
    run->result = dm_eval(&evaluator, run->expr, NULL, ROWS);
    check_vector(&run->result, ROWS);
}

/* Fewer rows, or another way to run them, can raise nothing new. */
static void evaluate_otherwise(void *argument)
{
    Run *run = argument;
    DmEvaluator evaluator = {run->columns, &fuzz_arena, answer_with_nulls, NULL};
    DmRow selection[DM_BATCH_ROWS];
    DmRow kept[DM_BATCH_ROWS];
    uint32_t count = make_selection(ROWS, 1 + next_random(&run->seed) % 3, &run->seed, selection);
    if (count == 0)
        return;
    DmVector part = dm_eval(&evaluator, run->expr, selection, count);
    check_same_rows(&part, &run->result, selection, count);
    if (run->expr->type.kind != DM_BOOL)
        return;
    uint32_t kept_count = dm_select(&evaluator, run->expr, selection, count, kept);
    uint32_t found = 0;
    for (uint32_t at = 0; at < count; at++) {
        if (!dm_vector_is_null(&part, at) && ((const uint8_t *) part.values)[at])
            CHECK(found < kept_count && kept[found++] == selection[at]);
    }
    CHECK(found == kept_count);
}

static void run_expression(DmExpr **expr, void *seed)
{
    static const char errors[] = DM_NOT_SUPPORTED DM_CARDINALITY_VIOLATION DM_OUT_OF_RANGE
        DM_DATETIME_OVERFLOW DM_SUBSTRING_ERROR DM_DIVISION_BY_ZERO DM_LIMIT_EXCEEDED;
    Run run = {.expr = *expr, .seed = next_random(seed)};
    if ((*expr)->args.count == 0 || !supply_columns(&run, *expr) ||
        !attempt(evaluate, &run, dm_expr_can_fail(*expr) ? errors : DM_LIMIT_EXCEEDED))
        return;
    DmCpuLevel native = dm_cpu_level;
    dm_cpu_level = next_random(seed) % (native + 1);
    attempt(evaluate_otherwise, &run, "");
    dm_cpu_level = native;
}

static void run_expressions(DmNode *node, uint64_t *seed)
{
    dm_node_visit_exprs(node, run_expression, seed);
    DM_EACH (input, node->inputs)
        run_expressions(*input, seed);
}

static void read_plan(void *argument)
{
    const Bytes *input = argument;
    DmReader reader = {(const char *) input->data, input->bytes, "plan"};
    DmPlan *plan = dm_plan_read(&reader, &fuzz_arena);
    DmBuffer wire = {.arena = &fuzz_arena};
    dm_plan_write(&wire, plan);
    CHECK(wire.length <= input->bytes - reader.left_bytes);
    dm_plan_bind(plan, NULL, 0, 0);
    (void) dm_plan_involves(plan, 0);
    run_expressions(plan->root, &(uint64_t){seed_from(*input)});
}

void fuzz(Bytes input)
{
    attempt(read_plan, &input, DM_DATA_CORRUPTED DM_INTERNAL_ERROR);
}
