/* vector.h: one column of up to DM_BATCH_ROWS rows.
 *
 * Vectors are always dense: a filter gathers its survivors rather than pass a selection on, so
 * each kernel is one straight loop.
 *
 * Ownership: a vector is a view and owns nothing. Results are allocated in the given arena, and
 *            may share the input's memory unless a function says that it copies.
 * Threads:   nothing here has state. */
#ifndef DM_VECTOR_H
#define DM_VECTOR_H

#include "base/arena.h"
#include "vector/type.h"

#define DM_BATCH_ROWS 2048

/* A row's position in a batch. A selection is an ascending array of them; NULL selects all. */
typedef uint16_t DmRow;

typedef struct {
    /* Where a plan says DM_NUMERIC, a vector may say DM_DECIMAL, of any scale. */
    DmType type;
    /* A NULL row holds some harmless value of its kind, which kernels may read but must not raise
     * errors about. */
    const void *values;
    const uint8_t *nulls; /* 0 or 1 for each row; NULL if no row is NULL */
    /* A hint that may be dropped: among vectors with one dictionary_id, rows with equal codes
     * have equal values. Absent (NULL) whenever `nulls` is present. */
    const uint16_t *codes;
    uint32_t code_count;
    uint64_t dictionary_id;
} DmVector;

static inline bool dm_vector_is_null(const DmVector *vector, uint32_t row)
{
    return vector->nulls && vector->nulls[row];
}

static inline const void *dm_vector_at(const DmVector *vector, uint32_t row)
{
    return (const char *) vector->values + (size_t) row * dm_kind_bytes(vector->type.kind);
}

/* `rows` may repeat and be in any order. Keeps the codes. */
DmVector dm_vector_gather(const DmVector *vector, const DmRow *rows, uint32_t count,
                          DmArena *arena);

/* The rows from `first` on, without copying. */
DmVector dm_vector_skip(const DmVector *vector, uint32_t first);

/* `count` times `value`, or NULLs if `value` is NULL. */
DmVector dm_vector_repeat(DmType type, const DmValue *value, uint32_t count, DmArena *arena);

/* Copies the rows and all that they point to. Drops the codes. */
DmVector dm_vector_copy(const DmVector *vector, uint32_t count, DmArena *arena);

/* Gives a vector exactly its planned type, by widening decimals that stand in for numerics. */
DmVector dm_vector_conform(const DmVector *vector, DmType type, uint32_t count, DmArena *arena);

/* The inverse, for speed: decimals, if all the numerics have one scale and fit; else the input. */
DmVector dm_vector_narrow(const DmVector *vector, uint32_t count, DmArena *arena);

/* Copies what `value` points to, if anything, and makes it point at the copy. */
void dm_value_keep(DmKind kind, void *value, DmArena *arena);

/* PostgreSQL's order for two values of one type, neither NULL: negative, zero or positive. */
int dm_value_compare(DmKind kind, const void *a, const void *b);

#endif
