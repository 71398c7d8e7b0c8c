#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rel.h"

#include "execute/explain_analyze.h"

/* Each node of the cluster that ran the query has its own; the coordinator is the first. */
static const DmCounters *counters_on(const DamsonRun *run, size_t cluster_node, uint32 id)
{
    return &run->counters[cluster_node * run->plan->node_count + id];
}

/* Time and memory are those of the node that needed most. The rest are sums. */
static DmCounters total_of(const DamsonRun *run, uint32 id)
{
    DmCounters total = {0};
    uint32 last = run->uses_gang ? run->plan->segment_count : 0;
    for (uint32 cluster_node = 0; run->counters && cluster_node <= last; cluster_node++) {
        const DmCounters *own = counters_on(run, cluster_node, id);
        total.rows += own->rows;
        total.removed_rows += own->removed_rows;
        total.nanoseconds = Max(total.nanoseconds, own->nanoseconds);
        total.memory_bytes = Max(total.memory_bytes, own->memory_bytes);
        total.sent_bytes += own->sent_bytes;
        total.read_groups += own->read_groups;
        total.skipped_groups += own->skipped_groups;
        total.skipped_partitions += own->skipped_partitions;
        total.hot_key_rows += own->hot_key_rows;
        total.spilled_rows += own->spilled_rows;
        total.spilled_bytes += own->spilled_bytes;
        total.has_overflowed |= own->has_overflowed;
        total.key_form = Max(total.key_form, own->key_form);
    }
    return total;
}

static bool hides_rows(Oid relid)
{
    Relation relation = relation_open(relid, NoLock);
    bool hides = relation->rd_rel->relkind == RELKIND_VIEW
                     ? RelationIsSecurityView(relation)
                     : relation->rd_rel->relrowsecurity && !has_bypassrls_privilege(GetUserId());
    hides = hides && !has_privs_of_role(GetUserId(), relation->rd_rel->relowner);
    relation_close(relation, NoLock);
    return hides;
}

bool damson_may_see_counts(const List *range_table)
{
    ListCell *cell;
    foreach (cell, range_table) {
        const RangeTblEntry *entry = lfirst(cell);
        if (entry->rtekind != RTE_NAMEDTUPLESTORE && OidIsValid(entry->relid) &&
            hides_rows(entry->relid))
            return false;
    }
    return true;
}

bool damson_has_overflowed(const DamsonRun *run, const DmNode *node)
{
    return total_of(run, node->id).has_overflowed;
}

static bool is_text(const ExplainState *state)
{
    return state->format == EXPLAIN_FORMAT_TEXT;
}

static bool is_shown(const DamsonRun *run, const ExplainState *state)
{
    return run->counters && state->analyze;
}

void damson_explain_actuals(const DamsonRun *run, const DmNode *node, ExplainState *state)
{
    if (!is_shown(run, state))
        return;
    DmCounters total = total_of(run, node->id);
    double time_ms = (double) total.nanoseconds / 1e6;
    if (!is_text(state)) {
        if (state->timing)
            ExplainPropertyFloat("Actual Own Time", "ms", time_ms, 3, state);
        ExplainPropertyUInteger("Actual Rows", NULL, total.rows, state);
    } else if (state->timing) {
        appendStringInfo(state->str, " (actual time=%.3f rows=" UINT64_FORMAT ")", time_ms,
                         total.rows);
    } else {
        appendStringInfo(state->str, " (actual rows=" UINT64_FORMAT ")", total.rows);
    }
}

/* As in PostgreSQL, text leaves out a zero. */
static void print_count(const char *label, const char *unit, uint64 count, ExplainState *state)
{
    if (count > 0 || !is_text(state))
        ExplainPropertyUInteger(label, unit, count, state);
}

static void print_spread(const DamsonRun *run, const DmNode *node, ExplainState *state)
{
    DmCrew crew = node->crew;
    uint64 fewest = UINT64_MAX;
    uint64 most = 0;
    double mean = 0;
    if (crew.segment_count < 2 || !run->uses_gang)
        return;
    for (uint32 member = 0; member < crew.segment_count; member++) {
        uint64 rows = counters_on(run, 1 + crew.first_segment + member, node->id)->rows;
        fewest = Min(fewest, rows);
        most = Max(most, rows);
        mean += (double) rows / crew.segment_count;
    }
    if (is_text(state)) {
        ExplainPropertyText(
            "Rows per Segment",
            psprintf("min=" UINT64_FORMAT " mean=%.0f max=" UINT64_FORMAT, fewest, mean, most),
            state);
        return;
    }
    ExplainPropertyUInteger("Min Rows per Segment", NULL, fewest, state);
    ExplainPropertyFloat("Mean Rows per Segment", NULL, mean, 0, state);
    ExplainPropertyUInteger("Max Rows per Segment", NULL, most, state);
}

