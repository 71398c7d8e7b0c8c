/* oid_use.h: whether an expression's result depends on the OIDs of the node that evaluates it. */
#ifndef DAMSON_OID_USE_H
#define DAMSON_OID_USE_H

#include "nodes/nodes.h"

/* A regclass or its like means the same object on every node, as does tableoid, until it is taken
 * for a number or made of one. Planning hides that, so give the expression as it was parsed. */
bool damson_uses_oids_as_numbers(Node *expression);

#endif
