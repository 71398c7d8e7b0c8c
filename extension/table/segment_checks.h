/* segment_checks.h: what the segments can evaluate for the rows that a table has already.
 *
 * A segment has only its share of a table, and its own OIDs, sequences and settings. */
#ifndef DAMSON_SEGMENT_CHECKS_H
#define DAMSON_SEGMENT_CHECKS_H

#include "nodes/nodes.h"

/* Whether it makes a call that could give a segment another result, also in a domain's checks. */
bool damson_has_coordinator_calls(Node *expression);
bool damson_domain_has_coordinator_calls(Oid domain);

/* Raises unless they can evaluate the CHECKs that this transaction has added or validated: the
 * table's own, or those of `domain` if that is valid. */
void damson_require_segments_can_check(Oid table, Oid domain);

#endif
