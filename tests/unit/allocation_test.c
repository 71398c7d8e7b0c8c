/* Runs each job again and again, with another of its allocations failing each time. It must then
 * raise that shortage, give no wrong row, end, and leave no memory, thread or descriptor behind.
 * To search further: allocation_test paths */
#include "engine_cluster.h"
#include "expr_random.h"
#include "load/loader.h"
#include "shortage.h"

enum { SHRINKAGE = 20, TINY_MEMORY_BYTES = 16384 };

static Grain grain;
static uint32_t failure_count;

/* A job keeps its memory here, and what else it holds in its argument, for `tidy`. */
static DmArena job_arena;
static DmBudget job_budget = {.limit_bytes = UINT64_MAX};

static bool is_shortage(const DmError *error)
{
    return strcmp(error->sqlstate, DM_OUT_OF_MEMORY) == 0 ||
           strcmp(error->sqlstate, DM_INSUFFICIENT_RESOURCES) == 0;
}

/* A job may succeed in spite of a failure, in work whose result is no longer wanted. */
static void starve(void (*job)(void *), void (*tidy)(void *), void *argument)
{
    for (bool has_failed = true; has_failed; failure_count += has_failed) {
        DmError error;
        shortage_begin(grain);
        bool succeeded = dm_try(job, argument, &error);
        if (tidy)
            tidy(argument);
        dm_arena_release(&job_arena);
        has_failed = shortage_end();
        if (!succeeded && !(has_failed && is_shortage(&error)))
            dm_throw(&error);
    }
}

typedef enum { GROUP, SORT, TOP, APPEND, SHARED, WINDOW, JOIN = WINDOW + CALL_COUNT } Form;

enum { FORM_COUNT = JOIN + DM_JOIN_MARK + 1 };

typedef struct {
    const Database *database;
    Form form;
    Conditions conditions;
    DmBuffer wire;
    Rows rows;
} Query;

static Relation build(DmPlan *plan, const Database *database, Form form)
{
    Relation big = scan(plan, database, SKEWED);
    switch (form) {
    case GROUP:
        return group(plan, call_host(plan, big));
    case SORT:
        return sort(plan, big);
    case TOP:
        return limit(plan, sort(plan, big), 20, 3);
    case APPEND:
        return append(plan, filter(plan, big, DM_OP_LESS, 50), scan(plan, database, LOCAL));
    case SHARED:
        DM_APPEND(plan->arena, plan->shared, big.node);
        return join(plan, (JoinShape){.kind = DM_JOIN_SEMI}, scan_shared(plan, big, 0),
                    call_host(plan, scan_shared(plan, big, 0)));
    default:
        if (form < JOIN)
            return window(plan, big, (WindowCall) (form - WINDOW));
        DmJoinKind kind = (DmJoinKind) (form - JOIN);
        JoinShape shape = {kind, kind % 2, kind == DM_JOIN_ANTI};
        Relation small = scan(plan, database, BY_VALUE);
        return kind == DM_JOIN_SEMI ? join(plan, shape, small, big) : join(plan, shape, big, small);
    }
}

static void plan_query(Query *query, DmArena *arena)
{
    DmPlan *plan = DM_NEW(arena, DmPlan);
    *plan = (DmPlan){.arena = arena, .segment_count = query->database->segment_count};
    Relation top = build(plan, query->database, query->form);
    query->rows = top.rows;
    query->wire = finish_plan(plan, top, &query->conditions);
}

static void plan_again(void *query)
{
    Query copy = *(const Query *) query;
    plan_query(&copy, &job_arena);
}

/* Raises the error that the others echo. */
static void run_query(void *argument)
{
    const Query *query = argument;
    Outcome outcome = run_wire(query->wire, query->database, &query->conditions, &job_arena);
    const DmError *cause = NULL;
    for (const Node *node = outcome.nodes; node <= outcome.nodes + MOST_SEGMENTS; node++) {
        if (node->has_failed && (!cause || strcmp(cause->sqlstate, DM_PEER_LOST) == 0))
            cause = &node->error;
    }
    CHECK(is_part_of(outcome.rows, query->rows, &job_arena));
    CHECK(!outcome.nodes[0].has_finished || outcome.rows.count == query->rows.count);
    CHECK(outcome.nodes[0].has_finished || cause);
    if (cause && strcmp(cause->sqlstate, DM_PEER_LOST) == 0) /* the cause's node was ended first */
        dm_raise(DM_OUT_OF_MEMORY, "out of memory");
    if (cause)
        dm_throw(cause);
}

