/* crew_talk.c: rounds in which each segment of an operator's crew sends one message to all. */
#include "exec/motion.h"

void dm_tell_crew(DmOperator *op, DmWorker *worker, uint32_t channel, const DmBuffer *message)
{
    for (uint32_t member = 0; member < op->node->crew.segment_count; member++)
        dm_send(op, worker, channel, dm_crew_node(op->node->crew, member), message);
}

bool dm_has_heard_from_crew(const DmOperator *op, uint32_t channel)
{
    for (uint32_t member = 0; member < op->node->crew.segment_count; member++) {
        if (!dm_mesh_has_message(dm_query_mesh(op->query), channel,
                                 dm_crew_node(op->node->crew, member)))
            return false;
    }
    return true;
}

DmMessage *dm_hear_from(const DmOperator *op, uint32_t channel, uint32_t member)
{
    DmMesh *mesh = dm_query_mesh(op->query);
    DmMessage *message = dm_mesh_receive(mesh, channel, dm_crew_node(op->node->crew, member));
    DmError error;
    if (!message && dm_mesh_failed(mesh, &error))
        dm_throw(&error);
    assert(message);
    return message;
}
