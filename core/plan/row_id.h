/* row_id.h: a row's address in the cluster, as one bigint: its segment, then its place there. */
#ifndef DM_ROW_ID_H
#define DM_ROW_ID_H

#include "base/base.h"

#define DM_ROW_PLACE_BITS 39

/* What a scan's definition names as its source to get the row id, or the segment's number. */
#define DM_ROW_ID_SOURCE UINT32_MAX
#define DM_SEGMENT_ID_SOURCE (UINT32_MAX - 1)

static inline bool dm_source_is_stored(uint32_t source)
{
    return source < DM_SEGMENT_ID_SOURCE;
}

/* 0 on a node without segments. */
static inline uint32_t dm_row_segment(int64_t row_id)
{
    return (uint32_t) (row_id >> DM_ROW_PLACE_BITS);
}

#endif
