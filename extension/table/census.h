/* census.h: the cold rows that some transaction can or could yet see, for work on indexes.
 *
 * Ownership: everything is palloc'd. */
#ifndef DAMSON_CENSUS_H
#define DAMSON_CENSUS_H

#include "table/directory.h"
#include "table/visible.h"

typedef struct {
    Relation table;
    uint32 count;
    DamsonEntry *entries;
    DamsonVisibleStripe *stripes; /* the same, with the rows deleted that nobody can see */
    uint64 settled_rows;          /* no stripe can yet appear below this number */
} DamsonCensus;

DamsonCensus *damson_take_census(Relation table);

/* Whether an index entry for this cold TID can go. Safe while others write, and in the callback of
 * an index's bulk delete. */
bool damson_is_dead_to_all(const DamsonCensus *census, const ItemPointerData *tid);

#endif
