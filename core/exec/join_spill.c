/* join_spill.c: joins the partitions that did not fit in memory.
 *
 * Probe rows whose partition waits are written to tapes too. Once the probe side has ended, each
 * pair of tapes is a task for one worker. A partition that is still too large is split again. If
 * that cannot help, as when one key fills it, its build rows are loaded a part at a time, and the
 * probe rows are read once for each part.
 *
 * A probe tape has the probe side's outputs, and then those keys that are not among them, so that
 * no key is evaluated twice. Its labels are the rows' origins, which a standby Motion above needs.
 */
#include "exec/join.h"
#include "exec/motion.h"
#include "exec/operators.h"
#include "exec/room.h"

#define MOST_DEPTH 8
#define LEAST_SPLIT_BITS 2

/* A split that leaves a partition with this much of its rows has met a hot key. */
#define HOT_SHARE 0.9

typedef struct DmJoinSpill {
    DM_LIST(DmType) types;   /* of a probe tape */
    uint32_t *key_positions; /* in the same */
    DmTape *partitions;      /* of the probe side */
    _Atomic uint32_t batch_count;
    uint64_t task_room_bytes;
} DmJoinSpill;

typedef struct {
    DmJoin *join;
    DmWorker *worker;
    DmArena *read_arena; /* for the one tape that is being read, apart from a build tape in parts */
} Task;

static uint32_t input_width(const DmJoin *join)
{
    return join->base.node->inputs.items[0]->outputs.count;
}

static const DmVector *gather_all(const DmVector *vectors, uint32_t width, const DmRow *picks,
                                  uint32_t count, DmArena *arena)
{
    DmVector *gathered = DM_ARRAY(arena, DmVector, width);
    for (uint32_t at = 0; at < width; at++)
        gathered[at] = dm_vector_gather(&vectors[at], picks, count, arena);
    return gathered;
}

/* Without keys any probe row may go to any task, unless tasks would have to agree on which build
 * rows have a match. */
static const uint8_t *places_of(DmJoin *join, DmProbeRows rows, DmArena *arena)
{
    const DmJoinTable *table = join->table;
    if (table->key_count == 0) {
        uint32_t turn = table->matched_offset > 0 ? 0 : join->spill->batch_count++;
        return memset(dm_alloc(arena, rows.count),
                      (int) (turn % DM_MIN(join->base.worker_count, DM_DEALT_TAPES)), rows.count);
    }
    uint8_t *places = dm_join_partitions(table, rows.keys, rows.count, 0, DM_DEALT_BITS, arena);
    uint8_t outcomes[DM_NOT_DEALT + 1];
    for (uint32_t place = 0; place <= DM_NOT_DEALT; place++)
        outcomes[place] = place < DM_NOT_DEALT && table->waits[place] ? place : DM_NOT_DEALT;
    for (uint32_t row = 0; row < rows.count; row++)
        places[row] = outcomes[places[row]];
    return places;
}

DmProbeRows dm_join_set_aside(DmJoin *join, DmWorker *worker, DmProbeRows rows, DmArena *arena)
{
    DmOperator *op = &join->base;
    DmLocal *local = dm_local(op, worker);
    uint32_t key_count = join->table->key_count;
    if (!local->state)
        local->state = dm_dealer_create(&local->kept, dm_borrow_arena(op, worker));
    DmVector *vectors = DM_ARRAY(arena, DmVector, join->spill->types.count);
    memcpy(vectors, rows.input, input_width(join) * sizeof *vectors);
    for (uint32_t key = 0; key < key_count; key++) {
        if (join->spill->key_positions[key] >= input_width(join))
            vectors[join->spill->key_positions[key]] = rows.keys[key];
    }
    bool origin_counts = dm_has_overflowed(op->query, op->node->inputs.items[1]);
    DmTapeRows all = {vectors, join->spill->types.count, NULL, rows.count,
                      origin_counts ? worker->origin : 0};
    DmRow *left = DM_ARRAY(arena, DmRow, rows.count);
    uint32_t count = dm_deal(local->state, op, worker, all, places_of(join, rows, arena), left);
    return (DmProbeRows){gather_all(rows.input, input_width(join), left, count, arena),
                         gather_all(rows.keys, key_count, left, count, arena), count};
}

