/* cutoff.h: lets a scan skip the rows that a top-N sort above it would turn away.
 *
 * Threads: any worker tightens it or reads it. Every value that it has had stays true. */
#ifndef DM_CUTOFF_H
#define DM_CUTOFF_H

#include "exec/operator.h"

typedef struct {
    DmSortKey key;                 /* the first, of an integral column */
    _Atomic uint64_t worst_prefix; /* as in ordering.h; UINT64_MAX until there are enough rows */
} DmCutoff;

/* Hands the cutoff to the scan that feeds `sort` directly, if any. Call once that is compiled. */
void dm_offer_cutoff(DmSite site, const DmNode *sort, const DmCutoff *cutoff);

static inline void dm_cutoff_tighten(DmCutoff *cutoff, uint64_t prefix)
{
    if (prefix < atomic_load_explicit(&cutoff->worst_prefix, memory_order_relaxed))
        atomic_store_explicit(&cutoff->worst_prefix, prefix, memory_order_relaxed);
}

/* The values that can still make it. Returns false if any row can. */
static inline bool dm_cutoff_range(const DmCutoff *cutoff, int64_t *low, int64_t *high)
{
    uint64_t prefix = atomic_load_explicit(&cutoff->worst_prefix, memory_order_relaxed);
    *low = cutoff->key.descending ? (int64_t) (~prefix ^ (uint64_t) INT64_MIN) : INT64_MIN;
    *high = cutoff->key.descending ? INT64_MAX : (int64_t) (prefix ^ (uint64_t) INT64_MIN);
    return prefix != UINT64_MAX;
}

#endif
