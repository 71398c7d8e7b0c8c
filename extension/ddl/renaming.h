/* renaming.h: keeps a table's name true for as long as the table is locked.
 *
 * Requests name their tables. If two schemas traded names under a running statement, its next
 * request would read or change the other schema's table. */
#ifndef DAMSON_RENAMING_H
#define DAMSON_RENAMING_H

#include "nodes/nodes.h"

/* If the statement renames a schema, locks its Damson tables as if it renamed each. */
void damson_lock_renamed_schema(Node *tree);

#endif
