/* emptied.h: an ALTER TABLE whose work on rows a shadow copy does (rewrite/alter.h).
 *
 * Its tables are empty while it runs, so the segments need not be able to convert their rows, and
 * its placement options are the job's to apply. */
#ifndef DAMSON_EMPTIED_H
#define DAMSON_EMPTIED_H

#include "nodes/parsenodes.h"

/* The internal option by which damson._move asks for another number of segments. */
#define DAMSON_COUNT_OPTION "_segment_count"

typedef enum {
    DAMSON_ALTER_AS_USUAL,
    DAMSON_ALTER_EMPTIED,
    DAMSON_ALTER_REHEARSED /* and not replayed, since it will be rolled back */
} DamsonAlterMode;

/* It holds for the next statement only, and not for those that run inside that one. */
void damson_set_alter_mode(DamsonAlterMode mode);
DamsonAlterMode damson_alter_mode(void);

/* An event trigger's query would find no row in these, and what it wrote would be lost. The list
 * stays the caller's, until it passes NIL. */
void damson_keep_queries_off(const List *tables);
void damson_check_use_of_emptied(const List *used);

bool damson_is_placement_change(const DefElem *option);

/* Takes them out of an ALTER TABLE. */
void damson_drop_placement_changes(AlterTableStmt *tree);

#endif