static DmTapeReader open_probe_tape(const Task *task, DmTape tape)
{
    const DmJoinSpill *spill = task->join->spill;
    return dm_tape_open(tape, spill->types.items, spill->types.count, task->read_arena);
}

static DmTapeReader open_build_tape(const Task *task, DmTape tape, DmArena *arena)
{
    const DmJoinTable *table = task->join->table;
    return dm_tape_open(tape, table->types, table->values.count, arena);
}

/* Gives no rows at the end, or if no more are wanted. Empties the join's input arena. */
static DmProbeRows read_probe_rows(const Task *task, DmTapeReader *reader)
{
    DmOperator *op = &task->join->base;
    DmArena *arena = dm_fresh_input_arena(op, task->worker);
    uint32_t count = dm_is_wanted(op) ? dm_tape_read(reader, task->worker) : 0;
    DmVector *keys = DM_ARRAY(arena, DmVector, op->node->keys.count);
    for (uint32_t key = 0; count > 0 && key < op->node->keys.count; key++)
        keys[key] = dm_vector_conform(&reader->vectors[task->join->spill->key_positions[key]],
                                      op->node->keys.items[key]->type, count, arena);
    task->worker->origin = (uint32_t) reader->label;
    return (DmProbeRows){reader->vectors, keys, count};
}

static DmArena *input_arena(const Task *task)
{
    return &dm_local(&task->join->base, task->worker)->input;
}

/* Loads at least one batch, and all if `room_bytes` allows. */
static void load_part(const Task *task, DmTapeReader *reader, uint64_t room_bytes,
                      DmJoinIndex *index, DmArena *arena)
{
    DmOperator *op = &task->join->base;
    DmJoinTable *table = task->join->table;
    dm_arena_release(arena);
    *index = (DmJoinIndex){&table->layout, table->key_count, dm_hash_seed(op, 0), .row_count = 0};
    do {
        uint32_t count = dm_tape_read(reader, task->worker);
        if (count == 0)
            break;
        dm_join_table_store(table, reader->vectors, count, &index->pages, arena,
                            dm_fresh_scratch(op, task->worker));
        index->row_count += count;
    } while (dm_is_wanted(op) &&
             arena->held_bytes + dm_directory_bytes(index->row_count) < room_bytes);
    for (uint32_t part = dm_join_index_size(index, table->key_sets, 0, arena); part-- > 0;)
        dm_join_index_clear(index, part);
    for (uint32_t page = 0; page < index->pages.count; page++)
        dm_join_index_insert(index, page, dm_fresh_scratch(op, task->worker));
}

static void probe_with_tape(const Task *task, const DmJoinIndex *index, DmTape tape, bool is_last)
{
    DmTapeReader reader = open_probe_tape(task, tape);
    for (DmProbeRows rows; (rows = read_probe_rows(task, &reader)).count > 0;) {
        if (is_last)
            dm_join_probe_last(task->join, task->worker, index, rows, input_arena(task));
        else
            dm_join_probe_some(task->join, task->worker, index, rows, input_arena(task));
    }
}

/* Leaves in `open` the rows that this part does not settle. The others go to `settled` if they can
 * still make pairs. */
static void probe_and_sort_out(const Task *task, const DmJoinIndex *index, DmTape *open,
                               DmTape *settled)
{
    DmOperator *op = &task->join->base;
    DmWorker *worker = task->worker;
    DmArena *arena = dm_borrow_arena(op, worker);
    DmDealer *dealer = dm_dealer_create(arena, arena);
    uint8_t if_settled = dm_join_emits_pairs(op->node->join) ? 1 : DM_NOT_DEALT;
    DmTapeReader reader = open_probe_tape(task, *open);
    for (DmProbeRows rows; (rows = read_probe_rows(task, &reader)).count > 0;) {
        const uint8_t *flags =
            dm_join_probe_some(task->join, worker, index, rows, input_arena(task));
        uint8_t *places = DM_ARRAY(input_arena(task), uint8_t, rows.count);
        for (uint32_t row = 0; row < rows.count; row++)
            places[row] = flags[row] ? if_settled : 0;
        dm_deal(dealer, op, worker,
                (DmTapeRows){reader.vectors, reader.width, NULL, rows.count, reader.label}, places,
                NULL);
    }
    dm_dealer_flush(dealer, op, worker);
    dm_tape_drop(op, open);
    *open = dealer->writers[0].tape;
    dm_tape_splice(settled, &dealer->writers[1].tape);
    dm_return_arena(op, worker, arena);
}

