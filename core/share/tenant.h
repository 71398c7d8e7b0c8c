/* tenant.h: one query's or load's use of the server's cores and memory. README.md has the rules.
 *
 * A tenant that ends within half a millisecond and a few megabytes touches nothing that is shared.
 *
 * Threads: a DmTurn belongs to its worker. The tenant is begun and ended by the host, while it has
 *          no workers. */
#ifndef DM_TENANT_H
#define DM_TENANT_H

#include <stdatomic.h>

#include "base/memory.h"
#include "share/commons.h"
#include "share/pin.h"
#include "share/tenancy.h"

typedef struct {
    DmTenancy terms;
    DmBudget *budget; /* NULL if its memory is not leased */
    int64_t started_ns;
    _Atomic(DmAccount *) account; /* set under the commons' lock, when it is first needed */
    atomic_bool is_dismissed;
} DmTenant;

/* A worker's place on the cores. */
typedef struct {
    DmTenant *tenant;
    bool is_running; /* as far as the account knows */
    bool has_waited;
    int32_t core;
    uint32_t home;
    int64_t due_ns;
    DmPin pin;
} DmTurn;

void dm_tenant_begin(DmTenant *tenant, const DmTenancy *terms, DmBudget *budget);

/* From now on its workers wait for nothing. Any thread may call. */
void dm_tenant_dismiss(DmTenant *tenant);
void dm_tenant_end(DmTenant *tenant);

/* On the worker's own thread, first and last. In between, its allocations may wait for memory. */
void dm_turn_attach(DmTurn *turn, DmTenant *tenant);
void dm_turn_detach(DmTurn *turn);

/* Between tasks: whether the worker must call dm_turn_take before the next. */
static inline bool dm_turn_is_due(const DmTurn *turn)
{
    return turn->tenant->terms.commons && dm_now_ns() >= turn->due_ns;
}

/* Returns when the worker may run, and says whether it had to wait. Call without any lock. */
bool dm_turn_take(DmTurn *turn);

/* Before the calling thread waits for anything. Does nothing unless it is a worker. */
void dm_give_up_turn(void);

#endif
