/* commons.h: a server's cores and memory, as its processes share them, and the rules for who gets
 * them. The rules read no clock and never wait; tenant.h does both. README.md has them.
 *
 * Threads: all but the atomics are guarded by `lock`. */
#ifndef DM_COMMONS_H
#define DM_COMMONS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/topology.h"

#define DM_QUANTUM_NS (4 * DM_MILLISECOND_NS)
#define DM_IDLE_NS DM_SECOND_NS

/* What the others know of one query. */
typedef struct {
    bool is_used;
    int32_t session;
    int64_t start; /* the same on every server; less is older */
    uint32_t priority;

    uint32_t running; /* workers, with a core or without */
    uint32_t waiting; /* for a core */
    double charge;
    int64_t idle_since_ns;
    _Atomic uint32_t wakes; /* a futex for its waiting workers */

    uint64_t leased_bytes;
    uint64_t claim_bytes;        /* the most that it may come to lease */
    uint32_t waiting_for_memory; /* workers */
} DmAccount;

typedef struct DmCommons {
    pthread_mutex_t lock;
    const DmTopology *topology; /* at one address in all processes */
    bool is_taken[DM_MAX_CORES];
    uint32_t free_cores;
    _Atomic uint32_t waiting;         /* all accounts' together */
    _Atomic int64_t crowded_until_ns; /* other programs were seen to use the cores */
    int64_t charged_until_ns;
    double least_charge; /* where a newcomer starts */
    uint64_t leased_bytes;
    uint32_t capacity;
    uint32_t end; /* no account from here on is used */
    DmAccount accounts[];
} DmCommons;

size_t dm_commons_bytes(uint32_t capacity);
DmCommons *dm_commons_create(void *memory, uint32_t capacity, const DmTopology *topology);

/* NULL if all are used. */
DmAccount *dm_account_open(DmCommons *commons, int64_t now_ns);
void dm_account_close(DmCommons *commons, DmAccount *account);

/* Call before any of those below that are about cores. */
void dm_commons_charge(DmCommons *commons, int64_t now_ns);

typedef enum { DM_WAIT, DM_WAIT_BRIEFLY, DM_TAKE_CORE, DM_RUN_WITHOUT } DmVerdict;

void dm_begin_waiting(DmCommons *commons, DmAccount *account);
void dm_end_waiting(DmCommons *commons, DmAccount *account);

/* For a waiting worker. After DM_WAIT_BRIEFLY has stood for a while, it has run out of patience. */
DmVerdict dm_judge_waiter(const DmCommons *commons, const DmAccount *account, bool has_patience);

/* The free core that is nearest to `near`, which may be DM_NO_CORE. */
int32_t dm_take_core(DmCommons *commons, int32_t near);
void dm_return_core(DmCommons *commons, int32_t core);

/* The waiting account that should get the next core, or NULL. */
DmAccount *dm_next_in_line(const DmCommons *commons);
bool dm_should_yield(const DmCommons *commons, const DmAccount *account);

/* Whether the account should wait before its lease grows to `bytes`. */
bool dm_must_wait_to_lease(const DmCommons *commons, const DmAccount *account, uint64_t bytes,
                           uint64_t limit_bytes, int64_t now_ns);
void dm_set_lease(DmCommons *commons, DmAccount *account, uint64_t bytes);

#endif
