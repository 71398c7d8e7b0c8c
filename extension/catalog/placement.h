/* placement.h: where a Damson table's rows live. Results are palloc'd. */
#ifndef DAMSON_PLACEMENT_H
#define DAMSON_PLACEMENT_H

#include "utils/relcache.h"

typedef enum { DAMSON_HASHED, DAMSON_REPLICATED, DAMSON_RANDOM } DamsonDistribution;

typedef struct {
    DamsonDistribution distribution;
    /* The table is on segments 0 to segment_count - 1. With 0 its rows are on this node: always
     * so on a node that dispatches to none, and for temporary tables. */
    int segment_count;
    int key_count;
    AttrNumber keys[INDEX_MAX_KEYS];
    int order_count;
    AttrNumber order[INDEX_MAX_KEYS];
} DamsonPlacement;

/* Cheap, and safe in a database without the extension. */
bool damson_is_table(Oid relid);

DamsonPlacement *damson_placement(Relation table);

#endif
