/* receive.h: a new segment's end of the catalog copy, a restore of the coordinator's dump. */
#ifndef DAMSON_RECEIVE_H
#define DAMSON_RECEIVE_H

#include "tcop/utility.h"

void damson_define_receive_settings(void);

/* If a statement is one of that restore, runs what replay would have run of it, and returns true.
 */
bool damson_receive_statement(PlannedStmt *planned, const char *source,
                              ProcessUtilityContext context, DestReceiver *destination,
                              QueryCompletion *completion);

#endif
