/* Whole plans, from the optimizer to their rows, on clusters of threads.
 * To search further: engine_test FIRST_SEED SEED_COUNT */
#include <signal.h>

#include "engine_cluster.h"
#include "exec/spill_file.h"

enum { COVERING_SEED_COUNT = 60, MOST_ROWS = 30000, TINY_MEMORY_BYTES = 16384 };

#ifdef __SANITIZE_THREAD__ /* several times slower */
#define USUAL_SEED_COUNT 12
#else
#define USUAL_SEED_COUNT COVERING_SEED_COUNT
#endif

typedef struct {
    DmPlan *plan;
    const Database *database;
    uint64_t seed;
    uint64_t memory_limit_bytes; /* past which it spills, or 0 */
} Dice;

/* What the physical plans have held so far. */
static struct {
    bool joins[DM_JOIN_KIND_COUNT];
    bool motions[DM_MOTION_KIND_COUNT];
    bool merge;
    bool spills[DM_NODE_KIND_COUNT];
} seen;

static char current_seed[40];

static void name_the_seed(int signal_number)
{
    if (write(STDERR_FILENO, current_seed, strlen(current_seed)) < 0)
        _exit(EXIT_FAILURE);
}

static uint32_t roll(Dice *dice, uint32_t sides)
{
    return next_random(&dice->seed) % sides;
}

static Dice create_dice(const Database *database, uint64_t seed, DmArena *arena)
{
    (void) snprintf(current_seed, sizeof current_seed, "the seed was %lu\n", (unsigned long) seed);
    DmPlan *plan = DM_NEW(arena, DmPlan);
    *plan = (DmPlan){.arena = arena, .segment_count = database->segment_count};
    return (Dice){plan, database, seed, 0};
}

static Relation random_join(Dice *dice, Relation left, Relation right)
{
    JoinShape shape = {.kind = roll(dice, DM_JOIN_MARK + 1), .has_residual = roll(dice, 3) == 0};
    shape.null_aware = shape.kind >= DM_JOIN_ANTI && !shape.has_residual && roll(dice, 2);
    Relation joined = join(dice->plan, shape, left, right);
    return joined.rows.count <= MOST_ROWS ? joined : append(dice->plan, left, right);
}

static Relation random_relation(Dice *dice, uint32_t depth)
{
    DmPlan *plan = dice->plan;
    if (depth == 0 && roll(dice, 6) == 0)
        return scan(plan, dice->database, SKEWED);
    if (depth == 0)
        return scan(plan, dice->database, roll(dice, 3) ? roll(dice, 3) : roll(dice, TABLE_COUNT));
    Relation in = random_relation(dice, depth - 1);
    uint32_t number = roll(dice, DISTINCT_KEYS);
    switch (roll(dice, 13)) {
    case 0:
        return filter(plan, in, roll(dice, 2) ? DM_OP_EQUAL : DM_OP_LESS, number);
    case 1:
        return call_host(plan, in);
    case 2:
    case 3:
        return group(plan, in);
    case 4:
        return limit(plan, sort(plan, in), roll(dice, 6) ? number : 0, number % 7);
    case 5:
        return append(plan, in, random_relation(dice, roll(dice, depth)));
    case 6: {
        uint32_t shared = plan->shared.count;
        DM_APPEND(plan->arena, plan->shared, in.node);
        Relation left = scan_shared(plan, in, shared);
        return random_join(dice, left, call_host(plan, scan_shared(plan, in, shared)));
    }
    case 7:
        return window(plan, in, roll(dice, CALL_COUNT));
    default:
        return random_join(dice, in, random_relation(dice, roll(dice, depth)));
    }
}

static Conditions random_conditions(Dice *dice)
{
    Conditions conditions = {.options = {.broadcast_limit_bytes = 1e9, .sample = has_no_sample}};
    conditions.options.preference = roll(dice, 3);
    conditions.options.runtime_filters = roll(dice, 4) > 0;
    conditions.options.hot_keys = true;
    if (roll(dice, 2))
        conditions.options.broadcast_limit_bytes = 1 << roll(dice, 22);
    conditions.thread_count = 1 + roll(dice, 3);
    conditions.is_timed = roll(dice, 2);
    conditions.hash_seed = next_random(&dice->seed);
    conditions.memory_limit_bytes = dice->memory_limit_bytes;
    conditions.spare_bytes = dice->memory_limit_bytes ? UINT64_MAX : 0;
    return conditions;
}

