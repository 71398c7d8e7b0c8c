/* bundle.h: up to a row group of parsed rows, which a worker packs into the form that is stored or
 * sent.
 *
 * Ownership: a bundle owns what packing makes. Its batches point into their pieces of input. */
#ifndef DM_BUNDLE_H
#define DM_BUNDLE_H

#include "base/bytes.h"
#include "base/list.h"
#include "stripe/stripe_writer.h"

typedef struct {
    DmVector *vectors; /* one for each of the table's columns */
    uint32_t count;
} DmRowBatch;

typedef enum { DM_AS_VECTORS, DM_AS_GROUPS, DM_AS_PARTS } DmBundleForm;

/* Batches for one segment, in their wire form. */
typedef struct {
    DmBuffer bytes;
    uint32_t rows;
} DmPart;

typedef struct {
    DmBundleForm form;
    const DmStripeColumn *columns;
    uint32_t column_count;
    uint32_t part_count;
    const uint32_t
        *keys; /* positions of the columns that place a row; without any, parts take turns */
    uint32_t key_count;
} DmPacking;

typedef struct {
    DmArena arena;
    DmBundleForm form;
    uint32_t rows;
    DM_LIST(DmRowBatch) batches; /* in every form */
    DmStripeWriter *groups;
    DmPart *parts;
    uint32_t first_turn; /* the part for the first batch, where parts take turns */
} DmBundle;

/* Fills in `groups` or `parts`, as the bundle's form asks. */
void dm_bundle_pack(DmBundle *bundle, const DmPacking *packing, DmArena *scratch);

/* The bundle may itself be in its arena. */
void dm_bundle_release(DmBundle *bundle);

#endif
