/* scan.h: what listing a table's morsels (scan.c) and reading one (scan_morsel.c) share.
 *
 * Threads: the morsels are listed before any is read. Workers then change only `progress`, and
 *          their own entries of `files`. */
#ifndef DM_SCAN_H
#define DM_SCAN_H

#include "exec/scan_filter.h"

typedef struct {
    DmStripe *stripe;
    int32_t *positions; /* of each defined column in the stripe; -1 if it was added later */
} DmOpenedStripe;

typedef struct {
    uint32_t stripe;
    uint32_t group;
    uint32_t first_row; /* in the stripe */
    int64_t rank;       /* under a cutoff, the lowest goes first */
} DmMorsel;

typedef struct {
    _Atomic uint32_t next_block;
    char rest_of_cache_line[60];
} DmMorselProgress;

typedef struct {
    int descriptor; /* -1 for none */
    uint32_t stripe;
} DmOpenFile;

typedef struct {
    DmOperator base;
    DmTableFiles table;
    DmScanFilters filters; /* a cutoff is the first */
    DmOpenFile *files;     /* one for each worker */
    DM_LIST(uint32_t) output_positions;
    DmOpenedStripe *stripes;
    DM_LIST(DmMorsel) morsels;
    DmMorselProgress *progress; /* of each morsel */
} DmScan;

static inline uint32_t dm_morsel_rows(const DmScan *scan, DmMorsel morsel)
{
    return dm_stripe_group_rows(scan->stripes[morsel.stripe].stripe, morsel.group);
}

/* The worker's descriptor of a stripe's file. It is valid until the worker asks for another. */
int dm_scan_descriptor(DmScan *scan, const DmWorker *worker, uint32_t stripe);

/* Emits the rows of those blocks of the morsel that no other worker has taken. */
void dm_scan_morsel(DmOperator *op, DmWorker *worker, uint32_t task);

#endif