static void note_nodes(const DmNode *node)
{
    seen.joins[node->join] |= node->kind == DM_NODE_JOIN;
    seen.motions[node->motion] |= node->kind == DM_NODE_MOTION;
    seen.merge |= node->kind == DM_NODE_MOTION && node->order.count > 0;
    DM_EACH (input, node->inputs)
        note_nodes(*input);
}

static void note_spills(const DmNode *node, const Outcome *outcome)
{
    for (const Node *each = outcome->nodes; each <= outcome->nodes + MOST_SEGMENTS; each++)
        seen.spills[node->kind] |= each->counters && each->counters[node->id].spilled_rows > 0;
    DM_EACH (input, node->inputs)
        note_spills(*input, outcome);
}

static bool any_failed_with(const Outcome *outcome, const char *sqlstate)
{
    for (const Node *node = outcome->nodes; node <= outcome->nodes + MOST_SEGMENTS; node++) {
        if (node->has_failed && strcmp(node->error.sqlstate, sqlstate) == 0)
            return true;
    }
    return false;
}

static void check_errors(const Outcome *outcome, const Conditions *conditions)
{
    const char *shortage = conditions->spill_limit_bytes ? DM_TEMP_FILE_LIMIT : DM_OUT_OF_MEMORY;
    bool is_limited = conditions->spill_limit_bytes ||
                      (conditions->memory_limit_bytes && conditions->spare_bytes < UINT64_MAX);
    bool may_fail =
        conditions->event == DESTROY || (is_limited && any_failed_with(outcome, shortage));
    CHECK(outcome->nodes[0].has_finished || may_fail);
    for (const Node *node = outcome->nodes; node <= outcome->nodes + MOST_SEGMENTS; node++) {
        if (!node->has_failed)
            continue;
        bool is_echo = strcmp(node->error.sqlstate, DM_PEER_LOST) == 0;
        if (!may_fail || !(is_echo || strcmp(node->error.sqlstate, shortage) == 0)) {
            (void) fprintf(stderr, "%s\n", node->error.message);
            CHECK(!node->has_failed);
        }
    }
}

/* However a query ends, it gives no wrong row, and it finishes only with all the right ones. */
static void check_random_plan(const Database *database, uint64_t seed, bool is_disturbed)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, seed, &arena);
    Relation all = random_relation(&dice, 1 + roll(&dice, 3));
    Relation top = all;
    bool is_sorted = roll(&dice, 3) == 0;
    if (is_sorted)
        top = sort(dice.plan, top);
    if (roll(&dice, 3) == 0)
        top = limit(dice.plan, top, roll(&dice, 3000), 0);
    if (roll(&dice, 2))
        dice.memory_limit_bytes = (uint64_t) 1 << (16 + roll(&dice, 10));
    Conditions conditions = random_conditions(&dice);
    if (is_disturbed) {
        conditions.event = roll(&dice, 3);
        conditions.event_turn = roll(&dice, 12);
        conditions.victim = roll(&dice, 1 + database->segment_count);
        uint64_t bytes = (uint64_t) (1 + roll(&dice, 4096)) << roll(&dice, 14);
        if (conditions.event == NO_EVENT && dice.memory_limit_bytes)
            conditions.spill_limit_bytes = bytes / 64 + 1;
        else if (conditions.event == NO_EVENT)
            conditions.memory_limit_bytes = bytes;
    }

    Outcome outcome = run_plan(dice.plan, top, database, &conditions);
    note_nodes(dice.plan->root);
    note_spills(dice.plan->root, &outcome);
    check_errors(&outcome, &conditions);
    CHECK(outcome.rows.count <= top.rows.count && is_part_of(outcome.rows, all.rows, &arena));
    for (uint32_t row = 0; is_sorted && row < outcome.rows.count; row++)
        CHECK(compare_rows(&outcome.rows.items[row], &top.rows.items[row]) == 0);
    if (outcome.nodes[0].has_finished && conditions.event != STOP)
        CHECK(outcome.rows.count == top.rows.count);
    dm_arena_release(&arena);
}

