#include "postgres.h"

#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "base/clock.h"
#include "execute/explain.h"
#include "execute/trace.h"

/* A viewer wants thread ids that differ between processes. */
#define THREAD_IDS_PER_NODE 10000

PG_FUNCTION_INFO_V1(damson_trace);

typedef struct {
    StringInfoData json;
    int64 start_ns;
    int run_count;
} Trace;

static Trace *current;

bool damson_is_tracing(void)
{
    return current != NULL;
}

static void label_nodes(const DamsonRun *run, const DmNode *node, const char **labels)
{
    labels[node->id] = damson_node_label(run, node);
    DM_EACH (input, node->inputs)
        label_nodes(run, *input, labels);
}

static const char **label_plan(const DamsonRun *run)
{
    const char **labels = palloc0(run->plan->node_count * sizeof *labels);
    label_nodes(run, run->plan->root, labels);
    DM_EACH (shared, run->plan->shared)
        label_nodes(run, *shared, labels);
    return labels;
}

static void name_track(const char *kind, int process, int thread, const char *name)
{
    appendStringInfo(&current->json,
                     ",\n{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%d,\"tid\":%d,"
                     "\"args\":{\"name\":\"%s\"}}",
                     kind, process, thread, name);
}

static void add_span(const DmSpan *span, int process, int thread, const char *label)
{
    static const char *const categories[DM_SPAN_KIND_COUNT] = {[DM_SPAN_TASK] = "morsel",
                                                               [DM_SPAN_BEGIN] = "serial",
                                                               [DM_SPAN_INBOX] = "message",
                                                               [DM_SPAN_HOST] = "wait",
                                                               [DM_SPAN_CORE] = "wait"};
    StringInfo json = &current->json;
    appendStringInfo(json,
                     ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,"
                     "\"dur\":%.3f,\"name\":",
                     categories[span->kind], process, thread,
                     (double) (span->start_ns - current->start_ns) / DM_MICROSECOND_NS,
                     (double) span->duration_ns / DM_MICROSECOND_NS);
    escape_json(json, span->kind == DM_SPAN_HOST   ? "Waiting for the backend"
                      : span->kind == DM_SPAN_CORE ? "Waiting for a core"
                                                   : label);
    appendStringInfo(json, ",\"args\":{\"query\":%d", current->run_count);
    if (span->kind == DM_SPAN_TASK)
        appendStringInfo(json, ",\"task\":%u", span->task);
    if (span->cpu >= 0)
        appendStringInfo(json, ",\"cpu\":%d", span->cpu);
    appendStringInfoString(json, "}}");
}

/* The coordinator's come first. A cursor may outlive the trace that it began in. */
void damson_trace_spans(const DamsonRun *run, int segment, const char *spans, size_t bytes)
{
    if (current == NULL || !run->is_traced)
        return;
    const char **labels = label_plan(run);
    int process = segment + 2;
    int named_thread = 0;
    current->run_count += segment < 0;
    name_track("process", process, 0,
               segment < 0 ? "coordinator" : psprintf("segment %d", segment));
    for (size_t at = 0; at + sizeof(DmSpan) <= bytes; at += sizeof(DmSpan)) {
        DmSpan span;
        memcpy(&span, spans + at, sizeof span);
        CHECK_FOR_INTERRUPTS();
        if (span.kind >= DM_SPAN_KIND_COUNT || span.node_id >= run->plan->node_count)
            elog(ERROR, "the trace of segment %d is damaged", segment);
        int thread = process * THREAD_IDS_PER_NODE + span.worker;
        if (thread != named_thread)
            name_track("thread", process, thread, psprintf("worker %d", span.worker));
        named_thread = thread;
        add_span(&span, process, thread, labels[span.node_id] ? labels[span.node_id] : "");
    }
}

static void run_statement(const char *text)
{
    SPIExecuteOptions options = {.dest = None_Receiver};
    SPI_connect();
    int result = SPI_execute_extended(text, &options);
    if (result < 0)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot trace transaction commands, or COPY to or from the client"));
    SPI_finish();
}

Datum damson_trace(PG_FUNCTION_ARGS)
{
    Trace trace = {.start_ns = dm_read_clock(CLOCK_REALTIME)};
    Trace *outer = current;
    initStringInfo(&trace.json);
    appendStringInfoString(&trace.json,
                           "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\","
                           "\"pid\":1,\"tid\":0,\"args\":{\"name\":\"coordinator\"}}");
    current = &trace;
    PG_TRY();
    {
        run_statement(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    }
    PG_FINALLY();
    {
        current = outer;
    }
    PG_END_TRY();
    appendStringInfoString(&trace.json, "\n]}");
    PG_RETURN_TEXT_P(cstring_to_text_with_len(trace.json.data, trace.json.len));
}
