#include "exec/ordering.h"

#include <math.h>

#include "vector/numeric.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define INSERTION_SORT_ROWS 12

/* Ties that outlast this many prefixes are settled by comparing rows. */
#define MOST_PREFIXES 16

DmOrdering *dm_ordering_create(const DmPlan *plan, const DmNode *node)
{
    DmOrdering *ordering = DM_NEW(plan->arena, DmOrdering);
    ordering->columns = node->inputs.items[0]->outputs;
    ordering->order = node->order;
    ordering->key_fields = DM_NEW_ARRAY(plan->arena, uint32_t, node->order.count);
    ordering->types = DM_ARRAY(plan->arena, DmType, ordering->columns.count);
    DM_EACH (column, ordering->columns) {
        uint32_t field =
            dm_layout_add(&ordering->layout, dm_column_type(plan, *column), plan->arena);
        ordering->types[field] = dm_column_type(plan, *column);
        for (uint32_t key = 0; key < node->order.count; key++) {
            if (node->order.items[key].column == *column)
                ordering->key_fields[key] = field;
        }
    }
    dm_layout_finish(&ordering->layout, 0);
    return ordering;
}

static uint64_t float_prefix(double value)
{
    uint64_t bits;
    if (isnan(value))
        return UINT64_MAX;
    value += 0.0; /* -0 becomes 0 */
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static uint64_t string_prefix(const DmString *string)
{
    uint64_t bytes; /* an inline string is padded with zeros, and any other is longer */
    memcpy(&bytes, dm_string_bytes(string), sizeof bytes);
    return __builtin_bswap64(bytes);
}

/* A numeric's prefix is its floor at one scale, whatever form its vector has. */
static uint64_t prefix_of(DmType held, uint32_t scale, const void *value)
{
    bool exact;
    switch (held.kind) {
    case DM_BOOL:
        return *(const uint8_t *) value;
    case DM_INT32:
        return (uint64_t) (int64_t) * (const int32_t *) value ^ SIGN_BIT;
    case DM_FLOAT32:
        return float_prefix(*(const float *) value);
    case DM_FLOAT64:
        return float_prefix(*(const double *) value);
    case DM_STRING:
        return string_prefix(value);
    case DM_NUMERIC:
        return (uint64_t) dm_numeric_floor_decimal(*(const DmNumeric *) value, scale, &exact) ^
               SIGN_BIT;
    default:
        return *(const uint64_t *) value ^ SIGN_BIT;
    }
}

uint64_t *dm_ordering_prefixes(const DmOrdering *ordering, const DmPlan *plan, DmWorker *worker,
                               uint32_t count, DmArena *scratch)
{
    const DmSortKey *key = ordering->order.items;
    DmType planned = dm_column_type(plan, key->column);
    uint32_t scale = DM_MIN(planned.scale, DM_DECIMAL_MAX_SCALE);
    DmVector values = worker->columns[key->column];
    if (values.type.scale != scale)
        values = dm_vector_conform(&values, planned, count, scratch);
    uint64_t *prefixes = DM_ARRAY(scratch, uint64_t, count);
    uint64_t flip = key->descending ? UINT64_MAX : 0;
    for (uint32_t row = 0; row < count; row++)
        prefixes[row] = dm_vector_is_null(&values, row)
                            ? (key->nulls_first ? 0 : UINT64_MAX)
                            : prefix_of(values.type, scale, dm_vector_at(&values, row)) ^ flip;
    return prefixes;
}

static void store(DmOrdering *ordering, DmWorker *worker, uint32_t batch_count,
                  const uint64_t *prefixes, const DmRow *selection, DmRun into, bool copies,
                  DmArena *arena, DmArena *scratch)
{
    size_t row_bytes = ordering->layout.row_bytes;
    char *memory = dm_alloc(arena, into.count * row_bytes);
    char **rows = DM_ARRAY(scratch, char *, into.count);
    for (uint32_t row = 0; row < into.count; row++) {
        rows[row] = memory + row * row_bytes;
        into.entries[row] = (DmSortEntry){prefixes[selection ? selection[row] : row], rows[row]};
    }
    for (uint32_t position = 0; position < ordering->columns.count; position++) {
        DmField *field = &ordering->layout.fields.items[position];
        DmVector values = dm_vector_conform(&worker->columns[ordering->columns.items[position]],
                                            field->type, batch_count, scratch);
        dm_rows_store(field, &values, selection, rows, into.count, copies ? arena : NULL);
    }
}

void dm_ordering_store(DmOrdering *ordering, DmWorker *worker, uint32_t batch_count,
                       const uint64_t *prefixes, const DmRow *selection, DmRun into, DmArena *arena,
                       DmArena *scratch)
{
    store(ordering, worker, batch_count, prefixes, selection, into, true, arena, scratch);
}

DmRun dm_ordering_view(DmOrdering *ordering, const DmPlan *plan, DmWorker *worker, uint32_t count,
                       DmArena *arena)
{
    DmRun run = {DM_ARRAY(arena, DmSortEntry, count), count};
    store(ordering, worker, count, dm_ordering_prefixes(ordering, plan, worker, count, arena), NULL,
          run, false, arena, arena);
    return run;
}

void dm_ordering_load(const DmOrdering *ordering, DmWorker *worker, char *const *rows,
                      uint32_t count, DmArena *scratch)
{
    for (uint32_t position = 0; position < ordering->columns.count; position++)
        worker->columns[ordering->columns.items[position]] =
            dm_rows_load(&ordering->layout.fields.items[position], rows, count, scratch);
}

static const DmField *key_field(const DmOrdering *ordering, uint32_t key)
{
    return &ordering->layout.fields.items[ordering->key_fields[key]];
}

static bool row_precedes(const DmOrdering *ordering, const char *a, const char *b)
{
    for (uint32_t position = 0; position < ordering->order.count; position++) {
        const DmSortKey *key = &ordering->order.items[position];
        const DmField *field = key_field(ordering, position);
        if (a[field->null_offset] != b[field->null_offset])
            return (bool) a[field->null_offset] == key->nulls_first;
        int order = dm_value_compare(field->type.kind, a + field->offset, b + field->offset);
        if (order != 0)
            return (order > 0) == key->descending;
    }
    return false;
}

uint32_t dm_ordering_equal_keys(const DmOrdering *ordering, const char *a, const char *b)
{
    uint32_t count = 0;
    for (; count < ordering->order.count; count++) {
        const DmField *field = key_field(ordering, count);
        if (a[field->null_offset] != b[field->null_offset] ||
            dm_value_compare(field->type.kind, a + field->offset, b + field->offset) != 0)
            break;
    }
    return count;
}

DM_INLINE bool precedes(const DmOrdering *ordering, DmSortEntry a, DmSortEntry b)
{
    return a.prefix != b.prefix ? a.prefix < b.prefix : row_precedes(ordering, a.row, b.row);
}

typedef struct {
    const DmOrdering *ordering;
    const DmOperator *op;
    DmSortEntry *spare; /* holds half the run */
} Sorting;

DM_INLINE bool goes_first(const Sorting *sorting, bool by_rows, DmSortEntry a, DmSortEntry b)
{
    return by_rows ? row_precedes(sorting->ordering, a.row, b.row) : a.prefix < b.prefix;
}

DM_INLINE void insertion_sort(const Sorting *sorting, bool by_rows, DmSortEntry *entries,
                              uint32_t count)
{
    for (uint32_t next = 1; next < count; next++) {
        DmSortEntry entry = entries[next];
        uint32_t place = next;
        for (; place > 0 && goes_first(sorting, by_rows, entry, entries[place - 1]); place--)
            entries[place] = entries[place - 1];
        entries[place] = entry;
    }
}

DM_INLINE void merge_halves(const Sorting *sorting, bool by_rows, DmSortEntry *entries,
                            uint32_t half, uint32_t count)
{
    if (!goes_first(sorting, by_rows, entries[half], entries[half - 1]))
        return;
    DmSortEntry *spare = memcpy(sorting->spare, entries, half * sizeof *spare);
    uint32_t left = 0;
    uint32_t right = half;
    while (left < half && right < count) {
        bool takes_right = goes_first(sorting, by_rows, entries[right], spare[left]);
        entries[left + right - half] = *(takes_right ? &entries[right] : &spare[left]);
        right += takes_right;
        left += !takes_right;
    }
    memcpy(entries + left + right - half, spare + left, (half - left) * sizeof *spare);
}

/* By whole rows, or by prefixes alone. The comparison is inlined, as qsort's cannot be. */
static void merge_sort(const Sorting *sorting, bool by_rows, DmSortEntry *entries, uint32_t count)
{
    if (count <= INSERTION_SORT_ROWS) {
        if (by_rows)
            insertion_sort(sorting, true, entries, count);
        else
            insertion_sort(sorting, false, entries, count);
        return;
    }
    uint32_t half = count / 2;
    if (count > DM_BATCH_ROWS && !dm_is_wanted(sorting->op))
        return;
    merge_sort(sorting, by_rows, entries, half);
    merge_sort(sorting, by_rows, entries + half, count - half);
    if (by_rows)
        merge_halves(sorting, true, entries, half, count);
    else
        merge_halves(sorting, false, entries, half, count);
}

/* What the entries' prefixes stand for. */
typedef struct {
    uint32_t key;
    uint32_t skipped_bytes; /* of a string */
    uint32_t depth;
} Level;

static bool have_one_value(const DmField *field, const DmSortEntry *entries, uint32_t count)
{
    const char *first = entries->row;
    for (const DmSortEntry *entry = entries + 1; entry < entries + count; entry++) {
        if (entry->row[field->null_offset] != first[field->null_offset] ||
            dm_value_compare(field->type.kind, entry->row + field->offset, first + field->offset))
            return false;
    }
    return true;
}

static uint64_t prefix_at(const DmOrdering *ordering, Level level, const char *row)
{
    const DmSortKey *key = &ordering->order.items[level.key];
    const DmField *field = key_field(ordering, level.key);
    uint64_t flip = key->descending ? UINT64_MAX : 0;
    if (row[field->null_offset])
        return key->nulls_first ? 0 : UINT64_MAX;
    if (level.skipped_bytes == 0)
        return prefix_of(field->type, DM_MIN(field->type.scale, DM_DECIMAL_MAX_SCALE),
                         row + field->offset) ^
               flip;
    const DmString *string = (const DmString *) (row + field->offset);
    uint64_t bytes = 0;
    if (string->length > level.skipped_bytes)
        memcpy(&bytes, dm_string_bytes(string) + level.skipped_bytes,
               DM_MIN(sizeof bytes, string->length - level.skipped_bytes));
    return __builtin_bswap64(bytes) ^ flip;
}

static void sort_level(const Sorting *sorting, Level level, DmSortEntry *entries, uint32_t count);

/* Entries with one prefix borrow that field for what comes next in their keys. */
static void settle_tie(const Sorting *sorting, Level level, DmSortEntry *entries, uint32_t count)
{
    const DmOrdering *ordering = sorting->ordering;
    const DmField *field = key_field(ordering, level.key);
    bool is_worth_it = count > INSERTION_SORT_ROWS / 2 && ++level.depth < MOST_PREFIXES;
    if (is_worth_it && have_one_value(field, entries, count)) {
        level.skipped_bytes = 0;
        if (++level.key == ordering->order.count)
            return;
    } else if (is_worth_it && field->type.kind == DM_STRING) {
        level.skipped_bytes += sizeof entries->prefix;
    } else {
        merge_sort(sorting, true, entries, count);
        return;
    }
    uint64_t own_prefix = entries->prefix;
    for (DmSortEntry *entry = entries; entry < entries + count; entry++)
        entry->prefix = prefix_at(ordering, level, entry->row);
    sort_level(sorting, level, entries, count);
    for (DmSortEntry *entry = entries; entry < entries + count; entry++)
        entry->prefix = own_prefix;
}

static void sort_level(const Sorting *sorting, Level level, DmSortEntry *entries, uint32_t count)
{
    merge_sort(sorting, false, entries, count);
    for (uint32_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && entries[end].prefix == entries[first].prefix)
            end++;
        if (end - first > 1)
            settle_tie(sorting, level, entries + first, end - first);
    }
}

