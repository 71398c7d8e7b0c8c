#include "share/commons.h"

#define EACH_ACCOUNT(account, commons)                                                             \
    for (DmAccount *account = (DmAccount *) (commons)->accounts;                                   \
         account < (commons)->accounts + (commons)->end; account++)

size_t dm_commons_bytes(uint32_t capacity)
{
    return sizeof(DmCommons) + capacity * sizeof(DmAccount);
}

/* A process that dies with the lock has crashed, and the host then restarts them all. */
DmCommons *dm_commons_create(void *memory, uint32_t capacity, const DmTopology *topology)
{
    DmCommons *commons = memset(memory, 0, dm_commons_bytes(capacity));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&commons->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    commons->topology = topology;
    commons->free_cores = topology->core_count;
    commons->capacity = capacity;
    return commons;
}

DmAccount *dm_account_open(DmCommons *commons, int64_t now_ns)
{
    uint32_t at = 0;
    while (at < commons->end && commons->accounts[at].is_used)
        at++;
    if (at == commons->capacity)
        return NULL;
    commons->end = DM_MAX(commons->end, at + 1);
    DmAccount *account = &commons->accounts[at];
    account->is_used = true;
    account->charge = 0;
    account->idle_since_ns = now_ns;
    return account;
}

void dm_account_close(DmCommons *commons, DmAccount *account)
{
    assert(account->running + account->waiting + account->waiting_for_memory == 0);
    dm_set_lease(commons, account, 0);
    account->is_used = false;
    while (commons->end > 0 && !commons->accounts[commons->end - 1].is_used)
        commons->end--;
}

static bool wants_cores(const DmAccount *account)
{
    return account->running + account->waiting > 0;
}

static double quantum_of(const DmAccount *account)
{
    return (double) DM_QUANTUM_NS / account->priority;
}

/* A query that wants less than its share must not save up the rest. */
static void limit_savings(DmCommons *commons, const DmAccount *least_waiter)
{
    EACH_ACCOUNT (account, commons) {
        if (account->running == 0)
            continue;
        double saved = 2 * (quantum_of(account) + quantum_of(least_waiter));
        account->charge = DM_MAX(account->charge, least_waiter->charge - saved);
    }
}

void dm_commons_charge(DmCommons *commons, int64_t now_ns)
{
    double elapsed_ns = (double) DM_MAX(now_ns - commons->charged_until_ns, 0);
    commons->charged_until_ns = DM_MAX(now_ns, commons->charged_until_ns);
    if (commons->waiting == 0)
        return;
    const DmAccount *least = NULL;
    const DmAccount *least_waiter = NULL;
    EACH_ACCOUNT (account, commons) {
        if (!wants_cores(account))
            continue;
        account->charge += elapsed_ns * account->running / account->priority;
        if (!least || account->charge < least->charge)
            least = account;
        if (account->waiting > 0 && (!least_waiter || account->charge < least_waiter->charge))
            least_waiter = account;
    }
    if (!least_waiter)
        return;
    limit_savings(commons, least_waiter);
    commons->least_charge = DM_MAX(commons->least_charge, least->charge);
}

void dm_begin_waiting(DmCommons *commons, DmAccount *account)
{
    if (!wants_cores(account))
        account->charge = DM_MAX(account->charge, commons->least_charge);
    account->waiting++;
    commons->waiting++;
}

void dm_end_waiting(DmCommons *commons, DmAccount *account)
{
    account->waiting--;
    commons->waiting--;
}

static double charge_with(const DmAccount *account, uint32_t cores)
{
    return account->charge + cores * quantum_of(account);
}

/* The margin keeps a core from changing hands after every morsel. */
static bool outranks(const DmAccount *waiter, const DmAccount *holder)
{
    double margin = DM_MIN(quantum_of(waiter), quantum_of(holder)) / 2;
    return waiter != holder && holder->running > 0 &&
           charge_with(waiter, waiter->running + 1) + margin < charge_with(holder, holder->running);
}

DmAccount *dm_next_in_line(const DmCommons *commons)
{
    DmAccount *next = NULL;
    EACH_ACCOUNT (account, commons) {
        if (account->waiting > 0 && (!next || charge_with(account, account->running + 1) <
                                                  charge_with(next, next->running + 1)))
            next = account;
    }
    return next;
}

bool dm_should_yield(const DmCommons *commons, const DmAccount *account)
{
    const DmAccount *next = dm_next_in_line(commons);
    return next && outranks(next, account);
}

DmVerdict dm_judge_waiter(const DmCommons *commons, const DmAccount *account, bool has_patience)
{
    if (commons->free_cores > 0)
        return !has_patience || dm_next_in_line(commons) == account ? DM_TAKE_CORE
                                                                    : DM_WAIT_BRIEFLY;
    bool is_alone = true;
    bool is_owed = false;
    EACH_ACCOUNT (other, commons) {
        is_alone &= other == account || !wants_cores(other);
        is_owed |= outranks(account, other);
    }
    if (is_alone || (is_owed && !has_patience))
        return DM_RUN_WITHOUT;
    return is_owed ? DM_WAIT_BRIEFLY : DM_WAIT;
}

int32_t dm_take_core(DmCommons *commons, int32_t near)
{
    const DmTopology *topology = commons->topology;
    const uint16_t *distances =
        topology->distances[near == DM_NO_CORE ? 0 : topology->cores[near].home];
    int32_t best = near;
    if (near == DM_NO_CORE || commons->is_taken[near]) {
        uint32_t least_distance = UINT32_MAX;
        for (uint32_t core = 0; core < topology->core_count; core++) {
            if (!commons->is_taken[core] &&
                distances[topology->cores[core].home] < least_distance) {
                best = (int32_t) core;
                least_distance = distances[topology->cores[core].home];
            }
        }
    }
    assert(commons->free_cores > 0);
    commons->is_taken[best] = true;
    commons->free_cores--;
    return best;
}

void dm_return_core(DmCommons *commons, int32_t core)
{
    commons->is_taken[core] = false;
    commons->free_cores++;
}

static bool is_older(const DmAccount *account, const DmAccount *than)
{
    return account->start != than->start ? account->start < than->start : account < than;
}

/* Whether `other` can be counted on to give back its memory while `account` waits. */
static bool is_worth_waiting_for(const DmAccount *other, const DmAccount *account, int64_t now_ns)
{
    if (other->leased_bytes == 0 || other->session == account->session)
        return false;
    if (other->waiting_for_memory > 0)
        return is_older(other, account);
    return wants_cores(other) || now_ns - other->idle_since_ns < DM_IDLE_NS;
}

bool dm_must_wait_to_lease(const DmCommons *commons, const DmAccount *account, uint64_t bytes,
                           uint64_t limit_bytes, int64_t now_ns)
{
    const DmAccount *oldest = NULL;
    EACH_ACCOUNT (other, commons) {
        if (is_worth_waiting_for(other, account, now_ns) && (!oldest || is_older(other, oldest)))
            oldest = other;
    }
    if (!oldest)
        return false;
    uint64_t wanted_bytes = commons->leased_bytes - account->leased_bytes + bytes;
    if (is_older(oldest, account) && oldest->claim_bytes > oldest->leased_bytes)
        wanted_bytes += oldest->claim_bytes - oldest->leased_bytes;
    return wanted_bytes > limit_bytes;
}

void dm_set_lease(DmCommons *commons, DmAccount *account, uint64_t bytes)
{
    commons->leased_bytes += bytes - account->leased_bytes;
    account->leased_bytes = bytes;
}