/* What the nodes and the runtime filters of a plan did, on all segments. */
typedef struct {
    uint64_t hot_key_rows;
    uint64_t far_filtered_rows;
    bool has_repartitioned;
    bool has_returned;
    bool has_spilled;
} Adaptations;

static void add_adaptations(Adaptations *total, const DmNode *node, const DmCounters *counters)
{
    const DmCounters *own = &counters[node->id];
    total->hot_key_rows += own->hot_key_rows;
    total->has_spilled |= node->kind == DM_NODE_JOIN && own->spilled_rows > 0;
    total->has_repartitioned |= node->is_standby && node->keys.count > 0 && own->rows > 0;
    total->has_returned |= node->is_standby && node->keys.count == 0 && own->rows > 0;
    DM_EACH (filter, node->runtime_filters)
        total->far_filtered_rows += filter->is_far ? counters[filter->id].removed_rows : 0;
    DM_EACH (input, node->inputs)
        add_adaptations(total, *input, counters);
}

static Adaptations run_and_check(Dice *dice, Relation top, DmJoinPreference preference,
                                 double broadcast_limit_bytes)
{
    Conditions conditions = random_conditions(dice);
    Adaptations total = {0};
    conditions.thread_count = 2; /* fewer than the stripes, so that some rows come late */
    conditions.options.preference = preference;
    conditions.options.runtime_filters = true;
    conditions.options.broadcast_limit_bytes = broadcast_limit_bytes;
    Outcome outcome = run_plan(dice->plan, top, dice->database, &conditions);
    check_errors(&outcome, &conditions);
    CHECK(outcome.rows.count == top.rows.count &&
          is_part_of(outcome.rows, top.rows, dice->plan->arena));
    note_spills(dice->plan->root, &outcome);
    for (uint32_t segment = 1; segment <= dice->database->segment_count; segment++)
        add_adaptations(&total, dice->plan->root, outcome.nodes[segment].counters);
    return total;
}

static void check_hot_keys(const Database *database, JoinShape shape, bool is_right)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, shape.kind, &arena);
    Relation sides[2] = {scan(dice.plan, database, SKEWED), scan(dice.plan, database, BY_VALUE)};
    Relation top = join(dice.plan, shape, sides[is_right], sides[!is_right]);
    Adaptations total = run_and_check(&dice, top, DM_PREFER_PARTITIONED, 1e9);
    bool marks_build_rows = shape.kind == DM_JOIN_FULL || (is_right && shape.kind != DM_JOIN_INNER);
    CHECK((total.hot_key_rows > 0) == !(marks_build_rows && shape.has_residual));
    dm_arena_release(&arena);
}

/* A wrong estimate makes the skewed input the build side. */
static void check_hot_build_keys(const Database *database, JoinShape shape)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, shape.kind, &arena);
    Relation skewed = scan(dice.plan, database, SKEWED);
    skewed.node->rows = 1;
    Relation top = join(dice.plan, shape, skewed, scan(dice.plan, database, BY_VALUE));
    Adaptations total = run_and_check(&dice, top, DM_PREFER_PARTITIONED, 1e9);
    CHECK((total.hot_key_rows > 0) == (shape.kind != DM_JOIN_FULL));
    dm_arena_release(&arena);
}