void dm_ordering_sort(const DmOrdering *ordering, const DmOperator *op, DmRun run, DmArena *scratch)
{
    Sorting sorting = {ordering, op, DM_ARRAY(scratch, DmSortEntry, run.count / 2)};
    sort_level(&sorting, (Level){0}, run.entries, run.count);
}

uint32_t dm_ordering_count_before(const DmOrdering *ordering, DmRun run, DmSortEntry bound)
{
    uint32_t low = 0;
    for (uint32_t high = run.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (precedes(ordering, run.entries[middle], bound))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void sift_down(const DmOrdering *ordering, DmRun **heap, uint32_t count, uint32_t place)
{
    DmRun *sinking = heap[place];
    for (uint32_t child = place * 2 + 1; child < count; child = place * 2 + 1) {
        child += child + 1 < count &&
                 precedes(ordering, *heap[child + 1]->entries, *heap[child]->entries);
        if (!precedes(ordering, *heap[child]->entries, *sinking->entries))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = sinking;
}

uint32_t dm_ordering_take(const DmOrdering *ordering, DmRun **runs, uint32_t run_count, char **rows)
{
    uint32_t count = 0;
    for (uint32_t place = run_count / 2; place-- > 0;)
        sift_down(ordering, runs, run_count, place);
    while (count < DM_BATCH_ROWS && runs[0]->count > 0) {
        rows[count++] = runs[0]->entries++->row;
        if (--runs[0]->count > 0)
            sift_down(ordering, runs, run_count, 0);
    }
    return count;
}

void dm_ordering_merge(const DmOrdering *ordering, DmOperator *op, DmWorker *worker, DmRun **runs,
                       uint32_t run_count)
{
    while (runs[0]->count > 0 && dm_is_wanted(op)) {
        DmArena *scratch = dm_fresh_scratch(op, worker);
        char **rows = DM_ARRAY(scratch, char *, DM_BATCH_ROWS);
        uint32_t count = dm_ordering_take(ordering, runs, run_count, rows);
        dm_ordering_load(ordering, worker, rows, count, scratch);
        dm_emit(op, worker, count);
    }
}
