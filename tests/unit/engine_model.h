/* engine_model.h: logical plans, each built beside its answer, which plain loops work out.
 *
 * Every relation has the same three columns, so any can be the input of any operator. A note is a
 * number written as a long text, so that a few thousand rows use up a Motion's credit. */
#ifndef ENGINE_MODEL_H
#define ENGINE_MODEL_H

#include "exec/query.h"
#include "optimizer/optimize.h"
#include "plan/exprs.h"
#include "stripe_fixture.h"
#include "vector/placement.h"

#define NONE INT64_MAX /* NULL, which sorts last */

enum { KEY, VALUE, NOTE, COLUMN_COUNT };
enum { BY_KEY, BY_VALUE, AT_RANDOM, REPLICATED, EMPTY, LOCAL, SKEWED, TABLE_COUNT };
enum { MOST_SEGMENTS = 3, STRIPES = 3, DISTINCT_KEYS = 3000, NOTE_BYTES = 1000, HOT_KEY = 7 };

typedef struct {
    int64_t at[COLUMN_COUNT];
} Row;

typedef DM_LIST(Row) Rows;

typedef struct {
    DmNode *node;
    DmColumn columns[COLUMN_COUNT];
    Rows rows;
} Relation;

typedef struct {
    DmArena arena;
    uint32_t segment_count;
    Rows rows[TABLE_COUNT];
    DmTableFiles files[1 + MOST_SEGMENTS][TABLE_COUNT]; /* the coordinator's first */
    DM_LIST(int) descriptors;
} Database;

static inline DmType type_of(int column)
{
    return DM_TYPE(column == NOTE ? DM_STRING : DM_INT64);
}

static inline DmVector vector_of(const Row *rows, uint32_t count, int column, DmArena *arena)
{
    size_t width = dm_kind_bytes(type_of(column).kind);
    char *values = dm_alloc_zero(arena, count * width);
    uint8_t *nulls = dm_alloc(arena, count);
    for (uint32_t row = 0; row < count; row++) {
        DmValue value = {.int64 = rows[row].at[column]};
        nulls[row] = value.int64 == NONE;
        if (nulls[row])
            continue;
        if (column == NOTE)
            value.string =
                dm_string(dm_format(arena, "%0*ld", NOTE_BYTES, (long) value.int64), NOTE_BYTES);
        memcpy(values + row * width, &value, width);
    }
    return (DmVector){.type = type_of(column), .values = values, .nulls = nulls};
}

static inline int64_t number_at(const DmVector *vector, uint32_t row)
{
    if (dm_vector_is_null(vector, row))
        return NONE;
    if (vector->type.kind != DM_STRING)
        return *(const int64_t *) dm_vector_at(vector, row);
    const DmString *note = dm_vector_at(vector, row);
    int64_t number = 0;
    CHECK(note->length == NOTE_BYTES);
    for (int digit = NOTE_BYTES - 6; digit < NOTE_BYTES; digit++)
        number = number * 10 + note->pointer[digit] - '0';
    return number;
}