/* Grouping by the probe side's distribution key relies on where its rows are. */
static void check_overflow(const Database *database, DmJoinKind kind, bool is_grouped, bool spills)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, kind, &arena);
    dice.memory_limit_bytes = spills ? TINY_MEMORY_BYTES : 0;
    Relation left = scan(dice.plan, database, SKEWED);
    Relation top = join(dice.plan, (JoinShape){.kind = kind, .has_residual = true}, left,
                        scan(dice.plan, database, AT_RANDOM));
    if (is_grouped) {
        DmColumn key = top.columns[KEY];
        top.columns[KEY] = top.columns[VALUE];
        top.columns[VALUE] = key;
        DM_EACH (row, top.rows)
            *row = (Row){{row->at[VALUE], row->at[KEY], row->at[NOTE]}};
        top = group(dice.plan, top);
    }
    Adaptations total = run_and_check(&dice, top, DM_PREFER_BROADCAST, 1000);
    CHECK(total.has_repartitioned && total.has_returned == is_grouped);
    CHECK(total.has_spilled == spills);
    dm_arena_release(&arena);
}

static void check_far_filter(const Database *database, int64_t bound)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, (uint64_t) bound, &arena);
    Relation few = group(dice.plan, scan(dice.plan, database, BY_KEY));
    few = call_host(dice.plan, filter(dice.plan, few, DM_OP_LESS, bound));
    Relation top = join(dice.plan, (JoinShape){0}, scan(dice.plan, database, SKEWED), few);
    Adaptations total = run_and_check(&dice, top, DM_PREFER_PARTITIONED, 1e9);
    CHECK(bound == 0 || total.far_filtered_rows > 1000);
    dm_arena_release(&arena);
}

static void check_adaptations(const Database *database)
{
    for (DmJoinKind kind = DM_JOIN_INNER; kind <= DM_JOIN_MARK; kind++) {
        check_hot_keys(database, (JoinShape){kind, .has_residual = kind % 2}, false);
        if (kind != DM_JOIN_MARK)
            check_hot_keys(database, (JoinShape){kind, .has_residual = kind == DM_JOIN_SEMI}, true);
        if (kind != DM_JOIN_MARK)
            check_hot_build_keys(database, (JoinShape){kind, .has_residual = kind != DM_JOIN_LEFT});
        if (kind != DM_JOIN_FULL)
            check_overflow(database, kind, kind == DM_JOIN_SEMI || kind == DM_JOIN_ANTI, false);
    }
    check_overflow(database, DM_JOIN_SEMI, true, true);
    check_far_filter(database, 0);
    check_far_filter(database, 100);
}

/* Half the build rows have one key, so they are loaded a part at a time. */
static void check_spilled_hot_key(const Database *database, JoinShape shape, bool is_left)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, shape.kind, &arena);
    Relation sides[2] = {scan(dice.plan, database, BY_VALUE), scan(dice.plan, database, SKEWED)};
    sides[1].node->rows = 1;
    dice.memory_limit_bytes = TINY_MEMORY_BYTES;
    seen.spills[DM_NODE_JOIN] = false;
    run_and_check(&dice, join(dice.plan, shape, sides[is_left], sides[!is_left]),
                  DM_PREFER_PARTITIONED, 1e9);
    CHECK(seen.spills[DM_NODE_JOIN]);
    dm_arena_release(&arena);
}

static void check_spilled_window(const Database *database, WindowCall call)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, call, &arena);
    dice.memory_limit_bytes = TINY_MEMORY_BYTES;
    run_and_check(&dice, window(dice.plan, scan(dice.plan, database, SKEWED), call),
                  DM_PREFER_PARTITIONED, 1e9);
    CHECK(seen.spills[DM_NODE_WINDOW]);
    dm_arena_release(&arena);
}

static void check_spilling(const Database *alone, const Database *cluster)
{
    for (DmJoinKind kind = DM_JOIN_INNER; kind <= DM_JOIN_MARK; kind++) {
        check_spilled_hot_key(alone, (JoinShape){kind, .has_residual = kind < DM_JOIN_ANTI}, false);
        check_spilled_hot_key(kind % 2 ? alone : cluster,
                              (JoinShape){kind, .has_residual = kind == DM_JOIN_ANTI}, true);
    }
    for (WindowCall call = 0; call < CALL_COUNT; call++)
        check_spilled_window(alone, call);
}

