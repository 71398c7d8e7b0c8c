#include "exec/join_merge.h"

#include "exec/join_index.h"

#define PAGES_PER_RANGE 16
#define MOST_RANGES 256

typedef struct {
    int64_t key;
    char *row;
} Entry;

typedef struct {
    Entry *entries;
    uint64_t count;
} Run;

struct DmMerge {
    Run *pages;
    uint32_t page_count;
    int64_t *starts; /* the least key of each range */
    uint32_t range_count;
    Run merged;
};

DmMerge *dm_merge_begin(DmRowStore pages, DmArena *arena)
{
    DmMerge *merge = DM_NEW(arena, DmMerge);
    merge->pages = DM_NEW_ARRAY(arena, Run, pages.count);
    merge->page_count = pages.count;
    for (uint32_t page = 0; page < pages.count; page++)
        merge->pages[page].entries = DM_ARRAY(arena, Entry, pages.items[page].count);
    return merge;
}

static uint64_t end_of_ascent(Run run, uint64_t first)
{
    uint64_t end = DM_MIN(first + 1, run.count);
    while (end < run.count && run.entries[end - 1].key <= run.entries[end].key)
        end++;
    return end;
}

/* Merges neighbouring ascents until one is left, which takes a single look if it is sorted. */
static void sort_run(Run run, DmArena *scratch)
{
    Entry *spare = NULL;
    while (end_of_ascent(run, 0) < run.count) {
        spare = spare ? spare : DM_ARRAY(scratch, Entry, run.count);
        for (uint64_t filled = 0; filled < run.count;) {
            uint64_t left = filled;
            uint64_t middle = end_of_ascent(run, left);
            uint64_t end = end_of_ascent(run, middle);
            for (uint64_t right = middle; filled < end; filled++) {
                bool takes_left = right == end || (left < middle &&
                                                   run.entries[left].key <= run.entries[right].key);
                spare[filled] = run.entries[takes_left ? left++ : right++];
            }
        }
        memcpy(run.entries, spare, run.count * sizeof *spare);
    }
}

void dm_merge_add_page(DmMerge *merge, uint32_t page, const DmVector *key, char *const *rows,
                       const DmRow *picks, uint32_t count, DmArena *scratch)
{
    Run *run = &merge->pages[page];
    bool is_narrow = key->type.kind == DM_INT32;
    for (uint32_t at = 0; at < count; at++)
        run->entries[at] =
            (Entry){dm_integer_at(key->values, is_narrow, picks[at]), rows[picks[at]]};
    run->count = count;
    sort_run(*run, scratch);
}

uint32_t dm_merge_cut_ranges(DmMerge *merge, DmArena *arena)
{
    Run firsts = {DM_ARRAY(arena, Entry, merge->page_count), 0};
    for (const Run *page = merge->pages; page < merge->pages + merge->page_count; page++) {
        if (page->count > 0)
            firsts.entries[firsts.count++] = page->entries[0];
        merge->merged.count += page->count;
    }
    sort_run(firsts, arena);
    merge->merged.entries = DM_ARRAY(arena, Entry, merge->merged.count);
    merge->range_count =
        (uint32_t) DM_MIN((firsts.count + PAGES_PER_RANGE - 1) / PAGES_PER_RANGE, MOST_RANGES);
    merge->starts = DM_ARRAY(arena, int64_t, merge->range_count);
    for (uint32_t range = 0; range < merge->range_count; range++)
        merge->starts[range] = firsts.entries[range * firsts.count / merge->range_count].key;
    return merge->range_count;
}

/* The first of the entries from `low` up to `high` that is not below the key, or `high`. */
static uint64_t search(const Entry *entries, uint64_t low, uint64_t high, int64_t key)
{
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        bool is_below = entries[middle].key < key;
        low = is_below ? middle + 1 : low;
        high = is_below ? high : middle;
    }
    return low;
}

static uint64_t rows_before(const DmMerge *merge, Run page, uint32_t range)
{
    if (range == merge->range_count || page.count == 0 ||
        page.entries[page.count - 1].key < merge->starts[range])
        return page.count;
    return page.entries[0].key >= merge->starts[range]
               ? 0
               : search(page.entries, 0, page.count, merge->starts[range]);
}

bool dm_merge_range(DmMerge *merge, uint32_t range, DmArena *scratch)
{
    Run own = {merge->merged.entries, 0};
    for (uint32_t page = 0; page < merge->page_count; page++)
        own.entries += rows_before(merge, merge->pages[page], range);
    for (const Run *page = merge->pages; page < merge->pages + merge->page_count; page++) {
        uint64_t first = rows_before(merge, *page, range);
        uint64_t count = rows_before(merge, *page, range + 1) - first;
        memcpy(own.entries + own.count, page->entries + first, count * sizeof(Entry));
        own.count += count;
    }
    sort_run(own, scratch);
    bool has_chains = false;
    for (const Entry *entry = own.entries; entry < own.entries + own.count; entry++) {
        bool repeats = entry + 1 < own.entries + own.count && entry[1].key == entry->key;
        ((DmJoinRow *) entry->row)->next = repeats ? entry[1].row : NULL;
        has_chains |= repeats;
    }
    return has_chains;
}

/* Doubles its stride, so that a near key takes a step or two and a far one no long walk. */
static uint64_t advance(Run run, uint64_t cursor, int64_t key)
{
    uint64_t stride = 1;
    for (; cursor + stride <= run.count && run.entries[cursor + stride - 1].key < key; stride *= 2)
        cursor += stride;
    return search(run.entries, cursor, DM_MIN(cursor + stride - 1, run.count), key);
}

uint32_t dm_merge_find(const DmMerge *merge, const DmVector *key, DmRow *picks, uint32_t count,
                       char **chains)
{
    Run run = merge->merged;
    bool is_narrow = key->type.kind == DM_INT32;
    uint64_t cursor = 0;
    int64_t previous = INT64_MIN;
    uint32_t found = 0;
    for (uint32_t at = 0; at < count; at++) {
        int64_t value = dm_integer_at(key->values, is_narrow, picks[at]);
        cursor =
            value < previous ? search(run.entries, 0, cursor, value) : advance(run, cursor, value);
        previous = value;
        if (cursor < run.count && run.entries[cursor].key == value) {
            picks[found] = picks[at];
            chains[found++] = run.entries[cursor].row;
        }
    }
    return found;
}
