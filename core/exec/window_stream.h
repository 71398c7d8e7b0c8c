/* window_stream.h: a window's values for partitions of any size, in memory that does not grow.
 *
 * The first pass takes the rows in order, and numbers their partitions and groups of peers. DmRanks
 * and running aggregates are then known. For anything else it writes the rows to a tape, and the
 * aggregates to another: one result for each *unit* of rows that share a frame. The host makes its
 * results from the first tape. The second pass reads the rows again, beside a cursor on the results
 * and one for each lag or lead. */
#ifndef DM_WINDOW_STREAM_H
#define DM_WINDOW_STREAM_H

#include "exec/tape.h"
#include "exec/window.h"

typedef struct {
    int64_t partition; /* of the row before */
    int64_t peer;
    int64_t row_number;
    int64_t rank;
    int64_t dense_rank;
} DmRanks;

struct DmWindowStream {
    DmWindow *window;
    DmArena *arena;
    /* Each batch uses one, and finds in the other what the one before has left. */
    DmArena *batch_arenas[2];
    uint64_t batch_count;
    const char *last_row; /* NULL at first */
    char *last_state;
    int64_t partition; /* of the last row; they count from 0 */
    int64_t peer;
    DmRanks ranks;

    DmTapeWriter rows; /* the input's columns, then each row's partition and group of peers */
    DmTapeWriter results;
    DM_LIST(DmType) row_types;
    DM_LIST(DmType) result_types;
};

static inline bool dm_is_on_results_tape(const DmNode *node, const DmDefinition *definition)
{
    return dm_node_has_host_stage(node) || definition->source < DM_ROW_NUMBER;
}

/* Each sets some of the worker's columns, for the next rows. `results` has a vector for each column
 * of the results' tape, and `picks` is NULL if each row has a result of its own. */
void dm_window_set_ranks(DmWindowStream *stream, DmWorker *worker, const int64_t *partitions,
                         const int64_t *peers, uint32_t count, DmArena *scratch);
void dm_window_set_results(const DmWindowStream *stream, DmWorker *worker, const DmVector *results,
                           const DmRow *picks, uint32_t count, DmArena *scratch);

/* window_replay.c. The first writes the host's results, and the second emits the rows. */
void dm_window_ask_host(DmWindowStream *stream, DmWorker *worker, DmTape rows);
void dm_window_replay(DmWindowStream *stream, DmWorker *worker, DmTape rows, DmTape results);

#endif
