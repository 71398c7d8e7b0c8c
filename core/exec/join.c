/* join.c: probes a join's table. Without keys all rows share one chain, which is a nested loop.
 *
 * A batch walks its chains in rounds, one step for every row that is still looking. Pairs whose
 * keys agree wait in a buffer, so that a few long chains still make full batches. */
#include "exec/join.h"

#include "exec/hot_keys.h"
#include "exec/motion.h"
#include "exec/operators.h"
#include "plan/exprs.h"

/* A third value for a probe row's `matched`, under the rules of IN. */
#define UNKNOWN 2

/* One batch on its way through the table. */
typedef struct {
    DmJoin *join;
    DmWorker *worker;
    const DmJoinIndex *index;
    const DmVector *input; /* the probe side's outputs */
    const DmVector *keys;
    uint32_t count;
    char *const *known_chains; /* for rows with a hot key, else NULL */
    uint8_t *matched;
    uint8_t *repeated; /* if it is not NULL: an earlier probe row had the same key */
    DmRow *pair_picks;
    char **pair_rows;
    uint32_t pair_count;
    bool pairs_are_whole_batch; /* pair i is row i, so the input needs no gathering */
} Probe;

bool dm_join_emits_pairs(DmJoinKind kind)
{
    return dm_join_outputs_left(kind) && dm_join_outputs_right(kind);
}

static bool tracks_probe_rows(DmJoinKind kind)
{
    return dm_join_keeps_unmatched_left(kind) || kind == DM_JOIN_SEMI;
}

static bool only_marks_build_rows(const DmNode *join)
{
    return !dm_join_outputs_left(join->join) && join->conditions.count == 0;
}

bool dm_join_settles_rows(const DmNode *join)
{
    return tracks_probe_rows(join->join) || only_marks_build_rows(join);
}

static atomic_char *matched_flag(const DmJoinTable *table, char *row)
{
    return (atomic_char *) (row + table->matched_offset);
}

static bool is_matched(const DmJoinTable *table, char *row)
{
    return atomic_load_explicit(matched_flag(table, row), memory_order_relaxed);
}

/* `picks` is NULL for the whole batch. */
static void set_probe_columns(const Probe *probe, const DmColumnSplit *split, const DmRow *picks,
                              uint32_t count, DmArena *scratch)
{
    const DmColumn *columns = probe->join->base.node->inputs.items[0]->outputs.items;
    DM_EACH (position, split->probe) {
        const DmVector *input = &probe->input[*position];
        probe->worker->columns[columns[*position]] =
            picks ? dm_vector_gather(input, picks, count, scratch) : *input;
    }
}

/* `rows` is NULL for NULLs. */
static void set_build_columns(DmWorker *worker, const DmColumnSplit *split, char *const *rows,
                              uint32_t count, DmArena *scratch)
{
    DM_EACH (build, split->build)
        worker->columns[build->column] =
            rows ? dm_rows_load(build->field, rows, count, scratch)
                 : dm_vector_repeat(build->field->type, NULL, count, scratch);
}

static void set_pair_columns(const Probe *probe, const DmColumnSplit *split, DmArena *scratch)
{
    set_probe_columns(probe, split, probe->pairs_are_whole_batch ? NULL : probe->pair_picks,
                      probe->pair_count, scratch);
    set_build_columns(probe->worker, split, probe->pair_rows, probe->pair_count, scratch);
}

static void apply_residual(Probe *probe, DmArena *scratch)
{
    DmEvaluator evaluator = dm_evaluator(probe->worker, scratch);
    DmRow *kept = DM_ARRAY(scratch, DmRow, DM_BATCH_ROWS);
    uint32_t count = probe->pair_count;
    set_pair_columns(probe, &probe->join->tested, scratch);
    DM_EACH (condition, probe->join->base.node->conditions) {
        if (count > 0)
            count = dm_select(&evaluator, *condition, count < probe->pair_count ? kept : NULL,
                              count, kept);
    }
    if (count == probe->pair_count)
        return;
    for (uint32_t pair = 0; pair < count; pair++) {
        probe->pair_picks[pair] = probe->pair_picks[kept[pair]];
        probe->pair_rows[pair] = probe->pair_rows[kept[pair]];
    }
    probe->pair_count = count;
    probe->pairs_are_whole_batch = false;
}