/* Drops the probe tape. */
static void join_in_parts(const Task *task, DmTape build, DmTape open)
{
    DmOperator *op = &task->join->base;
    const DmJoinTable *table = task->join->table;
    DmArena *build_arena = dm_borrow_arena(op, task->worker);
    DmArena *rows_arena = dm_borrow_arena(op, task->worker);
    DmTapeReader reader = open_build_tape(task, build, build_arena);
    DmTape settled = {0};
    uint64_t room_bytes = task->join->spill->task_room_bytes;
    if (dm_join_table_bytes_for(table, &build) <= room_bytes)
        room_bytes = UINT64_MAX; /* a small error is not worth a second part */
    bool is_last = false;
    while (!is_last && dm_is_wanted(op) &&
           (open.rows + settled.rows > 0 || dm_join_keeps_unmatched_right(op->node->join))) {
        DmJoinIndex index;
        load_part(task, &reader, room_bytes, &index, rows_arena);
        is_last = dm_tape_has_ended(&reader);
        probe_with_tape(task, &index, settled, false);
        if (!is_last && dm_join_settles_rows(op->node))
            probe_and_sort_out(task, &index, &open, &settled);
        else
            probe_with_tape(task, &index, open, is_last);
        DM_EACH (page, index.pages) {
            if (table->matched_offset > 0 && dm_is_wanted(op))
                dm_join_emit_build_rows(task->join, task->worker, page);
        }
    }
    dm_tape_drop(op, &open);
    dm_tape_drop(op, &settled);
    dm_return_arena(op, task->worker, rows_arena);
    dm_return_arena(op, task->worker, build_arena);
}

static void deal_build_tape(const Task *task, DmTape tape, DmDealer *dealer, uint32_t depth,
                            uint32_t bits)
{
    DmOperator *op = &task->join->base;
    DmTapeReader reader = open_build_tape(task, tape, task->read_arena);
    for (uint32_t count; dm_is_wanted(op) && (count = dm_tape_read(&reader, task->worker)) > 0;)
        dm_join_table_deal(task->join->table, op, task->worker, dealer, reader.vectors, count,
                           depth, bits, dm_fresh_scratch(op, task->worker));
}

static void deal_probe_tape(const Task *task, DmTape tape, DmDealer *dealer, uint32_t depth,
                            uint32_t bits)
{
    DmTapeReader reader = open_probe_tape(task, tape);
    for (DmProbeRows rows; (rows = read_probe_rows(task, &reader)).count > 0;)
        dm_deal(dealer, &task->join->base, task->worker,
                (DmTapeRows){reader.vectors, reader.width, NULL, rows.count, reader.label},
                dm_join_partitions(task->join->table, rows.keys, rows.count, depth, bits,
                                   input_arena(task)),
                NULL);
}

static void split(const Task *task, DmTape tape,
                  void (*deal)(const Task *, DmTape, DmDealer *, uint32_t, uint32_t),
                  uint32_t depth, uint32_t bits, DmTape *parts)
{
    DmOperator *op = &task->join->base;
    DmArena *arena = dm_borrow_arena(op, task->worker);
    DmDealer *dealer = dm_dealer_create(arena, arena);
    deal(task, tape, dealer, depth, bits);
    dm_dealer_flush(dealer, op, task->worker);
    for (uint32_t part = 0; part < DM_DEALT_TAPES; part++)
        parts[part] = dealer->writers[part].tape;
    dm_tape_drop(op, &tape);
    dm_return_arena(op, task->worker, arena);
}

