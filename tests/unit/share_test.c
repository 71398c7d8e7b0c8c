/* The rules of share/commons.h under a made-up clock, and then real threads under them. */
#include <math.h>

#include "base/arena.h"
#include "base/threads.h"
#include "check.h"
#include "share/tenant.h"

#define MEGABYTE ((uint64_t) 1 << 20)
#define MORSEL_NS (300 * DM_MICROSECOND_NS)

enum { MOST_QUERIES = 8, MOST_WORKERS = 16 };

static DmArena arena;
static DmTopology machine;

static DmCommons *create_commons(const char *synthetic)
{
    dm_topology_read(&machine, synthetic, 0, 1);
    return dm_commons_create(dm_alloc(&arena, dm_commons_bytes(MOST_QUERIES)), MOST_QUERIES,
                             &machine);
}

typedef struct {
    DmAccount *account;
    int32_t cores[MOST_WORKERS]; /* the first `running` */
    uint32_t morsels;
} Query;

typedef struct {
    DmCommons *commons;
    Query queries[MOST_QUERIES];
    uint32_t count;
    int64_t now_ns;
    uint32_t handovers;
} Simulation;

static Query *arrive(Simulation *simulation, uint32_t priority, uint32_t workers)
{
    Query *query = &simulation->queries[simulation->count++];
    *query = (Query){.account = dm_account_open(simulation->commons, simulation->now_ns)};
    query->account->priority = priority;
    for (uint32_t worker = 0; worker < workers; worker++)
        dm_begin_waiting(simulation->commons, query->account);
    return query;
}

static void yield(Simulation *simulation, Query *query)
{
    dm_begin_waiting(simulation->commons, query->account);
    dm_return_core(simulation->commons, query->cores[--query->account->running]);
}

static void leave_last(Simulation *simulation)
{
    Query *query = &simulation->queries[--simulation->count];
    while (query->account->running > 0)
        yield(simulation, query);
    while (query->account->waiting > 0)
        dm_end_waiting(simulation->commons, query->account);
    dm_account_close(simulation->commons, query->account);
}

static void hand_out_cores(Simulation *simulation)
{
    DmCommons *commons = simulation->commons;
    for (DmAccount *next; commons->free_cores > 0 && (next = dm_next_in_line(commons));) {
        CHECK(dm_judge_waiter(commons, next, true) == DM_TAKE_CORE);
        dm_end_waiting(commons, next);
        simulation->queries[next - commons->accounts].cores[next->running++] =
            dm_take_core(commons, DM_NO_CORE);
        simulation->handovers++;
    }
}

static void run(Simulation *simulation, uint32_t morsels)
{
    for (uint32_t at = 0; at < simulation->count; at++)
        simulation->queries[at].morsels = 0;
    simulation->handovers = 0;
    while (morsels-- > 0) {
        hand_out_cores(simulation);
        dm_commons_charge(simulation->commons, simulation->now_ns += MORSEL_NS);
        for (Query *query = simulation->queries; query < simulation->queries + simulation->count;
             query++)
            query->morsels += query->account->running;
        for (Query *query = simulation->queries; query < simulation->queries + simulation->count;
             query++) {
            while (dm_should_yield(simulation->commons, query->account)) {
                yield(simulation, query);
                hand_out_cores(simulation);
            }
        }
    }
}

static bool is_about(double value, double expected)
{
    return fabs(value - expected) <= expected / 10;
}

static void test_shares_follow_priorities(void)
{
    static const char *const machines[] = {"pu:1", "pu:2", "pu:3", "pu:16"};
    static const uint32_t priorities[][3] = {{100, 100, 100}, {300, 100, 100}, {10, 100, 500}};
    for (size_t size = 0; size < DM_LENGTH(machines); size++) {
        for (size_t mix = 0; mix < DM_LENGTH(priorities); mix++) {
            enum { MORSELS = 20000 };
            Simulation simulation = {.commons = create_commons(machines[size])};
            const uint32_t *wanted = priorities[mix];
            double total = wanted[0] + wanted[1] + wanted[2];
            for (int at = 0; at < 3; at++)
                arrive(&simulation, wanted[at], machine.core_count);
            run(&simulation, MORSELS);
            for (int at = 0; at < 3; at++)
                CHECK(is_about(simulation.queries[at].morsels,
                               MORSELS * machine.core_count * wanted[at] / total));
            CHECK(simulation.handovers < MORSELS * machine.core_count / 4);
        }
    }
}

static void test_cores_change_hands_at_once(void)
{
    Simulation simulation = {.commons = create_commons("pu:4")};
    Query *lengthy = arrive(&simulation, 100, 4);
    for (int round = 0; round < 3; round++) {
        run(&simulation, 5000);
        CHECK(lengthy->morsels == 4 * 5000);
        Query *urgent = arrive(&simulation, 10000, 4);
        CHECK(dm_judge_waiter(simulation.commons, urgent->account, true) == DM_WAIT_BRIEFLY);
        CHECK(dm_judge_waiter(simulation.commons, urgent->account, false) == DM_RUN_WITHOUT);
        run(&simulation, 1);
        CHECK(urgent->account->running == 4);
        CHECK(dm_judge_waiter(simulation.commons, lengthy->account, false) == DM_WAIT);
        run(&simulation, 100);
        leave_last(&simulation);
    }
    Query *narrow = arrive(&simulation, 100, 1);
    run(&simulation, 5000);
    CHECK(is_about(narrow->morsels, 5000) && is_about(lengthy->morsels, 3 * 5000));
    /* What it did not use has not been saved up. */
    for (int worker = 0; worker < 3; worker++)
        dm_begin_waiting(simulation.commons, narrow->account);
    run(&simulation, 1000);
    CHECK(is_about(lengthy->morsels, 2 * 1000));
}

