#include "share/tenant.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/homes.h"

#define GRACE_NS (500 * DM_MICROSECOND_NS)
#define LOOK_EVERY_NS (100 * DM_MICROSECOND_NS)
#define PATIENCE_NS (2 * DM_MILLISECOND_NS)
/* Waiters are woken when their turn comes. This is for when that does not happen. */
#define LONG_WAIT_NS (50 * DM_MILLISECOND_NS)
#define LEASE_STEP_BYTES ((uint64_t) 4 << 20)

static _Thread_local DmTurn *own_turn;

/* Not a condition variable, whose signal can wait for a process that has been stopped. */
static void wake(DmAccount *account, int workers)
{
    account->wakes++;
    (void) syscall(SYS_futex, &account->wakes, FUTEX_WAKE, workers, NULL, NULL, 0);
}

static void sleep_unlocked(DmCommons *commons, DmAccount *account, int64_t most_ns)
{
    uint32_t wakes = account->wakes;
    struct timespec timeout = {.tv_nsec = most_ns};
    pthread_mutex_unlock(&commons->lock);
    (void) syscall(SYS_futex, &account->wakes, FUTEX_WAIT, wakes, &timeout, NULL, 0);
    pthread_mutex_lock(&commons->lock);
}

/* The one futex serves both kinds of waiter, so with both there a single wake might miss. */
static void wake_next_in_line(DmCommons *commons)
{
    DmAccount *next = commons->waiting > 0 ? dm_next_in_line(commons) : NULL;
    if (next && dm_judge_waiter(commons, next, true) != DM_WAIT)
        wake(next, next->waiting_for_memory > 0 ? INT_MAX : 1);
}

static void wake_memory_waiters(DmCommons *commons)
{
    for (uint32_t at = 0; at < commons->end; at++) {
        if (commons->accounts[at].waiting_for_memory > 0)
            wake(&commons->accounts[at], INT_MAX);
    }
}

/* NULL if the commons are full. The tenant then shares nothing. */
static DmAccount *account_of(DmTenant *tenant)
{
    DmAccount *account = tenant->account;
    if (account || !(account = dm_account_open(tenant->terms.commons, dm_now_ns())))
        return account;
    account->session = tenant->terms.session;
    account->start = tenant->terms.start;
    account->priority = tenant->terms.priority;
    account->claim_bytes = tenant->budget ? tenant->budget->limit_bytes : 0;
    tenant->account = account;
    return account;
}

static uint64_t lease_for(const DmBudget *budget)
{
    return dm_align(budget->used_bytes + 1, LEASE_STEP_BYTES);
}

static void set_lease(DmTenant *tenant, uint64_t bytes)
{
    dm_set_lease(tenant->terms.commons, tenant->account, bytes);
    tenant->budget->leased_bytes = bytes;
}

static bool has_spare_lease(const DmTenant *tenant)
{
    return tenant->budget &&
           lease_for(tenant->budget) + LEASE_STEP_BYTES < tenant->budget->leased_bytes;
}

static void return_spare_lease(DmTenant *tenant)
{
    if (has_spare_lease(tenant)) {
        set_lease(tenant, DM_MIN(lease_for(tenant->budget), tenant->budget->leased_bytes));
        wake_memory_waiters(tenant->terms.commons);
    }
}

/* With the lock held, as for the next two. */
static void stop_running(DmTurn *turn, int64_t now_ns)
{
    DmAccount *account = turn->tenant->account;
    if (turn->core != DM_NO_CORE)
        dm_return_core(turn->tenant->terms.commons, turn->core);
    account->running--;
    account->idle_since_ns = now_ns;
    turn->core = DM_NO_CORE;
    turn->is_running = false;
    turn->due_ns = 0;
}

static void start_running(DmTurn *turn, DmVerdict verdict)
{
    DmCommons *commons = turn->tenant->terms.commons;
    if (verdict == DM_TAKE_CORE) {
        turn->core = dm_take_core(commons, dm_current_core(commons->topology));
        turn->home = commons->topology->cores[turn->core].home;
    }
    turn->tenant->account->running++;
    turn->is_running = true;
}

/* Returns whether it ran out of patience. The caller has counted it as waiting. */
static bool wait_for_turn(DmTurn *turn, int64_t now_ns)
{
    DmCommons *commons = turn->tenant->terms.commons;
    DmAccount *account = turn->tenant->account;
    int64_t patient_until_ns = INT64_MAX;
    for (;;) {
        bool has_patience = now_ns < patient_until_ns;
        DmVerdict verdict = dm_judge_waiter(commons, account, has_patience);
        if (verdict == DM_TAKE_CORE || verdict == DM_RUN_WITHOUT || turn->tenant->is_dismissed) {
            dm_end_waiting(commons, account);
            start_running(turn, verdict);
            wake_next_in_line(commons);
            return !has_patience;
        }
        bool is_next = dm_next_in_line(commons) == account;
        int64_t wait_ns = is_next ? PATIENCE_NS : LONG_WAIT_NS;
        patient_until_ns =
            verdict == DM_WAIT ? INT64_MAX : DM_MIN(patient_until_ns, now_ns + wait_ns);
        if (!is_next && commons->free_cores > 0)
            wake_next_in_line(commons);
        sleep_unlocked(commons, account, wait_ns);
        turn->has_waited = true;
        now_ns = dm_now_ns();
        dm_commons_charge(commons, now_ns);
    }
}