/* About 10^12 rows, with no answer worked out. */
static Relation endless_join(Dice *dice)
{
    Relation out = scan(dice->plan, dice->database, BY_KEY);
    for (int column = KEY; column <= VALUE; column++) {
        Relation other = scan(dice->plan, dice->database, BY_KEY);
        out.node = dm_node_join(dice->plan, DM_JOIN_INNER, out.node, other.node, (DmExprList){0});
        out.columns[column] = other.columns[column];
    }
    out.rows = (Rows){0};
    return out;
}

typedef enum { BY_LIMIT, BY_STOP, BY_DESTROY, BY_DISK, BY_EMPTY_BUILD, ENDING_COUNT } Ending;

static void check_endless_query(const Database *database, Ending ending)
{
    DmArena arena = {0};
    Dice dice = create_dice(database, ending, &arena);
    Conditions conditions = random_conditions(&dice);
    Relation top = endless_join(&dice);
    conditions.memory_limit_bytes = (uint64_t) (ending == BY_DISK ? 8 : 256) << 20;
    conditions.spare_bytes = (uint64_t) 48 << 20;
    conditions.spill_limit_bytes = ending == BY_DISK ? 1 << 18 : 0;
    conditions.event = ending == BY_STOP ? STOP : ending == BY_DESTROY ? DESTROY : NO_EVENT;
    conditions.event_turn = 20;
    if (ending == BY_LIMIT)
        top = limit(dice.plan, top, 10, 0);
    if (ending == BY_DISK)
        top = sort(dice.plan, top);
    if (ending == BY_EMPTY_BUILD) {
        /* Its condition spans the inputs, so that they are all joined first. */
        DmExpr *sum =
            dm_expr_create(dice.plan, DM_OP_ADD, type_of(KEY), column_of(dice.plan, &top, KEY),
                           column_of(dice.plan, &top, VALUE));
        top.columns[KEY] = dm_node_compute(dice.plan, &top.node, sum, NULL);
        top = join(dice.plan, (JoinShape){.kind = DM_JOIN_SEMI}, top,
                   scan(dice.plan, database, EMPTY));
    }

    Outcome outcome = run_plan(dice.plan, top, database, &conditions);
    check_errors(&outcome, &conditions);
    CHECK(any_failed_with(&outcome, DM_TEMP_FILE_LIMIT) == (ending == BY_DISK));
    CHECK(outcome.nodes[0].has_finished == (ending != BY_DESTROY && ending != BY_DISK));
    CHECK(ending != BY_LIMIT || outcome.rows.count == 10);
    CHECK(ending != BY_EMPTY_BUILD || outcome.rows.count == 0);
    dm_arena_release(&arena);
}

static void check_coverage(void)
{
    for (int kind = 0; kind < DM_JOIN_KIND_COUNT; kind++)
        CHECK(seen.joins[kind]);
    CHECK(seen.motions[DM_GATHER] && seen.motions[DM_REDISTRIBUTE] && seen.motions[DM_BROADCAST]);
    CHECK(seen.merge);
    CHECK(seen.spills[DM_NODE_AGGREGATE] && seen.spills[DM_NODE_SORT]);
}

int main(int argc, char **argv)
{
    uint64_t first_seed = argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    uint64_t seed_count = argc == 3 ? strtoull(argv[2], NULL, 10) : USUAL_SEED_COUNT;
    Database databases[] = {create_database(0, 1), create_database(1, 1),
                            create_database(MOST_SEGMENTS, 1)};
    int descriptor_count = count_descriptors();
    (void) signal(SIGABRT, name_the_seed);

    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        const Database *database = &databases[DM_MIN(seed % 6, 2)];
        check_random_plan(database, seed, false);
        check_random_plan(database, seed, true);
    }
    for (Ending ending = 0; ending < ENDING_COUNT; ending++) {
        check_endless_query(&databases[0], ending);
        check_endless_query(&databases[2], ending);
    }
    check_adaptations(&databases[2]);
    check_spilling(&databases[0], &databases[2]);
    if (first_seed == 0 && seed_count >= COVERING_SEED_COUNT)
        check_coverage();
    CHECK(count_descriptors() == descriptor_count);
    for (size_t at = 0; at < DM_LENGTH(databases); at++)
        drop_database(&databases[at]);
    return 0;
}
