#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/procarray.h"
#include "utils/rel.h"

#include "table/heap_fork.h"
#include "table/marks.h"
#include "table/survey.h"

#define SMALL_STRIPE_BYTES ((uint64) 4 << 20)

/* What is worth the work. A step of a move makes a stripe of at least twice `small_rows`, unless
 * the table is busy and the effort thorough, so merging comes to an end. */
typedef struct {
    uint64 hot_rows;
    double dead_share;
    uint32 spare_marks; /* in a stripe, beyond one for each block */
    uint32 small_rows;
    uint32 small_stripes;
} Policy;

static const Policy policies[] = {[DAMSON_THRIFTY] = {.hot_rows = 10000,
                                                      .dead_share = 0.2,
                                                      .spare_marks = 200,
                                                      .small_rows = 16384,
                                                      .small_stripes = 8},
                                  [DAMSON_THOROUGH] = {.hot_rows = 1,
                                                       .dead_share = 0.05,
                                                       .spare_marks = 1,
                                                       .small_rows = 65536,
                                                       .small_stripes = 2}};

typedef struct {
    DamsonWear wear;
    uint64 *deleted;
    TransactionId horizon;
} WearCount;

static void count_mark(void *state, const DamsonMark *mark, uint64 block_start, const uint64 *rows)
{
    WearCount *count = state;
    DamsonVisibleStripe *stripe = &count->wear.rows;
    if (mark->kind == DAMSON_MARK_LOCK)
        return;
    uint32 before = stripe->deleted_count;
    uint64 *words = count->deleted + (block_start - stripe->first_row) / 64;
    for (int at = 0; at < DAMSON_BLOCK_WORDS; at++) {
        if (rows[at] != 0) {
            stripe->deleted_count += pg_popcount64(rows[at] & ~words[at]);
            words[at] |= rows[at];
        }
    }
    if (damson_is_settled(mark->stamp, count->horizon))
        count->wear.settled_marks++;
    else
        count->wear.unsettled_count += stripe->deleted_count - before;
}

DamsonWear damson_stripe_wear(Relation table, const DamsonEntry *entry, TransactionId horizon)
{
    WearCount count = {
        .wear.rows = {.file = damson_entry_file(entry), .first_row = entry->first_row},
        .deleted = palloc0(damson_block_boundary(entry->rows) / BITS_PER_BYTE),
        .horizon = horizon};
    damson_visit_marks(table, entry->first_row, entry->first_row + entry->rows - 1, NULL,
                       count_mark, &count);
    count.wear.rows.deleted = count.deleted;
    return count.wear;
}

bool damson_stripe_remains(Relation table, const DamsonEntry *surveyed)
{
    DamsonEntry entry;
    return damson_directory_find(table, surveyed->first_row, &entry) && entry.id == surveyed->id &&
           entry.deleter.fate == DAMSON_NOBODY;
}

typedef struct {
    bool is_worn;
    bool is_small;
    bool is_cluttered;
} Verdict;

static Verdict judge(Relation table, const DamsonEntry *entry, TransactionId horizon,
                     const Policy *policy)
{
    if (!damson_is_settled(entry->inserter, horizon) || entry->deleter.fate != DAMSON_NOBODY)
        return (Verdict){0};
    DamsonWear wear = damson_stripe_wear(table, entry, horizon);
    pfree(unconstify(uint64 *, wear.rows.deleted));
    if (wear.rows.deleted_count == entry->rows)
        return (Verdict){.is_worn = wear.unsettled_count == 0};

    uint64 blocks = damson_block_boundary(entry->rows) / DAMSON_COLD_ROWS_PER_BLOCK;
    return (Verdict){.is_worn = wear.rows.deleted_count - wear.unsettled_count >=
                                policy->dead_share * entry->rows,
                     .is_small =
                         entry->rows < policy->small_rows && entry->bytes < SMALL_STRIPE_BYTES,
                     .is_cluttered = wear.settled_marks >= blocks + policy->spare_marks};
}

static bool has_hot_rows(Relation table, TransactionId horizon, uint64 wanted)
{
    DamsonHotReader reader = {.table = table, .horizon = horizon};
    BlockNumber blocks = damson_heap_fork_blocks(table);
    uint64 rows = 0;
    for (BlockNumber block = 0; block < blocks && rows < wanted; block++)
        rows += damson_read_hot_block(&reader, block);
    return rows >= wanted;
}

DamsonSurvey damson_survey(Relation table, DamsonEffort effort, MemoryContext context)
{
    const Policy *policy = &policies[effort];
    TransactionId horizon = GetOldestNonRemovableTransactionId(table);
    DamsonSurvey survey = {.moves.storage = damson_storage(table)};
    DamsonMoves *moves = &survey.moves;
    if (has_hot_rows(table, horizon, policy->hot_rows))
        moves->end_block = damson_heap_fork_blocks(table);

    uint32 count;
    const DamsonEntry *entries = damson_directory_list(table, NULL, &count);
    Verdict *verdicts = palloc(count * sizeof *verdicts);
    uint32 small_count = 0;
    bool writes_a_stripe = moves->end_block > 0;
    for (uint32 at = 0; at < count; at++) {
        verdicts[at] = judge(table, &entries[at], horizon, policy);
        small_count += verdicts[at].is_small && !verdicts[at].is_worn;
        writes_a_stripe |= verdicts[at].is_worn;
    }

    /* The last stripe that the moves write may be small too. */
    bool merges = small_count + writes_a_stripe >= policy->small_stripes;
    moves->stripes = MemoryContextAlloc(context, count * sizeof *entries);
    survey.cluttered = MemoryContextAlloc(context, count * sizeof *entries);
    for (uint32 at = 0; at < count; at++) {
        if (verdicts[at].is_worn || (verdicts[at].is_small && merges))
            moves->stripes[moves->stripe_count++] = entries[at];
        else if (verdicts[at].is_cluttered)
            survey.cluttered[survey.cluttered_count++] = entries[at];
    }
    return survey;
}
