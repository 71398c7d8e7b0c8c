#include "postgres.h"

#include "execute/explain.h"
#include "execute/explain_analyze.h"

typedef struct {
    const DamsonRun *run;
    ExplainState *state;
    DmDescriber *describer;
    bool shows_counts;
} Printer;

static bool is_text(const Printer *printer)
{
    return printer->state->format == EXPLAIN_FORMAT_TEXT;
}

static const char *type_name(const Printer *printer, const DmNode *node)
{
    static const char *const motions[] = {[DM_GATHER] = "Gather Motion",
                                          [DM_REDISTRIBUTE] = "Redistribute Motion",
                                          [DM_BROADCAST] = "Broadcast Motion",
                                          [DM_EXPLICIT_REDISTRIBUTE] =
                                              "Explicit Redistribute Motion"};
    static const char *const actions[] = {[DM_INSERT] = "Insert",
                                          [DM_UPDATE] = "Update",
                                          [DM_DELETE] = "Delete",
                                          [DM_SPLIT_UPDATE] = "Split Update"};
    static const char *const others[DM_NODE_KIND_COUNT] = {
        [DM_NODE_SCAN] = "Column Scan",      [DM_NODE_SHARED_SCAN] = "Shared Scan",
        [DM_NODE_ONE_ROW] = "Result",        [DM_NODE_FILTER] = "Filter",
        [DM_NODE_MAP] = "Compute",           [DM_NODE_SORT] = "Sort",
        [DM_NODE_LIMIT] = "Limit",           [DM_NODE_APPEND] = "Append",
        [DM_NODE_WINDOW] = "Window",         [DM_NODE_EXPAND] = "Expand",
        [DM_NODE_UNNEST] = "Unnest",         [DM_NODE_NUMBER] = "Number Rows",
        [DM_NODE_LOCAL_MAP] = "Compute Once"};
    if (node->kind == DM_NODE_SCAN &&
        !list_nth_oid(printer->run->program->tables, (int) node->source))
        return "PostgreSQL Scan";
    if (node->kind == DM_NODE_MOTION)
        return motions[node->motion];
    if (node->kind == DM_NODE_MODIFY)
        return actions[node->action];
    if (node->kind == DM_NODE_JOIN)
        return node->merges ? "Merge Join" : node->keys.count > 0 ? "Hash Join" : "Nested Loop";
    if (node->kind == DM_NODE_AGGREGATE)
        return node->keys.count > 0 ? "HashAggregate" : "Aggregate";
    return others[node->kind];
}

static const char *join_name(const DmNode *join)
{
    static const char *const names[DM_JOIN_KIND_COUNT] = {[DM_JOIN_INNER] = "Inner",
                                                          [DM_JOIN_LEFT] = "Left",
                                                          [DM_JOIN_FULL] = "Full",
                                                          [DM_JOIN_SEMI] = "Semi",
                                                          [DM_JOIN_ANTI] = "Anti",
                                                          [DM_JOIN_MARK] = "Mark",
                                                          [DM_JOIN_RIGHT] = "Right",
                                                          [DM_JOIN_RIGHT_SEMI] = "Right Semi",
                                                          [DM_JOIN_RIGHT_ANTI] = "Right Anti"};
    return psprintf("%s%s", join->null_aware ? "Null-Aware " : "", names[join->join]);
}

static const char *stage_name(const DmNode *node)
{
    return node->stage == DM_PARTIAL ? "Partial" : node->stage == DM_FINAL ? "Finalize" : NULL;
}

static bool has_source(const DmNode *node)
{
    return node->kind == DM_NODE_SCAN || node->kind == DM_NODE_SHARED_SCAN ||
           node->kind == DM_NODE_MODIFY;
}

static const char *source_name(const Printer *printer, const DmNode *node)
{
    if (node->kind == DM_NODE_SHARED_SCAN)
        return psprintf("shared%u", node->source + 1);
    return strVal(list_nth(printer->run->program->table_labels, (int) node->source));
}

const char *damson_node_label(const DamsonRun *run, const DmNode *node)
{
    const Printer printer = {.run = run};
    const char *type = type_name(&printer, node);
    return has_source(node) ? psprintf("%s on %s", type, source_name(&printer, node)) : type;
}

static uint32 crew_size(const DmNode *node)
{
    return Max(1, node->crew.segment_count);
}

static void print_text_heading(const Printer *printer, const DmNode *node)
{
    StringInfo out = printer->state->str;
    if (stage_name(node))
        appendStringInfo(out, "%s ", stage_name(node));
    if (node->kind == DM_NODE_JOIN && node->join != DM_JOIN_INNER)
        appendStringInfo(out, "%s %s Join",
                         node->merges           ? "Merge"
                         : node->keys.count > 0 ? "Hash"
                                                : "Nested Loop",
                         join_name(node));
    else
        appendStringInfoString(out, type_name(printer, node));
    if (has_source(node))
        appendStringInfo(out, " on %s", source_name(printer, node));
    if (node->kind == DM_NODE_MOTION)
        appendStringInfo(out, " %u:%u (slice%u; segments: %u)", crew_size(node->inputs.items[0]),
                         crew_size(node), node->source + 1,
                         node->inputs.items[0]->crew.segment_count);
    if (printer->state->costs)
        appendStringInfo(out, "  (rows=%.0f)", node->rows);
    if (printer->shows_counts)
        damson_explain_actuals(printer->run, node, printer->state);
    appendStringInfoChar(out, '\n');
}

