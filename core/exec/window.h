/* window.h: what a window's parts share. window.c sorts the rows. window_stretch.c computes the
 * values if whole partitions are in memory, and window_stream.c if they come a batch at a time. */
#ifndef DM_WINDOW_H
#define DM_WINDOW_H

#include "exec/accumulator.h"
#include "exec/ordering.h"

typedef struct DmWindowStream DmWindowStream;

typedef struct {
    DmOperator base;
    DmOrdering *ordering;
    DmLayout layout; /* of the aggregates' states */
    DmAccumulators accumulators;
    char *blank_state;
    atomic_bool has_spilled;
    uint64_t task_room_bytes;
    /* If it keeps no rows. The query's lock guards the flag, and the flag the stream. */
    bool is_taken;
    DmWindowStream *stream;
} DmWindow;

/* Rows in order. */
typedef struct {
    DmWindow *window;
    DmWorker *worker;
    DmArena *arena;
    char **rows;
    uint32_t count;
    int32_t *partitions; /* for each row, a number that counts up from 0 */
    int32_t *peers;      /* the same for its group of peers */
    uint32_t *partition_starts;
    uint32_t *peer_starts;
} DmStretch;

/* For two rows that agree on so many keys of the node's order. */
static inline bool dm_share_partition(const DmNode *node, uint32_t equal_keys)
{
    return equal_keys >= node->keys.count;
}

static inline bool dm_are_peers(const DmNode *node, uint32_t equal_keys)
{
    return equal_keys + 1 >= node->order.count;
}

/* Where a column is among the input's. */
uint32_t dm_window_position(const DmWindow *window, DmColumn column);

/* About what creating and finishing a stretch takes, apart from its rows. */
uint64_t dm_stretch_bytes(const DmWindow *window, uint32_t count);
DmStretch *dm_stretch_create(DmWindow *window, DmWorker *worker, char **rows, uint32_t count,
                             DmArena *arena);

/* The aggregates' state for each row's frame. `first_state` holds the rows of the first partition
 * that came before the stretch, and is changed; it may be NULL. */
char **dm_stretch_states(const DmStretch *stretch, char *first_state);

/* Emits a stretch of whole partitions. */
void dm_stretch_finish(const DmStretch *stretch);

/* Whether a row's values depend on later rows, or on the host. If not, a stream emits the rows as
 * they are added, any worker may add them, and it need not be finished. */
bool dm_window_needs_two_passes(const DmWindow *window);

DmWindowStream *dm_window_stream_open(DmWindow *window, DmWorker *worker);
void dm_window_stream_add(DmWindowStream *stream, DmWorker *worker, char **rows, uint32_t count);
void dm_window_stream_finish(DmWindowStream *stream, DmWorker *worker);

#endif
