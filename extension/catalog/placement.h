/* placement.h: where a Damson table's rows live. Results are palloc'd. */
#ifndef DAMSON_PLACEMENT_H
#define DAMSON_PLACEMENT_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* The name of the access method, and of the security label that holds a placement. */
#define DAMSON_NAME "damson"

typedef enum { DAMSON_HASHED, DAMSON_REPLICATED, DAMSON_RANDOM } DamsonDistribution;

typedef struct {
    DamsonDistribution distribution;
    /* The table is on segments 0 to segment_count - 1. With 0 its rows are on this node: always
     * so on a segment, and for temporary tables. A partitioned parent's says nothing. */
    int segment_count;
    int key_count;
    AttrNumber keys[INDEX_MAX_KEYS];
    int order_count;
    AttrNumber order[INDEX_MAX_KEYS];
} DamsonPlacement;

/* Cheap, and safe in a database without the extension. */
bool damson_is_table(Oid relid);

DamsonPlacement *damson_placement(Relation table);

/* The placement's segment_count. Cheap, and safe while a statement changes the table's columns. */
int damson_table_segment_count(Relation table);

/* The same from the catalog, for a table that is not locked. 0 if it is gone. */
int damson_stored_segment_count(Oid relid);

/* Whether a Damson table, which the caller has locked, is a shell. */
bool damson_is_distributed(Oid relid);

bool damson_is_placement_option(const char *name);
const char *damson_distribution_name(DamsonDistribution distribution);

/* Checks a list of DefElem against the table's columns, and fills in the defaults. The count of
 * segments is no option: it is the one for new tables. */
DamsonPlacement *damson_placement_from_options(Relation table, List *options);

/* A label names its columns, because a dump does not keep attribute numbers. */
DamsonPlacement *damson_placement_from_label(Relation table, const char *label);
List *damson_label_options(const char *label);
char *damson_placement_label(Relation table, const DamsonPlacement *placement);
char *damson_label_with_count(const char *label, int segment_count);

/* On this node only. Moves no row. */
void damson_store_placement(Relation table, const DamsonPlacement *placement);

#endif
