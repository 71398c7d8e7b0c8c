/* rows.h: rows held side by side, for the operators that look them up or sort them.
 *
 * Ownership: rows live in their store's arena, with all that they point to.
 * Threads:   a store belongs to one. Many may store or load one field of different rows. */
#ifndef DM_ROWS_H
#define DM_ROWS_H

#include "base/list.h"
#include "vector/vector.h"

typedef struct {
    DmType type;
    uint32_t offset;
    uint32_t null_offset;
    atomic_bool has_nulls; /* in any row so far */
} DmField;

typedef struct {
    DM_LIST(DmField) fields;
    uint32_t row_bytes;
} DmLayout;

/* Returns the field's position. */
uint32_t dm_layout_add(DmLayout *layout, DmType type, DmArena *arena);

/* Places the fields after the operator's own `header_bytes`, a multiple of 8. */
void dm_layout_finish(DmLayout *layout, uint32_t header_bytes);

typedef struct {
    char *rows;
    uint32_t count;
    uint32_t capacity; /* at most DM_BATCH_ROWS */
    uint32_t home;     /* of the worker that filled it */
} DmPage;

typedef DM_LIST(DmPage) DmRowStore;

void dm_row_store_grow(DmRowStore *store, uint32_t row_bytes, DmArena *arena);

/* Room for one row, not initialized. */
static inline char *dm_row_store_add(DmRowStore *store, uint32_t row_bytes, DmArena *arena)
{
    if (DM_UNLIKELY(store->count == 0 || store->items[store->count - 1].count ==
                                             store->items[store->count - 1].capacity))
        dm_row_store_grow(store, row_bytes, arena);
    DmPage *page = &store->items[store->count - 1];
    return page->rows + (size_t) page->count++ * row_bytes;
}

char **dm_row_store_add_many(DmRowStore *store, uint32_t row_bytes, uint32_t count, DmArena *arena,
                             DmArena *scratch);
char **dm_page_rows(const DmPage *page, uint32_t row_bytes, DmArena *scratch);

/* Copies the selected values, of exactly the field's type, into rows[0] to rows[count - 1].
 * Without an `arena`, the rows point to what the vector does. */
void dm_rows_store(DmField *field, const DmVector *vector, const DmRow *selection,
                   char *const *rows, uint32_t count, DmArena *arena);

/* The result points to what the rows point to. */
DmVector dm_rows_load(const DmField *field, char *const *rows, uint32_t count, DmArena *scratch);

/* A copy of the row, and of all that it points to. */
char *dm_row_copy(const DmLayout *layout, const char *row, DmArena *arena);

/* Sets differs[i] to 1 unless rows[i] holds the value at picks[i]. NULL equals NULL. */
void dm_rows_compare(const DmField *field, const DmVector *vector, const DmRow *picks,
                     char *const *rows, uint32_t count, uint8_t *differs);

#endif
