/* segment_facts.h: what the coordinator knows of each segment's restarts and promotions, in
 * shared memory. Invariants 14, 15 and 22. Only the last function raises errors. */
#ifndef DAMSON_SEGMENT_FACTS_H
#define DAMSON_SEGMENT_FACTS_H

typedef struct {
    uint64 fence;
    uint64 forgotten; /* it may have lost the map's entries up to this xid */
    uint32 timeline;  /* the latest that has answered for it */
} DamsonSegmentFacts;

void damson_reserve_segment_facts(void);

DamsonSegmentFacts damson_segment_facts(int segment);

/* Before a segment is asked to enlist the transaction. */
void damson_note_writer(int segment, uint64 xid);
void damson_raise_fence(int segment);

/* Of the server that this session has greeted. An earlier timeline than the last changes no fact.
 */
void damson_note_epoch(int segment, uint64 epoch);

/* Before a new server takes the number: it has forgotten nothing. */
void damson_note_new_segment(int segment);

/* Closes the session's connection, and raises, if a later timeline has answered since. */
void damson_refuse_replaced_server(int segment);

#endif