/* Drops both tapes. */
static void join_partition(const Task *task, DmTape build, DmTape probe, uint32_t depth)
{
    DmOperator *op = &task->join->base;
    uint64_t extra_parts =
        dm_join_table_bytes_for(task->join->table, &build) / task->join->spill->task_room_bytes;
    bool pays_to_split =
        (double) extra_parts * (double) probe.bytes > (double) build.bytes + (double) probe.bytes;
    if (build.rows == 0 && !dm_join_keeps_unmatched_left(op->node->join)) {
        dm_tape_drop(op, &probe);
    } else if (depth == MOST_DEPTH || !pays_to_split) {
        join_in_parts(task, build, probe);
        dm_tape_drop(op, &build);
    } else {
        DmTape builds[DM_DEALT_TAPES];
        DmTape probes[DM_DEALT_TAPES];
        uint32_t bits = (uint32_t) __builtin_ctzll(dm_power_of_two(2 * extra_parts + 1));
        bits = DM_MIN(DM_MAX(bits, LEAST_SPLIT_BITS), DM_DEALT_BITS);
        split(task, build, deal_build_tape, depth + 1, bits, builds);
        split(task, probe, deal_probe_tape, depth + 1, bits, probes);
        for (uint32_t part = 0; part < 1U << bits && dm_is_wanted(op); part++) {
            bool is_hot = (double) builds[part].rows > HOT_SHARE * (double) build.rows;
            join_partition(task, builds[part], probes[part], is_hot ? MOST_DEPTH : depth + 1);
        }
    }
}

static uint32_t count_dealers(DmOperator *op, DmWorker *worker)
{
    return ((DmJoin *) op)->table->has_spilled ? op->worker_count : 0;
}

static void flush_dealer(DmOperator *op, DmWorker *worker, uint32_t owner)
{
    if (op->locals[owner].state)
        dm_dealer_flush(op->locals[owner].state, op, worker);
}

static uint32_t list_partitions(DmOperator *op, DmWorker *worker)
{
    DmJoin *join = (DmJoin *) op;
    DmTape partitions[DM_DEALT_TAPES] = {0};
    if (!join->table->has_spilled)
        return 0;
    for (uint32_t owner = 0; owner < op->worker_count; owner++) {
        DmDealer *dealer = op->locals[owner].state;
        for (uint32_t place = 0; dealer && place < DM_DEALT_TAPES; place++)
            dm_tape_splice(&partitions[place], &dealer->writers[place].tape);
    }
    dm_operator_release(&join->table->base);
    dm_operator_release(op);
    join->spill->partitions = dm_copy(&dm_local(op, worker)->kept, partitions, sizeof partitions);
    uint32_t task_count = join->table->key_count > 0 ? DM_DEALT_TAPES
                          : join->table->matched_offset > 0
                              ? 1
                              : DM_MIN(op->worker_count, DM_DEALT_TAPES);
    join->spill->task_room_bytes = dm_claim_for_tasks(op, task_count);
    return task_count;
}

static void run_partition(DmOperator *op, DmWorker *worker, uint32_t place)
{
    DmJoin *join = (DmJoin *) op;
    const DmJoinTable *table = join->table;
    Task task = {join, worker, dm_borrow_arena(op, worker)};
    if (table->key_count == 0)
        join_in_parts(&task, table->partitions[0], join->spill->partitions[place]);
    else if (table->waits[place])
        join_partition(&task, table->partitions[place], join->spill->partitions[place], 0);
    dm_return_arena(op, worker, task.read_arena);
}

static uint32_t position_of(DmColumnList columns, const DmExpr *key)
{
    return key->op == DM_OP_COLUMN ? dm_columns_find(columns, key->id) : columns.count;
}

void dm_compile_join_spill(DmSite site, DmJoin *join)
{
    static const DmPhaseMethods flushing = {.begin = count_dealers, .run = flush_dealer};
    static const DmPhaseMethods joining = {.begin = list_partitions, .run = run_partition};
    const DmPlan *plan = site.config->plan;
    const DmNode *node = join->base.node;
    DmColumnList columns = node->inputs.items[0]->outputs;
    DmJoinSpill *spill = join->spill = DM_NEW(plan->arena, DmJoinSpill);
    spill->key_positions = DM_ARRAY(plan->arena, uint32_t, node->keys.count);
    DM_EACH (column, columns)
        DM_APPEND(plan->arena, spill->types, dm_column_type(plan, *column));
    for (uint32_t key = 0; key < node->keys.count; key++) {
        uint32_t position = position_of(columns, node->keys.items[key]);
        spill->key_positions[key] = position < columns.count ? position : spill->types.count;
        if (position == columns.count)
            DM_APPEND(plan->arena, spill->types, node->keys.items[key]->type);
    }
    dm_add_phase(site, &join->base, &flushing);
    dm_add_phase(site, &join->base, &joining);
}