static void starve_query(const Database *database, Form form, bool spills,
                         DmJoinPreference preference)
{
    DmArena arena = {0};
    Query query = {database, form,
                   .conditions = {.options = {preference, .broadcast_limit_bytes = 1000,
                                              .runtime_filters = true, .hot_keys = true,
                                              .sample = has_no_sample},
                                  .thread_count = 2,
                                  .is_timed = form % 2,
                                  .memory_limit_bytes = spills ? TINY_MEMORY_BYTES : 0,
                                  .spare_bytes = spills ? UINT64_MAX : 0}};
    plan_query(&query, &arena);
    starve(plan_again, NULL, &query);
    starve(run_query, NULL, &query);
    dm_arena_release(&arena);
}

static void starve_queries(void)
{
    Database alone = create_database(0, SHRINKAGE);
    Database cluster = create_database(2, SHRINKAGE);
    Database crowd = create_database(2, 3); /* has enough rows for a key to be found hot */
    for (Form form = 0; form < (Form) FORM_COUNT; form++) {
        starve_query(&alone, form, false, DM_MOVE_BY_COST);
        starve_query(&alone, form, true, DM_MOVE_BY_COST);
        starve_query(&cluster, form, form % 3 == 0,
                     form % 2 ? DM_PREFER_BROADCAST : DM_PREFER_PARTITIONED);
    }
    starve_query(&crowd, JOIN + DM_JOIN_INNER, false, DM_PREFER_PARTITIONED);
    starve_query(&crowd, JOIN + DM_JOIN_SEMI, false, DM_PREFER_PARTITIONED);
    drop_database(&alone);
    drop_database(&cluster);
    drop_database(&crowd);
}

static void evaluate(void *argument)
{
    enum { ROWS = 40 };
    uint64_t seed = *(const uint64_t *) argument;
    DmPlan plan = {.arena = &job_arena};
    DmExpr *call = random_call(&plan, DM_OP_HOST + seed % (DM_OP_COUNT - DM_OP_HOST), &seed);
    DmVector *columns = DM_ARRAY(&job_arena, DmVector, plan.columns.count);
    for (DmColumn column = 0; column < plan.columns.count; column++)
        columns[column] = random_values(dm_column_type(&plan, column), ROWS, &seed, &job_arena);
    dm_expr_prepare(call, &job_arena);
    dm_eval(&(DmEvaluator){columns, &job_arena, answer_with_nulls, NULL}, call, NULL, ROWS);
}

/* Large numerics hold memory outside any arena for a while. */
static void starve_expressions(void)
{
    for (uint64_t seed = 0; seed < 12 * DM_OP_COUNT; seed++) {
        DmError error;
        bool is_valid = dm_try(evaluate, &seed, &error);
        dm_arena_release(&job_arena);
        if (is_valid)
            starve(evaluate, NULL, &seed);
    }
}

typedef struct {
    DmVector column;
    DmStripeWriter *writer;
    int descriptor;
} Stripe;

static void write_and_read(void *argument)
{
    Stripe *stripe = argument;
    size_t bytes;
    stripe->writer = dm_stripe_writer_create(1, &(DmStripeColumn){1, stripe->column.type}, 1);
    dm_stripe_writer_add(stripe->writer, &stripe->column, DM_BATCH_ROWS);
    const char *data = dm_stripe_writer_finish(stripe->writer, &bytes);
    TestFile stored = store_bytes(data, bytes, 1, DM_BATCH_ROWS);
    stripe->descriptor = stored.descriptor;
    DmStripe *read = dm_stripe_read(&stored.file, stored.descriptor, &job_arena);
    DmChunk *chunk = dm_chunk_read(read, stored.descriptor, 0, 0, &job_arena);
    dm_chunk_decode(chunk, 0, NULL, DM_BATCH_ROWS, &job_arena);
}