static void flush_pairs(Probe *probe)
{
    DmOperator *op = &probe->join->base;
    const DmJoinTable *table = probe->join->table;
    if (probe->pair_count == 0)
        return;
    DmArena *scratch = dm_fresh_scratch(op, probe->worker);
    if (op->node->conditions.count > 0)
        apply_residual(probe, scratch);
    uint32_t count = probe->pair_count;
    for (uint32_t pair = 0; probe->matched && pair < count; pair++)
        probe->matched[probe->pair_picks[pair]] = 1;
    for (uint32_t pair = 0; table->matched_offset > 0 && pair < count; pair++) {
        if (!is_matched(table, probe->pair_rows[pair]))
            atomic_store_explicit(matched_flag(table, probe->pair_rows[pair]), 1,
                                  memory_order_relaxed);
    }
    if (count > 0 && dm_join_emits_pairs(op->node->join)) {
        set_pair_columns(probe, &probe->join->output, scratch);
        dm_emit(op, probe->worker, count);
    }
    probe->pair_count = 0;
}

/* `differs` is NULL if all keys are known to agree. */
static void add_pairs(Probe *probe, const DmRow *picks, char *const *chains, const uint8_t *differs,
                      uint32_t count)
{
    if (probe->pair_count + count > DM_BATCH_ROWS)
        flush_pairs(probe);
    uint32_t before = probe->pair_count;
    DmRow *restrict pair_picks = probe->pair_picks + before;
    char **restrict pair_rows = probe->pair_rows + before;
    uint32_t added = differs ? 0 : count;
    if (!differs) {
        memcpy(pair_picks, picks, count * sizeof *picks);
        memcpy(pair_rows, chains, count * sizeof *chains);
    }
    for (uint32_t at = 0; differs && at < count; at++) {
        pair_picks[added] = picks[at];
        pair_rows[added] = chains[at];
        added += !differs[at];
    }
    probe->pair_count += added;
    if (added > 0)
        probe->pairs_are_whole_batch = before == 0 && added == probe->count;
}

/* Steps along the chains. A row whose `settled` flag is set needs no further match. */
static uint32_t advance(DmRow *picks, char **chains, const uint8_t *settled, uint32_t count)
{
    uint32_t looking = 0;
    for (uint32_t at = 0; at < count; at++) {
        DmRow pick = picks[at];
        char *next = ((const DmJoinRow *) chains[at])->next;
        picks[looking] = pick;
        chains[looking] = next;
        looking += (next != NULL) & !(settled && settled[pick]);
    }
    return looking;
}

/* If only marks matter and keys alone decide them, whoever marked a row marks the rest of its
 * equals too. Stopping there keeps duplicates on both sides from costing their product. */
static uint32_t drop_already_marked(const Probe *probe, DmRow *picks, char **chains,
                                    uint8_t *differs, uint32_t count)
{
    uint32_t kept = 0;
    for (uint32_t at = 0; at < count; at++) {
        bool is_other_key = differs && differs[at];
        bool goes_on = is_other_key || !is_matched(probe->join->table, chains[at]);
        if (probe->repeated && !goes_on)
            probe->repeated[picks[at]] = 1;
        picks[kept] = picks[at];
        chains[kept] = chains[at];
        if (differs)
            differs[kept] = is_other_key;
        kept += goes_on;
    }
    return kept;
}

static uint32_t pick_known_chains(const Probe *probe, DmRow *picks, char **chains)
{
    uint32_t found = 0;
    for (uint32_t row = 0; row < probe->count; row++) {
        picks[found] = (DmRow) row;
        chains[found] = probe->known_chains[row];
        found += probe->known_chains[row] != NULL;
    }
    return found;
}

static void walk_chains(Probe *probe, DmArena *arena)
{
    DmOperator *op = &probe->join->base;
    const DmJoinTable *table = probe->join->table;
    DmJoinKind kind = op->node->join;
    bool one_match_settles = !dm_join_outputs_right(kind);
    bool only_marks = only_marks_build_rows(op->node);
    const DmVector *keys = probe->keys;
    DmRow *picks = DM_ARRAY(arena, DmRow, probe->count);
    char **chains = DM_ARRAY(arena, char *, probe->count);
    bool keys_agree = probe->index->is_dense || probe->known_chains ||
                      (probe->index->merge && table->key_count == 1);
    uint8_t *differs = keys_agree ? NULL : DM_ARRAY(arena, uint8_t, probe->count);

    uint32_t count = probe->known_chains ? pick_known_chains(probe, picks, chains)
                                         : dm_join_index_find(probe->index, keys, probe->count,
                                                              picks, chains, arena);
    while (count > 0 && dm_is_wanted(op)) {
        if (differs)
            memset(differs, 0, count);
        for (uint32_t key = 0; differs && key < table->key_count; key++)
            dm_rows_compare(&table->layout.fields.items[key], &keys[key], picks, chains, count,
                            differs);
        if (only_marks)
            count = drop_already_marked(probe, picks, chains, differs, count);
        add_pairs(probe, picks, chains, differs, count);
        if (!probe->index->has_chains && !probe->known_chains)
            break;
        if (one_match_settles || only_marks)
            flush_pairs(probe);
        count = advance(picks, chains, one_match_settles ? probe->matched : NULL, count);
    }
    flush_pairs(probe);
}