static void test_a_lone_query_runs_all_its_workers(void)
{
    Simulation simulation = {.commons = create_commons("pu:2")};
    Query *query = arrive(&simulation, 1, 3);
    run(&simulation, 1);
    CHECK(dm_judge_waiter(simulation.commons, query->account, true) == DM_RUN_WITHOUT);
}

static void test_who_waits_for_memory(void)
{
    DmCommons *commons = create_commons("pu:1");
    DmAccount *accounts[2];
    for (int at = 0; at < 2; at++) {
        accounts[at] = dm_account_open(commons, 0);
        accounts[at]->session = accounts[at]->start = at;
        accounts[at]->claim_bytes = 75;
    }
    DmAccount *older = accounts[0];
    DmAccount *younger = accounts[1];
    dm_set_lease(commons, older, 10);
    CHECK(!dm_must_wait_to_lease(commons, younger, 25, 100, 0));
    CHECK(dm_must_wait_to_lease(commons, younger, 26, 100, 0));
    CHECK(!dm_must_wait_to_lease(commons, younger, 26, 100, DM_IDLE_NS));
    older->running = 1;
    CHECK(dm_must_wait_to_lease(commons, younger, 26, 100, DM_IDLE_NS));
    younger->session = older->session;
    CHECK(!dm_must_wait_to_lease(commons, younger, 26, 100, 0));

    younger->session++;
    dm_set_lease(commons, younger, 60); /* as if it had come first to this server */
    CHECK(!dm_must_wait_to_lease(commons, older, 40, 100, 0));
    CHECK(dm_must_wait_to_lease(commons, older, 41, 100, 0));
    younger->waiting_for_memory = 1;
    CHECK(!dm_must_wait_to_lease(commons, older, 41, 100, 0));
}

typedef struct {
    DmTenant tenant;
    DmBudget budget;
    pthread_t threads[3];
} Tenant;

static atomic_bool is_occupied[2];

static void *work(void *argument)
{
    Tenant *own = argument;
    DmTurn turn;
    dm_turn_attach(&turn, &own->tenant);
    for (uint32_t step = 1; step <= 400; step++) {
        dm_turn_take(&turn);
        int32_t core = turn.core;
        CHECK(core == DM_NO_CORE || !atomic_exchange(&is_occupied[core], true));
        for (int64_t until_ns = dm_now_ns() + 20 * DM_MICROSECOND_NS; dm_now_ns() < until_ns;) {
        }
        if (core != DM_NO_CORE)
            is_occupied[core] = false;
        if (step % 50 == 0)
            dm_give_up_turn();
        if (step % 20 == 0)
            dm_budget_charge(&own->budget, MEGABYTE);
    }
    dm_turn_detach(&turn);
    return NULL;
}

static void *host(void *argument)
{
    Tenant *own = argument;
    for (size_t at = 0; at < DM_LENGTH(own->threads); at++)
        own->threads[at] = dm_start_worker(work, own);
    if (own->tenant.terms.session == 3)
        dm_tenant_dismiss(&own->tenant);
    for (size_t at = 0; at < DM_LENGTH(own->threads); at++)
        pthread_join(own->threads[at], NULL);
    dm_tenant_end(&own->tenant);
    return NULL;
}

/* Together they want several times the memory, and there are more of them than accounts. */
static void test_threads_finish_and_leave_nothing(void)
{
    static Tenant tenants[MOST_QUERIES + 2];
    pthread_t hosts[DM_LENGTH(tenants)];
    DmCommons *commons = create_commons("pu:2");
    for (uint32_t at = 0; at < DM_LENGTH(tenants); at++) {
        tenants[at].budget.limit_bytes = 64 * MEGABYTE;
        DmTenancy terms = {commons, (int32_t) at, 1 + 50 * at, at, 100 * MEGABYTE};
        dm_tenant_begin(&tenants[at].tenant, &terms, &tenants[at].budget);
        hosts[at] = dm_start_worker(host, &tenants[at]);
    }
    for (size_t at = 0; at < DM_LENGTH(tenants); at++)
        pthread_join(hosts[at], NULL);
    CHECK(commons->end == 0 && commons->free_cores == 2 && commons->waiting == 0);
    CHECK(commons->leased_bytes == 0);
}

static bool may_run_on_one_core(void)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    return CPU_COUNT(&allowed) == 1;
}

/* The made-up minute passes without the thread's getting any time. */
static void test_pinning_backs_off(void)
{
    DmCommons *commons = create_commons(NULL);
    DmPin pin = {0};
    int64_t now_ns = dm_now_ns();
    dm_keep_pinned(&pin, commons, 0, now_ns);
    CHECK(!pin.is_pinned);
    dm_keep_pinned(&pin, commons, 0, now_ns + DM_SECOND_NS);
    CHECK(pin.is_pinned && may_run_on_one_core() && dm_current_core(&machine) == 0);
    for (int step = 0; step < 4; step++) {
        dm_keep_pinned(&pin, commons, 0, now_ns + 60 * DM_SECOND_NS + step * DM_QUANTUM_NS);
        CHECK(!pin.is_pinned && may_run_on_one_core() == (machine.core_count == 1));
    }
}

int main(void)
{
    test_shares_follow_priorities();
    test_cores_change_hands_at_once();
    test_a_lone_query_runs_all_its_workers();
    test_who_waits_for_memory();
    test_threads_finish_and_leave_nothing();
    test_pinning_backs_off();
    dm_arena_release(&arena);
    return 0;
}
