/* scope.h: which statements the segments need, and which of their objects. */
#ifndef DAMSON_SCOPE_H
#define DAMSON_SCOPE_H

#include "catalog/objectaddress.h"
#include "nodes/parsenodes.h"

typedef enum {
    DAMSON_REPLAY_NOTHING,
    DAMSON_REPLAY_TEXT,
    DAMSON_REPLAY_DEFINITION, /* of the table that it creates */
} DamsonReplayForm;

typedef struct {
    DamsonReplayForm form;
    Bitmapset *skipped; /* positions in its list of objects that stay on the coordinator */
    /* Conditions that only running it can settle. */
    bool needs_new_relation;
    bool follows_first_object; /* not replayed if that is temporary */
    bool only_damson_tables;
} DamsonScope;

/* Whether a statement is of a kind that changes more than one node. Needs no catalog. */
bool damson_changes_cluster(Node *tree);

/* On the coordinator, before the statement runs. */
DamsonScope damson_scope(Node *tree);

/* How a statement bears on the catalog that a new segment copies. Also for a node without segments.
 */
typedef enum {
    DAMSON_NO_CHANGE,
    DAMSON_CHANGE,
    DAMSON_LONG_CHANGE, /* over several transactions */
} DamsonCatalogChange;
DamsonCatalogChange damson_catalog_change(Node *tree);

/* After a TRUNCATE, whose locks have fixed what its names mean. Returns whether a table is left. */
bool damson_skip_other_tables(Node *tree, DamsonScope *scope);

/* The existing relation that a statement changes or adds to, if any. */
const RangeVar *damson_target_relation(Node *tree);

/* The list of objects of a DROP, GRANT or TRUNCATE; else NULL. */
List **damson_statement_objects(Node *tree);

bool damson_class_has_schema(Oid class_id);
bool damson_object_is_temporary(const ObjectAddress *object);

/* After a statement ran. Whether the segments may evaluate expressions for their rows. */
bool damson_may_reach_rows(Node *tree);

/* The segments hear of a concurrent detach only at its end. Until then they would apply a statement
 * on the parent to a partition that the coordinator leaves out. Call with the statement's locks. */
void damson_refuse_pending_detach(Node *tree);

#endif
