/* layout.h: gives a restored table or composite type the attribute numbers that a dump loses. */
#ifndef DAMSON_LAYOUT_H
#define DAMSON_LAYOUT_H

#include "nodes/nodes.h"

typedef struct DamsonLayout DamsonLayout;

/* Edits a statement that creates one of the relations in `layouts`, the coordinator's result of
 * damson._layouts(). Returns NULL for any other. */
DamsonLayout *damson_begin_layout(Node *tree, const char *layouts);

/* After the statement has run. */
void damson_finish_layout(const DamsonLayout *layout);

#endif