/* Returns for how long the worker need not look again. */
static int64_t renew_turn(DmTurn *turn, int64_t now_ns)
{
    DmCommons *commons = turn->tenant->terms.commons;
    DmAccount *account = account_of(turn->tenant);
    if (!account)
        return LONG_WAIT_NS;
    dm_commons_charge(commons, now_ns);
    return_spare_lease(turn->tenant);
    if (turn->core != DM_NO_CORE && !dm_should_yield(commons, account))
        return LOOK_EVERY_NS;
    dm_begin_waiting(commons, account);
    if (turn->is_running)
        stop_running(turn, now_ns);
    dm_unpin(&turn->pin);
    bool was_impatient = wait_for_turn(turn, now_ns);
    return was_impatient && turn->core == DM_NO_CORE ? DM_QUANTUM_NS : LOOK_EVERY_NS;
}

bool dm_turn_take(DmTurn *turn)
{
    turn->has_waited = false;
    DmCommons *commons = turn->tenant->terms.commons;
    int64_t lasts_ns = LOOK_EVERY_NS;
    if (turn->core == DM_NO_CORE || commons->waiting > 0 || has_spare_lease(turn->tenant)) {
        pthread_mutex_lock(&commons->lock);
        lasts_ns = renew_turn(turn, dm_now_ns());
        pthread_mutex_unlock(&commons->lock);
    }
    int64_t now_ns = dm_now_ns();
    if (turn->core != DM_NO_CORE)
        dm_keep_pinned(&turn->pin, commons, turn->core, now_ns);
    if (!turn->pin.is_pinned && commons->topology->is_real)
        turn->home = dm_current_home();
    turn->due_ns = now_ns + lasts_ns;
    return turn->has_waited;
}

void dm_give_up_turn(void)
{
    DmTurn *turn = own_turn;
    if (!turn || !turn->is_running)
        return;
    DmCommons *commons = turn->tenant->terms.commons;
    dm_unpin(&turn->pin);
    pthread_mutex_lock(&commons->lock);
    int64_t now_ns = dm_now_ns();
    dm_commons_charge(commons, now_ns);
    stop_running(turn, now_ns);
    return_spare_lease(turn->tenant);
    wake_next_in_line(commons);
    pthread_mutex_unlock(&commons->lock);
}

/* With the lock held. */
static bool try_to_lease(DmTenant *tenant)
{
    DmAccount *account = account_of(tenant);
    uint64_t bytes = lease_for(tenant->budget);
    if (!account) {
        tenant->budget->leased_bytes = bytes;
        return true;
    }
    if (bytes <= account->leased_bytes || tenant->is_dismissed)
        return true;
    if (dm_must_wait_to_lease(tenant->terms.commons, account, bytes,
                              tenant->terms.memory_limit_bytes, dm_now_ns()))
        return false;
    set_lease(tenant, bytes);
    return true;
}

/* Other threads must not wait, and take little. The next worker's lease covers that too. */
static void extend_lease(void *argument)
{
    DmTenant *tenant = argument;
    DmCommons *commons = tenant->terms.commons;
    if (!own_turn)
        return;
    pthread_mutex_lock(&commons->lock);
    bool has_lease = try_to_lease(tenant);
    pthread_mutex_unlock(&commons->lock);
    if (has_lease)
        return;
    dm_give_up_turn();
    pthread_mutex_lock(&commons->lock);
    DmAccount *account = tenant->account;
    account->waiting_for_memory++;
    while (!try_to_lease(tenant))
        sleep_unlocked(commons, account, LONG_WAIT_NS);
    account->waiting_for_memory--;
    account->idle_since_ns = dm_now_ns();
    pthread_mutex_unlock(&commons->lock);
}

void dm_tenant_begin(DmTenant *tenant, const DmTenancy *terms, DmBudget *budget)
{
    *tenant = (DmTenant){.terms = *terms, .budget = budget, .started_ns = dm_now_ns()};
    if (!budget || !terms->commons)
        return;
    budget->leased_bytes = LEASE_STEP_BYTES;
    budget->extend_lease = extend_lease;
    budget->lessee = tenant;
}

/* A worker that opens the account later sees the flag before it sleeps. */
void dm_tenant_dismiss(DmTenant *tenant)
{
    if (atomic_exchange(&tenant->is_dismissed, true) || !tenant->account)
        return;
    DmAccount *account = tenant->account;
    pthread_mutex_lock(&tenant->terms.commons->lock);
    if (account->waiting + account->waiting_for_memory > 0)
        wake(account, INT_MAX);
    pthread_mutex_unlock(&tenant->terms.commons->lock);
}

void dm_tenant_end(DmTenant *tenant)
{
    DmCommons *commons = tenant->terms.commons;
    if (!tenant->account)
        return;
    pthread_mutex_lock(&commons->lock);
    dm_account_close(commons, tenant->account);
    wake_memory_waiters(commons);
    pthread_mutex_unlock(&commons->lock);
    tenant->account = NULL;
}

void dm_turn_attach(DmTurn *turn, DmTenant *tenant)
{
    *turn = (DmTurn){.tenant = tenant,
                     .core = DM_NO_CORE,
                     .home = dm_current_home(),
                     .due_ns = tenant->started_ns + GRACE_NS};
    own_turn = turn;
}

void dm_turn_detach(DmTurn *turn)
{
    assert(own_turn == turn);
    dm_give_up_turn();
    own_turn = NULL;
}
