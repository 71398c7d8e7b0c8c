/* tenancy.h: the terms on which a query or a load shares its server. Zeroed, it shares nothing. */
#ifndef DM_TENANCY_H
#define DM_TENANCY_H

#include "base/base.h"

typedef struct {
    struct DmCommons *commons;
    int32_t session;
    uint32_t priority;
    int64_t start;               /* of its statement, by the coordinator's clock */
    uint64_t memory_limit_bytes; /* of all the server's tenants together */
} DmTenancy;

#endif
