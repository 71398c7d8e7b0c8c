#include "exec/scheduler.h"

int64_t dm_begin_span(const DmWorker *worker)
{
    return worker->query->seats[worker->index].trace.is_on ? dm_read_clock(CLOCK_REALTIME) : 0;
}

void dm_end_span(DmWorker *worker, int64_t start_ns, DmSpanKind kind, const DmOperator *op,
                 uint32_t task)
{
    DmQuery *query = worker->query;
    DmSeat *seat = &query->seats[worker->index];
    DmTrace *trace = &seat->trace;
    if (!trace->is_on)
        return;
    int32_t core = seat->turn.core;
    DM_APPEND(&trace->arena, trace->spans,
              (DmSpan){.start_ns = start_ns,
                       .duration_ns = dm_read_clock(CLOCK_REALTIME) - start_ns,
                       .node_id = op ? op->node->id : 0,
                       .task = task,
                       .worker = (uint16_t) worker->index,
                       .cpu = (int16_t) (core == DM_NO_CORE ? -1 : dm_topology.cores[core].cpu),
                       .kind = kind});
    trace->is_on = trace->spans.count < DM_MOST_SPANS / query->config.thread_count;
}
