/* label.h: keeps a table's placement label true. */
#ifndef DAMSON_LABEL_H
#define DAMSON_LABEL_H

#include "nodes/pg_list.h"

void damson_register_label_provider(void);

/* Call before the drop or the new name of one of the relation's columns becomes visible. */
List *damson_note_column_change(List *changes, Oid relid);

/* At the statement's end, since a cascade may drop a key column first and its table after. */
void damson_finish_column_changes(List *changes);

#endif