static void mark_unknown(Probe *probe)
{
    const DmJoinTable *table = probe->join->table;
    if (!probe->join->base.node->null_aware || table->row_count == 0)
        return;
    for (uint32_t row = 0; row < probe->count; row++) {
        if (!probe->matched[row] && (table->has_null_key || dm_vector_is_null(probe->keys, row)))
            probe->matched[row] = UNKNOWN;
    }
}

static DmVector marks_of(const Probe *probe, DmArena *scratch)
{
    uint8_t *values = DM_ARRAY(scratch, uint8_t, probe->count);
    uint8_t *nulls = DM_ARRAY(scratch, uint8_t, probe->count);
    for (uint32_t row = 0; row < probe->count; row++) {
        values[row] = probe->matched[row] == 1;
        nulls[row] = probe->matched[row] == UNKNOWN;
    }
    return (DmVector){.type = DM_TYPE(DM_BOOL), .values = values, .nulls = nulls};
}

/* Emits the probe rows that come out once or not at all, whatever their matches were. Unless
 * `is_last`, only a match decides. */
static void emit_probe_rows(Probe *probe, bool is_last)
{
    DmOperator *op = &probe->join->base;
    DmArena *scratch = dm_fresh_scratch(op, probe->worker);
    DmRow *picks = DM_ARRAY(scratch, DmRow, probe->count);
    uint8_t wanted = op->node->join == DM_JOIN_SEMI || !is_last;
    uint32_t count = 0;
    for (uint32_t row = 0; row < probe->count; row++) {
        picks[count] = (DmRow) row;
        count += probe->matched[row] == wanted;
    }
    if (op->node->join == DM_JOIN_MARK) {
        DmVector marks = marks_of(probe, scratch);
        count = is_last ? probe->count : count;
        probe->worker->columns[op->node->defines.items->column] =
            dm_vector_gather(&marks, is_last ? NULL : picks, count, scratch);
    }
    if (count == 0)
        return;
    set_probe_columns(probe, &probe->join->output, count < probe->count ? picks : NULL, count,
                      scratch);
    set_build_columns(probe->worker, &probe->join->output, NULL, count, scratch);
    dm_emit(op, probe->worker, count);
}

static Probe start_probe(DmJoin *join, DmWorker *worker, const DmJoinIndex *index, DmProbeRows rows,
                         DmArena *arena)
{
    bool tracks = tracks_probe_rows(join->base.node->join);
    return (Probe){
        .join = join,
        .worker = worker,
        .index = index,
        .input = rows.input,
        .keys = rows.keys,
        .count = rows.count,
        .matched = tracks ? dm_alloc_zero(arena, rows.count) : NULL,
        .pair_picks = DM_ARRAY(arena, DmRow, DM_BATCH_ROWS),
        .pair_rows = DM_ARRAY(arena, char *, DM_BATCH_ROWS),
    };
}

static void probe_to_the_end(Probe *probe, DmArena *arena)
{
    walk_chains(probe, arena);
    if (probe->matched && dm_is_wanted(&probe->join->base)) { /* else the walk may be unfinished */
        mark_unknown(probe);
        emit_probe_rows(probe, true);
    }
}

void dm_join_probe_last(DmJoin *join, DmWorker *worker, const DmJoinIndex *index, DmProbeRows rows,
                        DmArena *arena)
{
    Probe probe = start_probe(join, worker, index, rows, arena);
    probe_to_the_end(&probe, arena);
}

const uint8_t *dm_join_probe_some(DmJoin *join, DmWorker *worker, const DmJoinIndex *index,
                                  DmProbeRows rows, DmArena *arena)
{
    const DmNode *node = join->base.node;
    Probe probe = start_probe(join, worker, index, rows, arena);
    if (only_marks_build_rows(node))
        probe.repeated = dm_alloc_zero(arena, rows.count);
    walk_chains(&probe, arena);
    if (probe.matched && (node->join == DM_JOIN_SEMI || node->join == DM_JOIN_MARK))
        emit_probe_rows(&probe, false);
    return probe.matched ? probe.matched : probe.repeated;
}

