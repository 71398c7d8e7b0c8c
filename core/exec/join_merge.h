/* join_merge.h: a merge join's directory: its build rows in the order of their first key.
 *
 * Each load of a table is sorted by itself and hot rows not at all, so pages are sorted first,
 * which mostly finds nothing to do, and then merged, a range of keys to a task. A probe batch moves
 * one cursor through the result. Disorder on either side costs time, and never a match.
 *
 * Ownership: everything lives in the arena that it began in.
 * Threads:   one begins; many add pages; one cuts ranges; many merge; then many find. */
#ifndef DM_JOIN_MERGE_H
#define DM_JOIN_MERGE_H

#include "exec/rows.h"

typedef struct DmMerge DmMerge;

DmMerge *dm_merge_begin(DmRowStore pages, DmArena *arena);

/* Takes the picked ones of a page's rows. `key` is integral, and not NULL in those. */
void dm_merge_add_page(DmMerge *merge, uint32_t page, const DmVector *key, char *const *rows,
                       const DmRow *picks, uint32_t count, DmArena *scratch);

/* Returns the number of ranges. */
uint32_t dm_merge_cut_ranges(DmMerge *merge, DmArena *arena);

/* Chains the rows of equal keys, and returns whether there were any. */
bool dm_merge_range(DmMerge *merge, uint32_t range, DmArena *scratch);

/* Keeps the picked rows whose key is there, each with the first row of its chain. */
uint32_t dm_merge_find(const DmMerge *merge, const DmVector *key, DmRow *picks, uint32_t count,
                       char **chains);

#endif
