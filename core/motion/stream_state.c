#include "motion/stream_state.h"

const DmOutState dm_out_next[DM_OUT_STATE_COUNT][DM_OUT_EVENT_COUNT] = {
    [DM_OUT_OPEN] = {[DM_OUT_SEND] = DM_OUT_OPEN,
                     [DM_OUT_FINISH] = DM_OUT_FINISHING,
                     [DM_OUT_GOT_CREDIT] = DM_OUT_OPEN,
                     [DM_OUT_GOT_STOP] = DM_OUT_STOPPED},
    [DM_OUT_FINISHING] = {[DM_OUT_FINISH] = DM_OUT_FINISHING,
                          [DM_OUT_END_SENT] = DM_OUT_ENDED,
                          [DM_OUT_GOT_CREDIT] = DM_OUT_FINISHING,
                          [DM_OUT_GOT_STOP] = DM_OUT_STOPPED},
    /* Credits and a STOP may cross the END. */
    [DM_OUT_ENDED] = {[DM_OUT_FINISH] = DM_OUT_ENDED,
                      [DM_OUT_GOT_CREDIT] = DM_OUT_ENDED,
                      [DM_OUT_GOT_STOP] = DM_OUT_STOPPED},
    /* The sender may not have noticed yet, and the peer's LEAVE stops the stream again. */
    [DM_OUT_STOPPED] = {[DM_OUT_SEND] = DM_OUT_STOPPED,
                        [DM_OUT_FINISH] = DM_OUT_STOPPED,
                        [DM_OUT_GOT_STOP] = DM_OUT_STOPPED},
};

const DmInState dm_in_next[DM_IN_STATE_COUNT][DM_IN_EVENT_COUNT] = {
    [DM_IN_OPEN] = {[DM_IN_GOT_DATA] = DM_IN_OPEN,
                    [DM_IN_GOT_END] = DM_IN_ENDED,
                    [DM_IN_STOP] = DM_IN_STOPPING},
    [DM_IN_ENDED] = {[DM_IN_GOT_LEAVE] = DM_IN_ENDED, [DM_IN_STOP] = DM_IN_ENDED},
    [DM_IN_STOPPING] = {[DM_IN_GOT_DATA] = DM_IN_STOPPING,
                        [DM_IN_GOT_END] = DM_IN_ENDED,
                        [DM_IN_STOP] = DM_IN_STOPPING,
                        [DM_IN_STOP_SENT] = DM_IN_STOPPED},
    /* Messages and an END may cross the STOP. */
    [DM_IN_STOPPED] = {[DM_IN_GOT_DATA] = DM_IN_STOPPED,
                       [DM_IN_GOT_END] = DM_IN_ENDED,
                       [DM_IN_GOT_LEAVE] = DM_IN_STOPPED,
                       [DM_IN_STOP] = DM_IN_STOPPED},
};
