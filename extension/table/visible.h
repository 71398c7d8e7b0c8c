/* visible.h: the cold rows that a snapshot sees on this node. Hot rows are in the table's heap. */
#ifndef DAMSON_VISIBLE_H
#define DAMSON_VISIBLE_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "table/directory.h"

typedef struct {
    DmStripeFile file;
    uint64 first_row;      /* the number of its first row; the others follow */
    const uint64 *deleted; /* a bit for each row, lowest first; NULL if none is set */
    uint32 deleted_count;
} DamsonVisibleStripe;

/* Oldest first, palloc'd. The files stay for as long as the snapshot does, and the caller's lock on
 * the table. A column's id in a stripe is its attribute number. */
DamsonVisibleStripe *damson_visible_rows(Relation table, Snapshot snapshot, uint32 *stripe_count);

/* The same for any entries, in the order of their rows. The rows that count as deleted are those
 * whose mark `snapshot` sees; without one, those whose mark's stamp passes the test. */
DamsonVisibleStripe *damson_stripes_less_marked(Relation table, const DamsonEntry *entries,
                                                uint32 count, Snapshot snapshot,
                                                bool (*deletes)(DamsonStamp stamp));

#endif
