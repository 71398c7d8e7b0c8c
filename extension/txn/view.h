/* view.h: the coordinator's half of a distributed snapshot. */
#ifndef DAMSON_VIEW_H
#define DAMSON_VIEW_H

#include "lib/stringinfo.h"
#include "utils/snapshot.h"

#include "txn/messages.h"

/* Of this moment, palloc'd, with the horizon. It hides nothing, and has no fence. */
DamsonView *damson_latest_view(void);

/* For DamsonIsolation. */
void damson_describe_snapshot(int segment, Snapshot snapshot, StringInfo out);

#endif
