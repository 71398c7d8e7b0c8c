/* label.h: keeps a table's placement label true. */
#ifndef DAMSON_LABEL_H
#define DAMSON_LABEL_H

#include "nodes/parsenodes.h"

void damson_register_label_provider(void);

/* Gives the statement's label the count that the table has, since a dump may come from a cluster of
 * another size. */
void damson_keep_segment_count(SecLabelStmt *tree);

/* Call before the drop or the new name of one of the relation's columns becomes visible. */
List *damson_note_column_change(List *changes, Oid relid);

/* At the statement's end, since a cascade may drop a key column first and its table after. */
void damson_finish_column_changes(List *changes);

#endif
