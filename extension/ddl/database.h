/* database.h: databases on every node, each with the extension. */
#ifndef DAMSON_DATABASE_H
#define DAMSON_DATABASE_H

#include "nodes/nodes.h"

/* Around any statement on this node. */
void damson_before_database_statement(Node *tree);
void damson_after_database_statement(Node *tree, bool changed_catalog);

/* Creates the extension if this database lacks it, as one made from template0 does. Its first
 * catalog change calls this, so nothing that a user made can be in the script's way. */
void damson_require_extension(void);

#endif