void dm_join_probe(DmOperator *op, DmWorker *worker, uint32_t count, char *const *known_chains)
{
    DmJoin *join = (DmJoin *) op;
    DmArena *arena = dm_fresh_input_arena(op, worker);
    const DmColumnList *columns = &op->node->inputs.items[0]->outputs;
    DmVector *input = DM_ARRAY(arena, DmVector, columns->count);
    for (uint32_t position = 0; position < columns->count; position++)
        input[position] = worker->columns[columns->items[position]];
    DmProbeRows rows = {input, dm_eval_all(worker, op->node->keys, count, arena), count};
    if (join->table->has_spilled && !known_chains)
        rows = dm_join_set_aside(join, worker, rows, arena);
    if (rows.count == 0)
        return;
    Probe probe = start_probe(join, worker, &join->table->index, rows, arena);
    probe.known_chains = known_chains;
    probe_to_the_end(&probe, arena);
}

static void push_probe(DmOperator *op, DmWorker *worker, uint32_t count)
{
    dm_join_probe(op, worker, count, NULL);
}

static uint32_t count_pages(DmOperator *op, DmWorker *worker)
{
    return ((DmJoin *) op)->table->index.pages.count;
}

void dm_join_emit_build_rows(DmJoin *join, DmWorker *worker, const DmPage *page)
{
    DmOperator *op = &join->base;
    DmArena *scratch = dm_fresh_scratch(op, worker);
    char **rows = dm_page_rows(page, join->table->layout.row_bytes, scratch);
    bool wanted = op->node->join == DM_JOIN_RIGHT_SEMI;
    uint32_t count = 0;
    for (uint32_t row = 0; row < page->count; row++) {
        char *candidate = rows[row];
        rows[count] = candidate;
        count += is_matched(join->table, candidate) == wanted;
    }
    if (count == 0)
        return;
    DM_EACH (position, join->output.probe) {
        DmColumn column = op->node->inputs.items[0]->outputs.items[*position];
        worker->columns[column] =
            dm_vector_repeat(dm_column_type(op->plan, column), NULL, count, scratch);
    }
    set_build_columns(worker, &join->output, rows, count, scratch);
    dm_emit(op, worker, count);
}

static void emit_page(DmOperator *op, DmWorker *worker, uint32_t page)
{
    DmJoin *join = (DmJoin *) op;
    dm_join_emit_build_rows(join, worker, &join->table->index.pages.items[page]);
}

static uint32_t skip_probing_if_empty(DmOperator *op, DmWorker *worker)
{
    const DmJoin *join = (DmJoin *) op;
    if (join->table->row_count == 0 && !dm_join_keeps_unmatched_left(op->node->join) &&
        !dm_has_overflowed(op->query, op->node->inputs.items[1]))
        dm_scope_stop(op->query, join->probe_scope);
    return 0;
}

static DmColumnSplit split_columns(const DmJoin *join, DmColumnList columns)
{
    const DmNode *node = join->base.node;
    DmArena *arena = join->base.plan->arena;
    const DmColumnList *probe_columns = &node->inputs.items[0]->outputs;
    DmColumnSplit split = {0};
    for (uint32_t position = 0; position < probe_columns->count; position++) {
        if (dm_columns_contain(columns, probe_columns->items[position]))
            DM_APPEND(arena, split.probe, position);
    }
    DM_EACH (column, node->inputs.items[1]->outputs) {
        if (dm_columns_contain(columns, *column))
            DM_APPEND(arena, split.build,
                      (DmBuildColumn){*column, dm_join_table_field(join->table, *column)});
    }
    return split;
}

void dm_compile_join(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods before_probing = {.begin = skip_probing_if_empty};
    static const DmPhaseMethods after_probing = {.begin = count_pages, .run = emit_page};
    DmJoinTable *table = dm_join_table_compile(site, node);
    DmJoin *join = dm_operator_create(site, node, sizeof *join);
    DmColumnList tested = {0};
    DM_EACH (condition, node->conditions)
        dm_expr_add_columns(site.config->plan, *condition, &tested);
    join->base.push = push_probe;
    join->table = table;
    join->tested = split_columns(join, tested);
    join->output = split_columns(join, node->outputs);

    DmSite probing = dm_site_below(site, &join->base);
    probing.scope = join->probe_scope = dm_scope_create(site, site.scope);
    dm_add_phase(site, &join->base, &before_probing);
    if (node->hot_key_channel && node->crew.segment_count > 1)
        dm_compile_with_hot_keys(probing, table);
    else
        dm_compile(probing, node->inputs.items[0]);
    if (table->matched_offset > 0)
        dm_add_phase(site, &join->base, &after_probing);
    dm_compile_join_spill(site, join);
    dm_add_release_phase(site, &join->base);
    dm_add_release_phase(site, &table->base);
}