static void print_runtime_filter(const char *condition, DmCounters total, ExplainState *state)
{
    static const char *const forms[DM_KEYS_FORM_COUNT] = {[DM_KEYS_UNKNOWN] = "unused",
                                                          [DM_KEYS_NONE] = "no keys",
                                                          [DM_KEYS_RANGE] = "range",
                                                          [DM_KEYS_BITMAP] = "bitmap",
                                                          [DM_KEYS_BLOOM] = "Bloom filter"};
    if (is_text(state)) {
        appendStringInfo(state->str, "%*s%s: " UINT64_FORMAT " (%s)\n", 2 * state->indent + 2, "",
                         condition, total.removed_rows, forms[total.key_form]);
        return;
    }
    ExplainOpenGroup("Runtime-Filter", NULL, true, state);
    ExplainPropertyText("Condition", condition, state);
    ExplainPropertyText("Form", forms[total.key_form], state);
    ExplainPropertyUInteger("Rows Removed", NULL, total.removed_rows, state);
    ExplainCloseGroup("Runtime-Filter", NULL, true, state);
}

static void print_runtime_filters(const DamsonRun *run, DmDescriber *describer, const DmNode *scan,
                                  ExplainState *state)
{
    DmTexts conditions = dm_describe_runtime_filters(describer, scan);
    uint64 removed_rows = 0;
    DM_EACH (filter, scan->runtime_filters)
        removed_rows += total_of(run, filter->id).removed_rows;
    ExplainPropertyUInteger("Rows Removed by Runtime Filter", NULL, removed_rows, state);
    ExplainOpenGroup("Runtime-Filters", "Runtime Filters", false, state);
    for (uint32 at = 0; at < conditions.count; at++)
        print_runtime_filter(conditions.items[at],
                             total_of(run, scan->runtime_filters.items[at].id), state);
    ExplainCloseGroup("Runtime-Filters", "Runtime Filters", false, state);
}

static bool holds_rows(const DmNode *node)
{
    return node->kind == DM_NODE_JOIN || node->kind == DM_NODE_AGGREGATE ||
           node->kind == DM_NODE_SORT || node->kind == DM_NODE_WINDOW;
}

void damson_explain_measurements(const DamsonRun *run, DmDescriber *describer, const DmNode *node,
                                 ExplainState *state)
{
    if (!is_shown(run, state))
        return;
    DmCounters total = total_of(run, node->id);
    if (node->runtime_filters.count > 0)
        print_runtime_filters(run, describer, node, state);
    if (node->conditions.count > 0 && node->kind != DM_NODE_JOIN)
        print_count("Rows Removed by Filter", NULL, total.removed_rows, state);
    if (node->kind == DM_NODE_SCAN) {
        print_count("Row Groups Read", NULL, total.read_groups, state);
        print_count("Row Groups Skipped", NULL, total.skipped_groups, state);
    }
    if (total.skipped_partitions > 0)
        print_count("Partition Skipped on Nodes", NULL, total.skipped_partitions, state);
    if (total.hot_key_rows > 0 && node->hot_hashes.count == 0)
        ExplainPropertyText("Skew", "hot keys noticed while running", state);
    if (total.hot_key_rows > 0)
        print_count("Rows Joined in Place", NULL, total.hot_key_rows, state);
    if (total.has_overflowed && !node->is_standby)
        ExplainPropertyText("Overflow", "redistributed past the broadcast limit", state);
    if (node->kind == DM_NODE_MOTION || total.sent_bytes > 0)
        print_count("Bytes Moved", NULL, total.sent_bytes, state);
    if (holds_rows(node) || !is_text(state))
        print_count("Memory", "kB", total.memory_bytes / 1024, state);
    if (total.spilled_rows > 0) {
        print_count("Rows Spilled", NULL, total.spilled_rows, state);
        print_count("Disk Written", "kB", (total.spilled_bytes + 1023) / 1024, state);
    }
    print_spread(run, node, state);
}
