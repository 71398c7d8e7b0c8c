/* adapt.h: takes out of a statement what only the coordinator has (rows, tablespaces) or needs
 * (concurrent builds). */
#ifndef DAMSON_ADAPT_H
#define DAMSON_ADAPT_H

#include "nodes/nodes.h"

/* On a segment, edits a raw statement. Returns whether anything is left to run. */
bool damson_adapt_to_segment(Node *tree);

#endif
