/* directory.h: which stripes make up a table on this node. */
#ifndef DAMSON_DIRECTORY_H
#define DAMSON_DIRECTORY_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "stripe/stripe.h"

/* The stripes that `snapshot` sees, oldest first, palloc'd. Their files stay for as long as the
 * caller holds its lock on the table. A column's id in a stripe is its attribute number. */
DmStripeFile *damson_visible_stripes(Relation table, Snapshot snapshot, uint32 *count);

/* The table's rows in the whole cluster (one copy of a replicated table), also if it was never
 * analyzed. Asks no segment. */
double damson_row_estimate(Relation table);

#endif
