/* hot_keys.h: keeps a hot join key from sending most of the probe rows to one segment.
 *
 * The sender of the probe side samples its rows. When one key has too large a share, it asks the
 * key's owner for the matches, and from then on joins such rows where they are. Segments need not
 * agree on what is hot, because:
 * 1. Each probe row meets all of its matches exactly once, either at the owner or here.
 * 2. The row that prompted the question still goes to the owner. So if keys alone decide a match,
 *    the owner knows which of its build rows have one.
 * 3. An owner may refuse, as it does if its table has spilled, or never answer; the rows then keep
 * going to it.
 *
 * Ownership: copied matches live in this operator's arenas until the probe side ends.
 * Threads:   any worker asks and probes; one at a time answers and stores. */
#ifndef DM_HOT_KEYS_H
#define DM_HOT_KEYS_H

#include "exec/join_table.h"

typedef struct DmHotKeys DmHotKeys;

/* The rows of a batch that stay, each with the first of its matches or NULL. */
typedef struct {
    DmRow *rows;
    char **chains;
    uint32_t count;
} DmStayingRows;

/* Compiles the probe side of the join that consumes at `site`. Its top is a Motion. */
void dm_compile_with_hot_keys(DmSite site, DmJoinTable *table);

/* For the Motion's sender, in this order for each batch. The first takes the rows' placement
 * hashes, leaves alone those with a flag in `goes_to_all`, and may ask about keys. The second
 * spoils the worker's columns, as dm_emit does. */
DmStayingRows dm_hot_keys_sort_out(DmHotKeys *hot, DmWorker *worker, const uint64_t *hashes,
                                   const uint8_t *goes_to_all, uint32_t count, DmArena *scratch);
void dm_hot_keys_join(DmHotKeys *hot, DmWorker *worker, DmStayingRows staying, DmArena *scratch);

/* Whether an answer is due. A sender that waits for it sends no more such rows meanwhile. */
bool dm_hot_keys_are_awaited(DmHotKeys *hot);

#endif
