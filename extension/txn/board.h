/* board.h: the coordinator's run, and where its sessions post their transactions' states, in shared
 * memory. Nothing here raises an error. */
#ifndef DAMSON_BOARD_H
#define DAMSON_BOARD_H

#include "txn/states.h"

/* A transaction that has used the segments. */
typedef struct {
    int pid; /* 0 if there is none */
    DamsonState state;
    uint64 xid;   /* once it commits */
    int delegate; /* the segment, in the states of a delegated commit */
} DamsonPost;

void damson_reserve_board(void);

/* Not on a standby. */
uint64 damson_current_run(void);

void damson_post(const DamsonPost *post);
bool damson_has_posted(void);

/* `number` is below MaxBackends. */
DamsonPost damson_read_post(int number);

#endif