static void drop_stripe(void *argument)
{
    Stripe *stripe = argument;
    dm_stripe_writer_free(stripe->writer);
    if (stripe->descriptor >= 0)
        close(stripe->descriptor);
    *stripe = (Stripe){stripe->column, NULL, -1};
}

static void starve_stripes(void)
{
    DmArena arena = {0};
    uint64_t seed = 1;
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++) {
        for (Shape shape = 0; shape < SHAPE_COUNT; shape++) {
            NullPattern pattern = (kind + shape) % NULL_BLOCKS;
            Stripe stripe = {make_column(kind, shape, pattern, DM_BATCH_ROWS, &seed, &arena), NULL,
                             -1};
            starve(write_and_read, drop_stripe, &stripe);
        }
    }
    dm_arena_release(&arena);
}

typedef struct {
    DmBundleForm form;
    DmLoader *loader;
} Load;

static void load_lines(void *argument)
{
    enum { LINES = 200 };
    static const char line[] = "+1,\"a \"\"quoted\"\" text that is long\"\n2,\n";
    static const DmStripeColumn columns[] = {{1, {.kind = DM_INT64}}, {2, {.kind = DM_STRING}}};
    static const DmLineField fields[] = {
        {.type = {DM_SPELL_BIGINT, {.kind = DM_INT64}}},
        {.type = {DM_SPELL_TEXT, {.kind = DM_STRING}}, .column = 1}};
    static const DmVector defaults[DM_LENGTH(columns)];
    static const uint32_t key = 0;
    Load *load = argument;
    DmLoaderConfig config = {.format = {true, false, ',', '"', '"', "", 0, fields, 2, defaults, 2},
                             .packing = {load->form, columns, 2, 3, &key, 1},
                             .unpacked_rows = 10,
                             .thread_count = 2,
                             .piece_bytes = 1000,
                             .ahead_bytes = 1 << 20};
    load->loader = dm_loader_create(&config, &job_arena);
    dm_loader_start(load->loader);
    size_t fed_bytes = 0;
    uint32_t rows = 0;
    for (DmLoadEvent event; (event = dm_loader_poll(load->loader)).kind != DM_LOAD_HAS_ENDED;) {
        if (event.kind == DM_LOAD_HAS_FAILED)
            dm_throw(event.error);
        if (event.kind == DM_LOAD_IS_BUSY)
            CHECK(
                poll(&(struct pollfd){dm_loader_descriptor(load->loader), POLLIN, 0}, 1, HANG_MS));
        if (event.kind == DM_LOAD_HAS_BUNDLE)
            rows += event.bundle->rows;
        if (event.kind != DM_LOAD_WANTS_INPUT)
            continue;
        size_t bytes = DM_MIN(event.room_bytes, LINES / 2 * strlen(line) - fed_bytes);
        for (size_t at = 0; at < bytes; at++)
            event.room[at] = line[fed_bytes++ % strlen(line)];
        dm_loader_feed(load->loader, bytes);
    }
    CHECK(rows == LINES);
}

static void drop_loader(void *argument)
{
    Load *load = argument;
    if (load->loader)
        dm_loader_destroy(load->loader);
    load->loader = NULL;
}

static void take_block(void *argument)
{
    size_t bytes = *(const size_t *) argument;
    dm_block_cache_trim(0);
    dm_block_release(&job_budget, dm_block_acquire(&job_budget, bytes), bytes);
}

/* The system has one way to give a small block, and another for a large one. */
static void starve_blocks(void)
{
    for (size_t bytes = 4096; bytes <= 4 << 20; bytes *= 1024) {
        starve(take_block, NULL, &bytes);
        CHECK(job_budget.used_bytes == 0);
    }
}

int main(int argc, char **argv)
{
    grain = argc > 1 ? BY_PATH : BY_PLACE;
    starve_blocks();
    starve_stripes();
    for (DmBundleForm form = DM_AS_VECTORS; form <= DM_AS_PARTS; form++)
        starve(load_lines, drop_loader, &(Load){form, NULL});
    starve_queries();
    starve_expressions();
    printf("%u allocations failed\n", failure_count);
    CHECK(failure_count > 300);
    return 0;
}
