/* spill_file.h: a query's temporary files, as places for compressed chunks of bytes.
 *
 * Each worker has a file, made when it is first needed. The files have no names, so that the kernel
 * removes them however the process ends. The room of a freed chunk is used again.
 *
 * Ownership: extents belong to the DmSpill, and last until they are freed or it is closed.
 * Threads:   a worker calls in its own name, on any extent. So may the host, while that
 *            worker waits for it.
 * Failure:   raises PostgreSQL's errors for a full disk and for temp_file_limit. */
#ifndef DM_SPILL_FILE_H
#define DM_SPILL_FILE_H

#include "exec/query.h"

#define DM_DISK_FULL "53100"
#define DM_TEMP_FILE_LIMIT "53400"

typedef struct DmSpill DmSpill;

/* Where one chunk is. */
typedef struct DmSpillExtent {
    struct DmSpillExtent *next; /* for its user */
    uint64_t offset;
    uint64_t bytes;
    uint64_t stored_bytes; /* equal to `bytes` if it is not compressed */
    uint32_t file;
    uint32_t size_class;
} DmSpillExtent;

/* Lives in the plan's arena, and holds nothing else until something is written. */
DmSpill *dm_spill_create(const DmQueryConfig *config, DmBudget *budget);
void dm_spill_close(DmSpill *spill);

DmSpillExtent *dm_spill_write(DmSpill *spill, uint32_t worker, const char *data, size_t bytes);

/* Fills `data`, which has room for the extent's `bytes`. */
void dm_spill_read(DmSpill *spill, uint32_t worker, const DmSpillExtent *extent, char *data);

/* Frees a chain of extents, which ends with `last`. */
void dm_spill_free(DmSpill *spill, DmSpillExtent *first, const DmSpillExtent *last);

/* The size of all its files. */
uint64_t dm_spill_file_bytes(const DmSpill *spill);

#endif
