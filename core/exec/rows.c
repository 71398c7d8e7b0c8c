#include "exec/rows.h"

#include "base/homes.h"

#define FIRST_PAGE_ROWS 16

/* A page of very wide rows is shorter, so that unused room stays small. */
#define LARGEST_PAGE_BYTES ((uint32_t) 256 << 10)

uint32_t dm_layout_add(DmLayout *layout, DmType type, DmArena *arena)
{
    DM_APPEND(arena, layout->fields, (DmField){.type = type});
    return layout->fields.count - 1;
}

/* The widest come first, which aligns every field without gaps. */
void dm_layout_finish(DmLayout *layout, uint32_t header_bytes)
{
    uint32_t offset = header_bytes;
    for (uint32_t width = sizeof(DmValue); width > 0; width /= 2) {
        DM_EACH (field, layout->fields) {
            if (dm_kind_bytes(field->type.kind) == width) {
                field->offset = offset;
                offset += width;
            }
        }
    }
    DM_EACH (field, layout->fields)
        field->null_offset = offset++;
    layout->row_bytes = (uint32_t) dm_align(DM_MAX(offset, 1), 8);
}

void dm_row_store_grow(DmRowStore *store, uint32_t row_bytes, DmArena *arena)
{
    uint32_t most_rows = DM_MAX(1, DM_MIN(DM_BATCH_ROWS, LARGEST_PAGE_BYTES / row_bytes));
    uint32_t rows =
        store->count > 0 ? store->items[store->count - 1].capacity * 2 : FIRST_PAGE_ROWS;
    rows = DM_MIN(rows, most_rows);
    DM_APPEND(arena, *store,
              (DmPage){dm_alloc(arena, (size_t) rows * row_bytes), 0, rows, dm_current_home()});
}

char **dm_row_store_add_many(DmRowStore *store, uint32_t row_bytes, uint32_t count, DmArena *arena,
                             DmArena *scratch)
{
    char **rows = DM_ARRAY(scratch, char *, count);
    for (uint32_t done = 0; done < count;) {
        char *first = dm_row_store_add(store, row_bytes, arena);
        DmPage *page = &store->items[store->count - 1];
        uint32_t taken = DM_MIN(count - done, page->capacity - page->count + 1);
        for (uint32_t row = 0; row < taken; row++)
            rows[done + row] = first + (size_t) row * row_bytes;
        page->count += taken - 1;
        done += taken;
    }
    return rows;
}

char **dm_page_rows(const DmPage *page, uint32_t row_bytes, DmArena *scratch)
{
    char **rows = DM_ARRAY(scratch, char *, page->count);
    for (uint32_t row = 0; row < page->count; row++)
        rows[row] = page->rows + (size_t) row * row_bytes;
    return rows;
}

DM_INLINE void store_values(const DmField *field, const char *values, const DmRow *selection,
                            char *const *rows, uint32_t count, size_t width)
{
    uint32_t offset = field->offset;
    uint32_t null_offset = field->null_offset;
    for (uint32_t row = 0; row < count; row++) {
        char *target = rows[row];
        memcpy(target + offset, values + (selection ? selection[row] : row) * width, width);
        target[null_offset] = 0;
    }
}

void dm_rows_store(DmField *field, const DmVector *vector, const DmRow *selection,
                   char *const *rows, uint32_t count, DmArena *arena)
{
    DmKind kind = field->type.kind;
    uint32_t width = dm_kind_bytes(kind);
    if (width == 1)
        store_values(field, vector->values, selection, rows, count, 1);
    else if (width == 4)
        store_values(field, vector->values, selection, rows, count, 4);
    else if (width == 8)
        store_values(field, vector->values, selection, rows, count, 8);
    else
        store_values(field, vector->values, selection, rows, count, 16);

    bool has_nulls = false;
    for (uint32_t row = 0; vector->nulls && row < count; row++) {
        if (vector->nulls[selection ? selection[row] : row]) {
            memset(rows[row] + field->offset, 0, width);
            rows[row][field->null_offset] = 1;
            has_nulls = true;
        }
    }
    if (has_nulls && !atomic_load_explicit(&field->has_nulls, memory_order_relaxed))
        atomic_store_explicit(&field->has_nulls, true, memory_order_relaxed);
    for (uint32_t row = 0; arena && width == sizeof(DmValue) && row < count; row++) {
        DmValue *value = (DmValue *) (rows[row] + field->offset);
        if (kind != DM_STRING || value->string.length > DM_STRING_INLINE_BYTES)
            dm_value_keep(kind, value, arena);
    }
}

