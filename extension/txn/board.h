/* board.h: what the coordinator's sessions and its monitor share. Nothing here raises an error. */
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

typedef struct {
    uint64 fence;
    uint64 forgotten; /* it may have lost the map's entries up to this xid */
    uint32 timeline;  /* the latest that has answered for it */
} DamsonSegmentFacts;

void damson_reserve_board(void);

/* Not on a standby. */
uint64 damson_current_run(void);

void damson_post(const DamsonPost *post);
bool damson_has_posted(void);

/* `number` is below MaxBackends. */
DamsonPost damson_read_post(int number);

DamsonSegmentFacts damson_segment_facts(int segment);

/* Before a segment is asked to enlist the transaction. */
void damson_note_writer(int segment, uint64 xid);
void damson_raise_fence(int segment);

/* Ignores one of an earlier timeline than the last. */
void damson_note_epoch(int segment, uint64 epoch);

/* Before a new server takes the number: it has forgotten nothing. */
void damson_note_new_segment(int segment);

/* No segment holds a committed transaction prepared that is below this xid or of another run. 0 if
 * that is not known yet. */
uint64 damson_settled_below(void);
void damson_set_settled_below(uint64 xid);

/* The WAL up to here is flushed and on the standby, or can be lost without harm. It only grows. */
uint64 damson_secured_end(void);
void damson_extend_secured(uint64 end);

/* For a statement that needs a database to itself. For a while, the monitor then keeps no
 * connection for as long as such a statement waits. */
void damson_hurry_monitor(void);
bool damson_monitor_is_hurried(void);

typedef enum { DAMSON_NO_CALL, DAMSON_CALL_SOON, DAMSON_CALL_NOW } DamsonCall;

void damson_call_monitor(DamsonCall call);

/* For the monitor. Returns the most urgent call since the last time. */
DamsonCall damson_take_monitor_call(void);

#endif
