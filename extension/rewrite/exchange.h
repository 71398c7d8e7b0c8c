/* exchange.h: two relations trade their files, in the catalog of this node.
 *
 * The caller holds AccessExclusiveLock on both, or on their tables. Stripes and marks follow, since
 * they are keyed by filenode. */
#ifndef DAMSON_REWRITE_EXCHANGE_H
#define DAMSON_REWRITE_EXCHANGE_H

void damson_exchange_indexes(Oid a, Oid b);

/* With their TOAST tables, and without their indexes. */
void damson_exchange_tables(Oid a, Oid b);

#endif
