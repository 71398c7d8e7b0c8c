/* motion.h: the two ends of a Motion. A node may have either, both or neither. */
#ifndef DM_MOTION_H
#define DM_MOTION_H

#include "exec/operator.h"

/* Compiles the slice below the Motion, with a sink that sends its rows. */
void dm_compile_sender(DmSite site, const DmNode *motion);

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
