/* object_names.h: catalog objects on the wire. OIDs differ between nodes, so users' objects travel
 * by name. Looking a name up checks no privilege: the coordinator has done that. */
#ifndef DAMSON_OBJECT_NAMES_H
#define DAMSON_OBJECT_NAMES_H

#include "nodes/nodes.h"

#include "base/bytes.h"

/* Whether this one node is of a kind that damson_put_expr can write, and uses no temporary type. */
bool damson_can_name_objects_of(Node *node);

/* Whether such a node is an expression that names its type. */
bool damson_has_result_type(const Node *node);

/* Segments have no temporary objects. */
bool damson_is_temporary_type(Oid type);
bool damson_is_temporary_function(Oid function);

void damson_put_type(DmBuffer *buffer, Oid type);
void damson_put_expr(DmBuffer *buffer, Node *expr);

Oid damson_get_type(DmReader *reader);
Node *damson_get_expr(DmReader *reader);

#endif
