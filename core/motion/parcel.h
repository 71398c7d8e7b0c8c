/* parcel.h: a message in memory, and queues of them.
 *
 * Ownership: a parcel is in at most one queue. It is counted, since a socket may still be writing
 *            from one that its stream has dropped.
 * Threads:   once a parcel is shared, only under the mesh's lock. Nothing here raises. */
#ifndef DM_PARCEL_H
#define DM_PARCEL_H

#include "motion/mesh.h"

typedef struct DmParcel {
    DmMessage message; /* first, so that a message leads back to its parcel */
    struct DmParcel *previous;
    struct DmParcel *next;
    DmBudget *budget;
    uint32_t channel;
    uint32_t sender;
    uint32_t references;
} DmParcel;

typedef struct {
    DmParcel *first;
    DmParcel *last;
} DmParcelQueue;

/* Has one reference and room for `bytes`. NULL, with `error` set, if there is no memory. */
DmParcel *dm_parcel_create(DmBudget *budget, size_t bytes, DmError *error);
void dm_parcel_unref(DmParcel *parcel); /* may be NULL */

static inline char *dm_parcel_data(DmParcel *parcel)
{
    return (char *) (parcel + 1);
}

void dm_parcel_push(DmParcelQueue *queue, DmParcel *parcel);
DmParcel *dm_parcel_remove(DmParcelQueue *queue, DmParcel *parcel);

/* Drops each parcel's reference, and returns how many they were. */
uint32_t dm_parcel_clear(DmParcelQueue *queue);

#endif
