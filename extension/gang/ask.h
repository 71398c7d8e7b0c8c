/* ask.h: the simplest use of the gang: the same request to several segments at once. */
#ifndef DAMSON_GANG_ASK_H
#define DAMSON_GANG_ASK_H

#include "base/bytes.h"
#include "gang/gang.h"

/* Asks the first `count` segments, and waits. Returns a palloc'd reader for each, whose bytes last
 * until that segment's next request. `subject` names a reply in errors. */
DmReader *damson_ask_segments(int count, DamsonRequest request, const char *subject);

#endif
