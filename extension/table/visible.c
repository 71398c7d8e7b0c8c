#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/predicate.h"

#include "table/marks.h"
#include "table/visible.h"

typedef struct {
    DamsonVisibleStripe *stripe; /* the marks come in order, so this only moves on */
    DamsonVisibleStripe *last;
    bool (*deletes)(DamsonStamp stamp);
} Tally;

static uint64 end_of(const DamsonVisibleStripe *stripe)
{
    return stripe->first_row + stripe->file.rows;
}

static void apply_mark(void *state, const DamsonMark *mark, uint64 block_start, const uint64 *rows)
{
    Tally *tally = state;
    while (tally->stripe < tally->last && block_start >= end_of(tally->stripe))
        tally->stripe++;
    DamsonVisibleStripe *stripe = tally->stripe;
    if (block_start < stripe->first_row || block_start >= end_of(stripe) ||
        mark->kind == DAMSON_MARK_LOCK || (tally->deletes && !tally->deletes(mark->stamp)))
        return;

    if (stripe->deleted == NULL)
        stripe->deleted = palloc0(damson_block_boundary(stripe->file.rows) / BITS_PER_BYTE);
    uint64 *words = unconstify(uint64 *, stripe->deleted) + (block_start - stripe->first_row) / 64;
    for (int at = 0; at < DAMSON_BLOCK_WORDS; at++) {
        if (rows[at] != 0) {
            stripe->deleted_count += pg_popcount64(rows[at] & ~words[at]);
            words[at] |= rows[at];
        }
    }
}

DamsonVisibleStripe *damson_stripes_less_marked(Relation table, const DamsonEntry *entries,
                                                uint32 count, Snapshot snapshot,
                                                bool (*deletes)(DamsonStamp stamp))
{
    DamsonVisibleStripe *stripes = palloc(count * sizeof *stripes);
    for (uint32 at = 0; at < count; at++)
        stripes[at] = (DamsonVisibleStripe){.file = damson_entry_file(&entries[at]),
                                            .first_row = entries[at].first_row};
    if (count > 0) {
        Tally tally = {.stripe = stripes, .last = &stripes[count - 1], .deletes = deletes};
        damson_visit_marks(table, stripes->first_row, end_of(tally.last) - 1, snapshot, apply_mark,
                           &tally);
    }
    return stripes;
}

DamsonVisibleStripe *damson_visible_rows(Relation table, Snapshot snapshot, uint32 *stripe_count)
{
    PredicateLockRelation(table, snapshot);
    DamsonEntry *entries = damson_directory_list(table, snapshot, stripe_count);
    DamsonVisibleStripe *stripes =
        damson_stripes_less_marked(table, entries, *stripe_count, snapshot, NULL);
    pfree(entries);
    return stripes;
}