static inline int compare_rows(const void *a, const void *b)
{
    for (int column = 0; column < COLUMN_COUNT; column++) {
        int64_t left = ((const Row *) a)->at[column];
        int64_t right = ((const Row *) b)->at[column];
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}

static inline Rows sorted(Rows rows, DmArena *arena)
{
    Rows copy = {dm_copy(arena, rows.items, rows.count * sizeof(Row)), rows.count, rows.count};
    qsort(copy.items, copy.count, sizeof(Row), compare_rows);
    return copy;
}

static inline bool is_part_of(Rows part, Rows whole, DmArena *arena)
{
    part = sorted(part, arena);
    whole = sorted(whole, arena);
    uint32_t found = 0;
    DM_EACH (row, whole)
        found += found < part.count && compare_rows(row, &part.items[found]) == 0;
    return found == part.count;
}

static inline bool is_on_node(const Database *database, int table, uint32_t row, uint32_t node,
                              DmArena *scratch)
{
    if (database->segment_count == 0 || table == LOCAL || node == 0)
        return node == 0 && (database->segment_count == 0 || table == LOCAL);
    if (table == REPLICATED)
        return true;
    uint64_t hash = row;
    if (table != AT_RANDOM) {
        DmVector key = vector_of(&database->rows[table].items[row], 1,
                                 table == BY_VALUE || table == SKEWED ? VALUE : KEY, scratch);
        dm_placement_hash(&key, 1, 1, &hash);
    }
    return dm_placement_segment(hash, database->segment_count) == node - 1;
}

static inline void store_share(Database *database, int table, uint32_t node, uint64_t *seed)
{
    DmArena scratch = {0};
    Rows share = {0};
    for (uint32_t row = 0; row < database->rows[table].count; row++) {
        if (is_on_node(database, table, row, node, &scratch))
            DM_APPEND(&scratch, share, database->rows[table].items[row]);
    }
    DmStripeFile *files = DM_ARRAY(&database->arena, DmStripeFile, STRIPES);
    uint32_t stripe_count = share.count < STRIPES ? 0 : STRIPES;
    for (uint32_t stripe = 0; stripe < stripe_count; stripe++) {
        uint32_t first = share.count * stripe / STRIPES;
        uint32_t count = share.count * (stripe + 1) / STRIPES - first;
        DmVector columns[COLUMN_COUNT];
        for (int column = 0; column < COLUMN_COUNT; column++)
            columns[column] = vector_of(share.items + first, count, column, &scratch);
        TestFile stored = write_stripe(stripe, columns, COLUMN_COUNT, count, seed, &scratch);
        files[stripe] = stored.file;
        files[stripe].path = dm_format(&database->arena, "/proc/self/fd/%d", stored.descriptor);
        DM_APPEND(&database->arena, database->descriptors, stored.descriptor);
    }
    database->files[node][table] = (DmTableFiles){
        files, stripe_count, DM_NEW_ARRAY(&database->arena, DmStripeRows, STRIPES), 0};
    dm_arena_release(&scratch);
}

/* The tables have one in `shrinkage` of their usual rows. */
static inline Database create_database(uint32_t segment_count, uint32_t shrinkage)
{
    static const uint32_t row_counts[TABLE_COUNT] = {9000, 3000, 1000, 200, 0, 100, 9000};
    Database database = {.segment_count = segment_count};
    uint64_t seed = 1;
    for (int table = 0; table < TABLE_COUNT; table++) {
        for (uint32_t left = row_counts[table] / shrinkage; left > 0; left--) {
            uint32_t keys = DISTINCT_KEYS / shrinkage;
            Row row = {
                {next_random(&seed) % keys, next_random(&seed) % keys, next_random(&seed) % 50}};
            if (table != REPLICATED && next_random(&seed) % 20 == 0)
                row.at[next_random(&seed) % COLUMN_COUNT] = NONE;
            if (table == SKEWED && left % 10 < 8) /* half are hot, and many more are NULL */
                row.at[KEY] = left % 10 < 5 ? HOT_KEY : NONE;
            if (table == BY_VALUE && left % 1000 == 0)
                row.at[KEY] = HOT_KEY;
            DM_APPEND(&database.arena, database.rows[table], row);
        }
        for (uint32_t node = 0; node <= segment_count; node++)
            store_share(&database, table, node, &seed);
    }
    return database;
}

static inline void drop_database(Database *database)
{
    DM_EACH (descriptor, database->descriptors)
        close(*descriptor);
    dm_arena_release(&database->arena);
}

static inline bool has_no_sample(void *context, DmColumn column, DmColumnSample *sample)
{
    return false;
}

static inline DmExpr *column_of(DmPlan *plan, const Relation *relation, int column)
{
    return dm_expr_column(plan, relation->columns[column]);
}

static inline Relation scan(DmPlan *plan, const Database *database, int table)
{
    Relation out = {dm_node_create(plan, DM_NODE_SCAN, NULL), .rows = database->rows[table]};
    out.node->source = table;
    out.node->rows = DM_MAX(1, out.rows.count);
    for (int column = 0; column < COLUMN_COUNT; column++)
        out.columns[column] =
            dm_node_define(plan, out.node, type_of(column), NULL, column + 1, NULL);
    if (database->segment_count == 0 || table == LOCAL)
        return out;
    out.node->spread = table == REPLICATED ? DM_REPLICATED : DM_PARTITIONED;
    if (table != REPLICATED && table != AT_RANDOM)
        DM_APPEND(plan->arena, out.node->keys,
                  column_of(plan, &out, table == BY_VALUE || table == SKEWED ? VALUE : KEY));
    return out;
}

/* Keeps the rows whose key is equal to the bound, or less. */
static inline Relation filter(DmPlan *plan, Relation in, DmOp op, int64_t bound)
{
    DmExprList conditions = {0};
    DM_APPEND(plan->arena, conditions,
              dm_expr_test(plan, op, column_of(plan, &in, KEY), dm_expr_bigint(plan, bound)));
    Relation out = in;
    out.node = dm_node_filter(plan, in.node, conditions);
    out.rows = (Rows){0};
    DM_EACH (row, in.rows) {
        if (op == DM_OP_EQUAL ? row->at[KEY] == bound : row->at[KEY] < bound)
            DM_APPEND(plan->arena, out.rows, *row);
    }
    return out;
}

static inline int64_t host_function(int64_t value)
{
    return value == NONE ? 0 : (value * 7 + 1) % DISTINCT_KEYS;
}

static inline Relation call_host(DmPlan *plan, Relation in)
{
    DmExpr *call =
        dm_expr_create(plan, DM_OP_HOST, type_of(KEY), column_of(plan, &in, VALUE), NULL);
    Relation out = in;
    out.columns[KEY] = dm_node_compute(plan, &out.node, call, NULL);
    out.rows = sorted(in.rows, plan->arena);
    DM_EACH (row, out.rows)
        row->at[KEY] = host_function(row->at[VALUE]);
    return out;
}

static inline uint32_t first_with_key(Rows in_order, int64_t key)
{
    uint32_t low = 0;
    for (uint32_t high = in_order.count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (in_order.items[middle].at[KEY] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

typedef struct {
    DmJoinKind kind;
    bool has_residual; /* the left value must be less than the right one */
    bool null_aware;
} JoinShape;

static inline Rows joined_rows(JoinShape shape, Rows left, Rows right, DmArena *arena)
{
    Rows out = {0};
    right = sorted(right, arena);
    bool *is_used = DM_NEW_ARRAY(arena, bool, right.count);
    bool has_null = first_with_key(right, NONE) < right.count;
    DM_EACH (row, left) {
        int64_t key = row->at[KEY];
        int64_t mark = 0;
        for (uint32_t at = first_with_key(right, key);
             key != NONE && at < right.count && right.items[at].at[KEY] == key; at++) {
            int64_t value = right.items[at].at[VALUE];
            if (shape.has_residual && (value == NONE || row->at[VALUE] >= value))
                continue;
            mark = is_used[at] = true;
            if (dm_join_outputs_right(shape.kind))
                DM_APPEND(arena, out, (Row){{value, key, row->at[NOTE]}});
        }
        if (!mark && shape.null_aware && right.count > 0 && (has_null || key == NONE))
            mark = NONE;
        if (shape.kind == DM_JOIN_MARK)
            DM_APPEND(arena, out, (Row){{key, mark, row->at[NOTE]}});
        else if (shape.kind == DM_JOIN_SEMI ? mark == 1 : shape.kind == DM_JOIN_ANTI && mark == 0)
            DM_APPEND(arena, out, *row);
        else if ((shape.kind == DM_JOIN_LEFT || shape.kind == DM_JOIN_FULL) && mark == 0)
            DM_APPEND(arena, out, (Row){{NONE, key, row->at[NOTE]}});
    }
    for (uint32_t at = 0; shape.kind == DM_JOIN_FULL && at < right.count; at++) {
        if (!is_used[at])
            DM_APPEND(arena, out, (Row){{right.items[at].at[VALUE], NONE, NONE}});
    }
    return out;
}

/* On equal keys. A pair's key is its right value, so that the next operator has to move it. */
static inline Relation join(DmPlan *plan, JoinShape shape, Relation left, Relation right)
{
    DmExprList conditions = {0};
    for (int column = KEY; column <= (shape.has_residual ? VALUE : KEY); column++)
        DM_APPEND(plan->arena, conditions,
                  dm_expr_test(plan, column == KEY ? DM_OP_EQUAL : DM_OP_LESS,
                               column_of(plan, &left, column), column_of(plan, &right, column)));
    Relation out = left;
    out.node = dm_node_join(plan, shape.kind, left.node, right.node, conditions);
    out.node->null_aware = shape.null_aware;
    out.rows = joined_rows(shape, left.rows, right.rows, plan->arena);
    if (dm_join_outputs_right(shape.kind)) {
        out.columns[KEY] = right.columns[VALUE];
        out.columns[VALUE] = left.columns[KEY];
    } else if (shape.kind == DM_JOIN_MARK) {
        DmExpr *mark =
            dm_expr_column(plan, dm_node_define(plan, out.node, DM_TYPE(DM_BOOL), NULL, 0, NULL));
        mark = dm_expr_create(plan, DM_OP_CAST, DM_TYPE(DM_INT32), mark, NULL);
        mark = dm_expr_create(plan, DM_OP_CAST, type_of(VALUE), mark, NULL);
        out.columns[VALUE] = dm_node_compute(plan, &out.node, mark, NULL);
    }
    return out;
}

/* Counts each key's values, and keeps its least note. */
static inline Relation group(DmPlan *plan, Relation in)
{
    Relation out = {dm_node_create(plan, DM_NODE_AGGREGATE, in.node), .columns = {in.columns[KEY]}};
    DM_APPEND(plan->arena, out.node->keys, column_of(plan, &in, KEY));
    for (int column = VALUE; column <= NOTE; column++)
        out.columns[column] =
            dm_node_define(plan, out.node, type_of(column), NULL,
                           column == VALUE ? DM_COUNT : DM_MINIMUM, column_of(plan, &in, column));
    Rows rows = sorted(in.rows, plan->arena);
    DM_EACH (row, rows) {
        if (row == rows.items || row[-1].at[KEY] != row->at[KEY])
            DM_APPEND(plan->arena, out.rows, (Row){{row->at[KEY], 0, NONE}});
        int64_t *total = out.rows.items[out.rows.count - 1].at;
        total[VALUE] += row->at[VALUE] != NONE;
        total[NOTE] = DM_MIN(total[NOTE], row->at[NOTE]);
    }
    return out;
}

static inline Relation sort(DmPlan *plan, Relation in)
{
    in.node = dm_node_create(plan, DM_NODE_SORT, in.node);
    for (int column = 0; column < COLUMN_COUNT; column++)
        DM_APPEND(plan->arena, in.node->order, (DmSortKey){.column = in.columns[column]});
    in.rows = sorted(in.rows, plan->arena);
    return in;
}

typedef enum { RANK, COUNT_TO_ROW, COUNT_TO_PEER, COUNT_TO_END, LEAD, CALL_COUNT } WindowCall;

static inline int64_t window_value(WindowCall call, const Row *partition, uint32_t count,
                                   uint32_t at)
{
    uint32_t values = 0; /* those that are not NULL come first */
    uint32_t first_peer = 0;
    uint32_t end_of_peers = 0;
    for (uint32_t step = 1 << 20; step > 0; step /= 2) {
        if (values + step <= count && partition[values + step - 1].at[VALUE] != NONE)
            values += step;
        if (first_peer + step <= count &&
            compare_rows(&partition[first_peer + step - 1], &partition[at]) < 0)
            first_peer += step;
        if (end_of_peers + step <= count &&
            compare_rows(&partition[end_of_peers + step - 1], &partition[at]) <= 0)
            end_of_peers += step;
    }
    if (call == LEAD)
        return at + 2 < count ? partition[at + 2].at[VALUE] : NONE;
    uint32_t end = call == COUNT_TO_ROW ? at + 1 : call == COUNT_TO_PEER ? end_of_peers : count;
    return call == RANK ? first_peer + 1 : DM_MIN(end, values);
}

/* Replaces the value. The partitions are by key, and in the order of the other columns. */
static inline Relation window(DmPlan *plan, Relation in, WindowCall call)
{
    DmExprList keys = {0};
    DmOrder order = {0};
    DM_APPEND(plan->arena, keys, column_of(plan, &in, KEY));
    for (int column = VALUE; column <= NOTE; column++)
        DM_APPEND(plan->arena, order, (DmSortKey){.column = in.columns[column]});
    Relation out = in;
    out.node = dm_node_window(plan, in.node, keys, order);
    out.node->frame = call == COUNT_TO_PEER  ? DM_TO_LAST_PEER
                      : call == COUNT_TO_END ? DM_TO_END
                                             : DM_TO_ROW;
    DmAggregate function = call == RANK ? DM_RANK : call == LEAD ? DM_SHIFT : DM_COUNT;
    out.columns[VALUE] = dm_node_define(plan, out.node, type_of(VALUE), NULL, function,
                                        call == RANK ? NULL : column_of(plan, &in, VALUE));
    if (call == LEAD)
        DM_APPEND(plan->arena, out.node->defines.items->args, dm_expr_bigint(plan, 2));

    Rows rows = sorted(in.rows, plan->arena);
    out.rows = sorted(in.rows, plan->arena);
    for (uint32_t first = 0, end = 0; first < rows.count; first = end) {
        while (end < rows.count && rows.items[end].at[KEY] == rows.items[first].at[KEY])
            end++;
        for (uint32_t at = first; at < end; at++)
            out.rows.items[at].at[VALUE] =
                window_value(call, rows.items + first, end - first, at - first);
    }
    return out;
}

/* Unless the input is sorted, only the number of rows is certain. */
static inline Relation limit(DmPlan *plan, Relation in, uint32_t count, uint32_t offset)
{
    in.node = dm_node_create(plan, DM_NODE_LIMIT, in.node);
    in.node->limit = dm_expr_bigint(plan, count);
    in.node->offset = dm_expr_bigint(plan, offset);
    Rows all = in.rows;
    in.rows = (Rows){0};
    for (uint32_t at = offset; at < all.count && at < offset + count; at++)
        DM_APPEND(plan->arena, in.rows, all.items[at]);
    return in;
}

static inline Relation append(DmPlan *plan, Relation first, Relation second)
{
    Relation out = {.node = dm_node_create(plan, DM_NODE_APPEND, NULL)};
    for (int column = 0; column < COLUMN_COUNT; column++)
        out.columns[column] = dm_node_define(plan, out.node, type_of(column), NULL, 0, NULL);
    for (int input = 0; input < 2; input++) {
        const Relation *in = input == 0 ? &first : &second;
        DM_APPEND(plan->arena, out.node->inputs, in->node);
        for (int column = 0; column < COLUMN_COUNT; column++)
            DM_APPEND(plan->arena, out.node->defines.items[column].args,
                      column_of(plan, in, column));
        DM_EACH (row, in->rows)
            DM_APPEND(plan->arena, out.rows, *row);
    }
    return out;
}

static inline Relation scan_shared(DmPlan *plan, Relation stored, uint32_t number)
{
    Relation out = {dm_node_create(plan, DM_NODE_SHARED_SCAN, NULL), .rows = stored.rows};
    out.node->source = number;
    for (int column = 0; column < COLUMN_COUNT; column++)
        out.columns[column] =
            dm_node_define(plan, out.node, type_of(column), NULL, stored.columns[column], NULL);
    return out;
}

#endif
