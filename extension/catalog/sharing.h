/* sharing.h: this server's cores and memory, and the settings by which queries share them. */
#ifndef DAMSON_SHARING_H
#define DAMSON_SHARING_H

#include "datatype/timestamp.h"

#include "share/tenancy.h"

/* For a query or load of this session, whose statement began at `start` on the coordinator. */
DmTenancy damson_tenancy(TimestampTz start);

/* damson.memory_limit, or less where the server's own limit does not allow so much. */
uint64 damson_query_memory_bytes(void);

/* While the library loads, after the cluster file is read and before the other settings. */
void damson_sharing_init(void);

#endif
