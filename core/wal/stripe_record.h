/* stripe_record.h: the WAL records about stripe files. They are a stored format.
 *
 * Threads: nothing here has state. */
#ifndef DM_STRIPE_RECORD_H
#define DM_STRIPE_RECORD_H

#include "base/base.h"

/* Every record starts with this. A field that its kind does not use is 0. */
typedef struct {
    uint32_t database;
    uint32_t deleter; /* of a conflict: a transaction's id */
    uint64_t id;      /* of the stripe that is written */
    uint64_t offset;  /* in its file */
} DmRecordHead;

_Static_assert(sizeof(DmRecordHead) == 24, "records have no padding");

/* What a kind of record has after its head. */
typedef enum { DM_NO_TAIL, DM_TAIL_OF_BYTES, DM_TAIL_OF_IDS } DmRecordTail;

typedef struct {
    DmRecordHead head;
    const void *items; /* point into the input */
    size_t count;
} DmStripeRecord;

/* `data` is aligned to 8 bytes. Returns false if it is no such record. */
DM_MUST_USE bool dm_stripe_record_read(const char *data, size_t bytes, DmRecordTail tail,
                                       DmStripeRecord *record);

#endif
