/* scan_bounds.h: skips a whole partition, from what its bound says about its rows. */
#ifndef DM_SCAN_BOUNDS_H
#define DM_SCAN_BOUNDS_H

#include "exec/scan_filter.h"

/* A filter that no row within the scan's bounds can pass, or NULL. */
const DmScanFilter *dm_filter_beyond_bounds(const DmOperator *scan, DmWorker *worker,
                                            DmScanFilters filters);

#endif