static void print_structured_heading(const Printer *printer, const DmNode *node)
{
    ExplainState *state = printer->state;
    ExplainPropertyText("Node Type", type_name(printer, node), state);
    if (stage_name(node))
        ExplainPropertyText("Partial Mode", stage_name(node), state);
    if (node->kind == DM_NODE_JOIN)
        ExplainPropertyText("Join Type", join_name(node), state);
    if (has_source(node))
        ExplainPropertyText("Source", source_name(printer, node), state);
    if (node->kind == DM_NODE_MOTION) {
        ExplainPropertyUInteger("Senders", NULL, crew_size(node->inputs.items[0]), state);
        ExplainPropertyUInteger("Receivers", NULL, crew_size(node), state);
        ExplainPropertyUInteger("Slice", NULL, node->source + 1, state);
        ExplainPropertyUInteger("Segments", NULL, node->inputs.items[0]->crew.segment_count, state);
    }
    if (state->costs)
        ExplainPropertyFloat("Plan Rows", NULL, node->rows, 0, state);
    if (printer->shows_counts)
        damson_explain_actuals(printer->run, node, state);
}

static void print_list(const Printer *printer, const char *label, DmTexts texts)
{
    List *items = NIL;
    DM_EACH (item, texts)
        items = lappend(items, (void *) *item);
    if (items)
        ExplainPropertyList(label, items, printer->state);
}

static void print_conditions(const Printer *printer, const char *label, DmExprList conditions)
{
    if (conditions.count > 0)
        ExplainPropertyText(label, dm_describe_conditions(printer->describer, conditions),
                            printer->state);
}

static void print_details(const Printer *printer, const DmNode *node)
{
    DmDescriber *describer = printer->describer;
    bool is_motion = node->kind == DM_NODE_MOTION;
    if (printer->state->verbose)
        print_list(printer, "Output", dm_describe_columns(describer, node->outputs));
    if (node->kind == DM_NODE_JOIN)
        print_conditions(printer, node->merges ? "Merge Cond" : "Hash Cond",
                         dm_key_equalities(printer->run->plan, node));
    if ((is_motion && node->motion == DM_REDISTRIBUTE) || node->kind == DM_NODE_AGGREGATE)
        print_list(printer, is_motion ? "Hash Key" : "Group Key",
                   dm_describe_exprs(describer, node->keys));
    DmOrder order = node->order;
    if (node->kind == DM_NODE_WINDOW) {
        print_list(printer, "Partition Key", dm_describe_exprs(describer, node->keys));
        order = (DmOrder){order.items + node->keys.count, order.count - node->keys.count - 1, 0};
    }
    print_list(printer, is_motion ? "Merge Key" : "Sort Key", dm_describe_order(describer, order));
    print_conditions(printer, node->kind == DM_NODE_JOIN ? "Join Filter" : "Filter",
                     node->conditions);
    print_list(printer, "Runtime Filter", dm_describe_runtime_filters(describer, node));
    if (node->hot_hashes.count > 0)
        ExplainPropertyText("Skew", "hot keys known from statistics", printer->state);
    print_list(printer, "Host Calls (no kernel)", dm_describe_host_calls(describer, node));
    if (printer->shows_counts)
        damson_explain_measurements(printer->run, describer, node, printer->state);
}

/* `name` is for the top of a shared subplan, and otherwise NULL. */
static void print_node(const Printer *printer, const DmNode *node, const char *name)
{
    ExplainState *state = printer->state;
    int indent = state->indent;
    while (node->is_standby && !damson_has_overflowed(printer->run, node))
        node = node->inputs.items[0];
    ExplainOpenGroup("Plan", NULL, true, state);
    if (is_text(printer)) {
        if (name)
            appendStringInfo(state->str, "%*sShared Subplan %s\n", 2 * state->indent++, "", name);
        appendStringInfo(state->str, "%*s->  ", 2 * state->indent, "");
        print_text_heading(printer, node);
        state->indent += 3;
    } else {
        print_structured_heading(printer, node);
        if (name)
            ExplainPropertyText("Subplan Name", name, state);
    }
    print_details(printer, node);
    if (node->inputs.count > 0) {
        ExplainOpenGroup("Plans", "Plans", false, state);
        DM_EACH (input, node->inputs)
            print_node(printer, *input, NULL);
        ExplainCloseGroup("Plans", "Plans", false, state);
    }
    if (is_text(printer))
        state->indent = indent;
    ExplainCloseGroup("Plan", NULL, true, state);
}

void damson_explain(const DamsonRun *run, ExplainState *state)
{
    Printer printer = {run, state, dm_describer_create(run->plan),
                       state->analyze && damson_may_see_counts(state->rtable)};
    if (state->analyze && !printer.shows_counts)
        ExplainPropertyText("Measurements", "hidden by row security or a security barrier", state);
    else if (run->has_finished && state->summary)
        ExplainPropertyUInteger("Peak Memory on a Node", "kB", run->peak_bytes / 1024, state);
    ExplainOpenGroup("Engine-Plans", "Engine Plans", false, state);
    for (uint32 shared = 0; shared < run->plan->shared.count; shared++)
        print_node(&printer, run->plan->shared.items[shared], psprintf("shared%u", shared + 1));
    print_node(&printer, run->plan->root, NULL);
    ExplainCloseGroup("Engine-Plans", "Engine Plans", false, state);
}
