/* trace.h: what each worker did and when, for a picture of a query.
 *
 * Ownership: a trace holds memory of its own, outside the query's budget, until it is released.
 * Threads:   a trace belongs to its worker until the query has finished. */
#ifndef DM_TRACE_H
#define DM_TRACE_H

#include "base/list.h"

typedef enum {
    DM_SPAN_TASK,  /* a morsel or a partition */
    DM_SPAN_BEGIN, /* the part of a phase that one worker does alone */
    DM_SPAN_INBOX, /* a Motion's message */
    DM_SPAN_HOST,  /* waiting for the host's thread */
    DM_SPAN_CORE,  /* waiting for a core */
    DM_SPAN_KIND_COUNT
} DmSpanKind;

/* It travels between nodes as it is. */
typedef struct {
    int64_t start_ns; /* since the epoch, so that machines can be set side by side */
    int64_t duration_ns;
    uint32_t node_id; /* of the plan; meaningless for a wait */
    uint32_t task;
    uint16_t worker;
    int16_t cpu; /* of the core that it held, or -1 */
    uint32_t kind;
} DmSpan;

typedef struct {
    bool is_on;
    DmArena arena;
    DM_LIST(DmSpan) spans;
} DmTrace;

/* Of a query on one node. Later ones are dropped. */
#define DM_MOST_SPANS (1 << 20)

#endif
