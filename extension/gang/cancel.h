/* cancel.h: stops what segments are running, within a bounded time. */
#ifndef DAMSON_CANCEL_H
#define DAMSON_CANCEL_H

#include "gang/connection.h"

/* Afterwards each connection is idle with no cancel still on its way, or closed. With
 * `spare_vital`, vital commands are left to end first. Never raises. */
void damson_connections_cancel(DamsonConnection **connections, int count, bool spare_vital);

#endif
