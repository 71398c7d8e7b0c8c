/* temporaries.h: keeps temporary objects out of a statement that is replayed.
 *
 * A segment has none. Where a temporary object hides a permanent one, it would use that instead,
 * and the nodes would then disagree about the type of a column or a result. */
#ifndef DAMSON_TEMPORARIES_H
#define DAMSON_TEMPORARIES_H

#include "nodes/nodes.h"

/* Call once the statement has run here, as the commands from `first` on. */
void damson_refuse_temporaries(Node *tree, CommandId first);

#endif
