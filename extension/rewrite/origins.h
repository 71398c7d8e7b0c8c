/* origins.h: the side table damson._origins, which finds a row's copy in the shadow.
 *
 * A node knows the origins of the copies that it stores. An origin is a row id of the table, with
 * its segment. */
#ifndef DAMSON_REWRITE_ORIGINS_H
#define DAMSON_REWRITE_ORIGINS_H

#include "rewrite/row_set.h"

typedef struct {
    int64 origin;
    int64 copy; /* its id in the shadow, without a segment */
} DamsonCopy;

/* Reorders them. */
void damson_add_origins(Relation shadow, DamsonCopy *copies, size_t count, CommandId command);

/* Deletes from the shadow the copies of these rows that it has. */
void damson_delete_copies(Relation shadow, const DamsonRowBlock *origins, size_t block_count,
                          CommandId command);

/* For a table that has taken over its shadow's storage. */
void damson_drop_origins(Relation table);

#endif
