/* stripe_writer.h: turns rows into the bytes of one stripe.
 *
 * Ownership: the writer copies what it is given, and holds memory of its own until it is freed.
 * Threads:   one at a time.
 * Failure:   after an error the writer is fit only to be freed. */
#ifndef DM_STRIPE_WRITER_H
#define DM_STRIPE_WRITER_H

#include "stripe/sketch.h"
#include "vector/vector.h"

typedef struct {
    uint32_t id; /* PostgreSQL's attribute number */
    DmType type;
} DmStripeColumn;

typedef struct DmStripeWriter DmStripeWriter;

/* `stripe_id` is stored, so that a file in another's place is noticed. There may be no columns. */
DmStripeWriter *dm_stripe_writer_create(uint64_t stripe_id, const DmStripeColumn *columns,
                                        uint32_t column_count);
void dm_stripe_writer_add(DmStripeWriter *writer, const DmVector *vectors, uint32_t count);

/* Encodes the rows that the open group has. The next row starts a new one. */
void dm_stripe_writer_end_group(DmStripeWriter *writer);

/* Copies in the groups of a writer that has the same columns and no open group. That is how other
 * threads share the encoding. */
void dm_stripe_writer_append(DmStripeWriter *writer, const DmStripeWriter *groups);

uint32_t dm_stripe_writer_rows(const DmStripeWriter *writer);

/* Whether the stripe has as many rows or bytes as it should. It then takes no more. */
bool dm_stripe_writer_is_full(const DmStripeWriter *writer);

/* The whole file, which lives as long as the writer. */
const char *dm_stripe_writer_finish(DmStripeWriter *writer, size_t *bytes);
void dm_stripe_writer_free(DmStripeWriter *writer);

#endif