DM_INLINE void *load_values(char *const *rows, uint32_t count, uint32_t offset, size_t width,
                            DmArena *scratch)
{
    char *restrict values = dm_alloc(scratch, count * width);
    for (uint32_t row = 0; row < count; row++)
        memcpy(values + row * width, rows[row] + offset, width);
    return values;
}

DmVector dm_rows_load(const DmField *field, char *const *rows, uint32_t count, DmArena *scratch)
{
    DmVector vector = {.type = field->type};
    uint32_t width = dm_kind_bytes(field->type.kind);
    if (width == 1)
        vector.values = load_values(rows, count, field->offset, 1, scratch);
    else if (width == 4)
        vector.values = load_values(rows, count, field->offset, 4, scratch);
    else if (width == 8)
        vector.values = load_values(rows, count, field->offset, 8, scratch);
    else
        vector.values = load_values(rows, count, field->offset, 16, scratch);
    if (atomic_load_explicit(&field->has_nulls, memory_order_relaxed))
        vector.nulls = load_values(rows, count, field->null_offset, 1, scratch);
    return vector;
}

char *dm_row_copy(const DmLayout *layout, const char *row, DmArena *arena)
{
    char *copy = dm_copy(arena, row, layout->row_bytes);
    DM_EACH (field, layout->fields)
        dm_value_keep(field->type.kind, copy + field->offset, arena);
    return copy;
}

DM_INLINE bool values_equal(DmKind kind, const void *values, uint32_t pick, const void *held)
{
    switch (kind) {
    case DM_INT32:
        return ((const int32_t *) values)[pick] == *(const int32_t *) held;
    case DM_INT64:
        return ((const int64_t *) values)[pick] == *(const int64_t *) held;
    case DM_STRING:
        return dm_string_equal((const DmString *) values + pick, held);
    default:
        return dm_value_compare(kind, (const char *) values + (size_t) pick * dm_kind_bytes(kind),
                                held) == 0;
    }
}

DM_INLINE void compare_as(DmKind kind, const DmField *field, const DmVector *vector,
                          const DmRow *picks, char *const *rows, uint32_t count,
                          uint8_t *restrict differs)
{
    const void *values = vector->values;
    uint32_t offset = field->offset;
    if (!vector->nulls && !atomic_load_explicit(&field->has_nulls, memory_order_relaxed)) {
        for (uint32_t row = 0; row < count; row++)
            differs[row] |= !values_equal(kind, values, picks[row], rows[row] + offset);
        return;
    }
    for (uint32_t row = 0; row < count; row++) {
        bool is_null = dm_vector_is_null(vector, picks[row]);
        differs[row] |= is_null != (bool) rows[row][field->null_offset] ||
                        (!is_null && !values_equal(kind, values, picks[row], rows[row] + offset));
    }
}

void dm_rows_compare(const DmField *field, const DmVector *vector, const DmRow *picks,
                     char *const *rows, uint32_t count, uint8_t *differs)
{
    DmKind kind = field->type.kind;
    if (kind == DM_INT32)
        compare_as(DM_INT32, field, vector, picks, rows, count, differs);
    else if (kind == DM_INT64 || kind == DM_DECIMAL)
        compare_as(DM_INT64, field, vector, picks, rows, count, differs);
    else if (kind == DM_STRING)
        compare_as(DM_STRING, field, vector, picks, rows, count, differs);
    else
        compare_as(kind, field, vector, picks, rows, count, differs);
}
