/* motion.h: the two ends of a Motion. A node may have either, both or neither. */
#ifndef DM_MOTION_H
#define DM_MOTION_H

#include "base/bytes.h"
#include "exec/operator.h"

/* Compiles the slice below the Motion, with a sink that sends its rows. */
void dm_compile_sender(DmSite site, const DmNode *motion);

/* Whether `node` is a broadcast that outgrew its limit, or a standby Motion for one. The answer is
 * final once the broadcast has been received. */
bool dm_has_overflowed(const DmQuery *query, const DmNode *node);

/* A vector in a form for other nodes, and the reverse. Only local types need the host. */
DmVector dm_export(DmWorker *worker, DmType type, const DmVector *values, uint32_t count,
                   DmArena *scratch);
DmVector dm_import(DmWorker *worker, DmType type, const DmVector *values, uint32_t count,
                   DmArena *scratch);

/* Counts the bytes for `op`. */
void dm_send(DmOperator *op, DmWorker *worker, uint32_t channel, uint32_t receiver,
             const DmBuffer *message);

/* The second is for a phase's `may_end`. Once it holds, the third gives each member's message,
 * which the caller releases. */
void dm_tell_crew(DmOperator *op, DmWorker *worker, uint32_t channel, const DmBuffer *message);
bool dm_has_heard_from_crew(const DmOperator *op, uint32_t channel);
DmMessage *dm_hear_from(const DmOperator *op, uint32_t channel, uint32_t member);

static inline DmReader dm_message_reader(const DmMessage *message)
{
    return (DmReader){message->data, message->bytes, "a message from another node"};
}

/* The mesh's number for a member of a crew. */
static inline uint32_t dm_crew_node(DmCrew crew, uint32_t member)
{
    return crew.segment_count == 0 ? 0 : crew.first_segment + member + 1;
}

static inline uint32_t dm_crew_size(DmCrew crew)
{
    return DM_MAX(crew.segment_count, 1);
}

#endif
