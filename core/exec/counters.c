/* counters.c: what EXPLAIN ANALYZE shows. Counting is always on; only the clock costs anything. */
#include "base/clock.h"
#include "exec/motion.h"
#include "exec/operators.h"
#include "exec/room.h"
#include "exec/scheduler.h"
#include "exec/spill_file.h"

DmOperator *dm_switch_clock(DmWorker *worker, DmOperator *op)
{
    uint64_t now_ns = (uint64_t) dm_now_ns();
    DmOperator *before = worker->timed_op;
    if (before)
        dm_local(before, worker)->counters.nanoseconds += now_ns - worker->timed_since_ns;
    worker->timed_op = op;
    worker->timed_since_ns = now_ns;
    return before;
}

void dm_count_filtered(DmQuery *query, const DmRuntimeFilter *filter, DmKeyForm form,
                       uint64_t removed_rows)
{
    DmCounters *counters = &query->filter_counters[filter->id];
    __atomic_fetch_add(&counters->removed_rows, removed_rows, __ATOMIC_RELAXED);
    __atomic_store_n(&counters->key_form, form, __ATOMIC_RELAXED);
}

uint64_t dm_operator_held_bytes(const DmOperator *op)
{
    uint64_t bytes = 0;
    for (const DmLocal *local = op->locals; local < op->locals + op->worker_count; local++)
        bytes += local->scratch.held_bytes + local->input.held_bytes + local->kept.held_bytes +
                 dm_borrowed_bytes(local);
    return bytes;
}

static void add(DmCounters *total, const DmCounters *own)
{
    total->rows += own->rows;
    total->removed_rows += own->removed_rows;
    total->nanoseconds += own->nanoseconds;
    total->sent_bytes += own->sent_bytes;
    total->read_groups += own->read_groups;
    total->skipped_groups += own->skipped_groups;
    total->skipped_partitions += own->skipped_partitions;
    total->hot_key_rows += own->hot_key_rows;
    total->spilled_rows += own->spilled_rows;
    total->spilled_bytes += own->spilled_bytes;
}

static uint64_t memory_of(const DmOperator *op)
{
    uint64_t when_spilling = 0;
    for (uint32_t worker = 0; worker < op->worker_count; worker++)
        when_spilling += op->locals[worker].counters.memory_bytes;
    uint64_t at_end = dm_operator_held_bytes(op);
    return DM_MAX(when_spilling, DM_MAX(op->released_bytes, at_end));
}

uint64_t dm_query_file_bytes(const DmQuery *query)
{
    return dm_spill_file_bytes(query->spill);
}

void dm_query_read_counters(const DmQuery *query, DmCounters *counters)
{
    memcpy(counters, query->filter_counters, query->config.plan->node_count * sizeof *counters);
    DM_EACH (op, query->operators) {
        DmCounters *total = &counters[(*op)->node->id];
        total->memory_bytes += memory_of(*op);
        total->has_overflowed = dm_has_overflowed(query, (*op)->node);
        for (uint32_t worker = 0; worker < (*op)->worker_count; worker++)
            add(total, &(*op)->locals[worker].counters);
    }
}
