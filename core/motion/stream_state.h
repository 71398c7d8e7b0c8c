/* stream_state.h: the two ends of a stream, as tables of the next state. A blank cell is illegal.
 */
#ifndef DM_STREAM_STATE_H
#define DM_STREAM_STATE_H

typedef enum {
    DM_OUT_ILLEGAL, /* also the state of a stream that the channel does not have */
    DM_OUT_OPEN,
    DM_OUT_FINISHING, /* END goes out after the queue */
    DM_OUT_ENDED,
    DM_OUT_STOPPED,
    DM_OUT_STATE_COUNT
} DmOutState;

typedef enum {
    DM_OUT_SEND,
    DM_OUT_FINISH,
    DM_OUT_END_SENT,
    DM_OUT_GOT_CREDIT,
    DM_OUT_GOT_STOP,
    DM_OUT_EVENT_COUNT
} DmOutEvent;

typedef enum {
    DM_IN_ILLEGAL, /* likewise */
    DM_IN_OPEN,
    DM_IN_ENDED,
    DM_IN_STOPPING, /* STOP is yet to go out */
    DM_IN_STOPPED,
    DM_IN_STATE_COUNT
} DmInState;

typedef enum {
    DM_IN_GOT_DATA,
    DM_IN_GOT_END,
    DM_IN_GOT_LEAVE,
    DM_IN_STOP,
    DM_IN_STOP_SENT,
    DM_IN_EVENT_COUNT
} DmInEvent;

extern const DmOutState dm_out_next[DM_OUT_STATE_COUNT][DM_OUT_EVENT_COUNT];
extern const DmInState dm_in_next[DM_IN_STATE_COUNT][DM_IN_EVENT_COUNT];

#endif
