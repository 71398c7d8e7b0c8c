/* snapshot.h: the snapshot that a request runs under. Handlers use it through dispatch.h. */
#ifndef DAMSON_GANG_SNAPSHOT_H
#define DAMSON_GANG_SNAPSHOT_H

#include "gang/envelope.h"

/* Makes it the active one. */
void damson_push_request_snapshot(const DamsonEnvelope *envelope);

#endif
