/* query.h: runs one node's part of a plan on worker threads.
 *
 * The host's thread never runs an operator. It sleeps on a descriptor, and wakes to take result
 * rows, to evaluate what only the host can, and to learn how the query ended.
 *
 * Ownership: the query lives in its plan's arena, and must be destroyed before that is released.
 * Threads:   the host's thread only. */
#ifndef DM_QUERY_H
#define DM_QUERY_H

#include "base/bytes.h"
#include "exec/trace.h"
#include "motion/mesh.h"
#include "plan/plan.h"
#include "share/tenancy.h"
#include "stripe/stripe.h"

typedef struct {
    int64_t first_row_id;
    const uint64_t *deleted; /* a bit for each row, and a spare word; NULL if none is set */
} DmStripeRows;

/* What a query sees of a table on this node. */
typedef struct {
    const DmStripeFile *files;
    uint32_t count;
    const DmStripeRows *rows; /* one for each file */
    uint32_t hot_page_count;
} DmTableFiles;

typedef struct {
    DmPlan *plan;    /* bound */
    int32_t segment; /* -1 on the coordinator */
    uint32_t thread_count;
    uint64_t memory_limit_bytes; /* operators spill to stay within it */
    uint64_t spare_bytes;        /* what cannot spill may take this much more */
    const char *spill_folder;    /* is made if it is missing */
    uint64_t spill_limit_bytes;  /* of all the query's files */
    uint64_t hash_seed;          /* should be unknown to whoever chose the data */
    bool is_timed;
    const DmTableFiles *tables; /* indexed by the scans' sources */
    DmMeshConfig mesh;          /* only the token and the addresses; unused without Motions */
    DmTenancy tenancy;
    bool is_traced;
} DmQueryConfig;

typedef enum {
    DM_HOST_EVALUATE, /* `expr`, over `args` */
    DM_HOST_EXPORT,   /* args[0], which has a local type, to a form for other nodes */
    DM_HOST_IMPORT,   /* the reverse, to `type` */
    DM_HOST_STAGE,    /* the stage of `node` over `args`, giving `rows` */
    DM_HOST_READ,     /* the next hot rows of the scan `node`, from `pages` */
    DM_HOST_WRITE     /* `action`, with `args` as the values of `node`; gives which rows changed */
} DmHostTask;

/* The host reads as many rows as fit a batch, and advances `next` and `next_item`. */
typedef struct {
    uint32_t next;
    uint32_t next_item; /* within that page, whose toasted values may fill many batches */
    uint32_t end;
    DmVector *vectors; /* one for each column that the scan defines */
    uint32_t row_count;
} DmHotPages;

/* A window's arguments are its values, then each row's partition and group of peers as numbers. An
 * unnest's are its values; the host starts at `next_origin`, and stops when it has plenty. */
typedef struct {
    DmVector *vectors; /* may be longer than a batch */
    uint32_t count;
    DmRow *origins; /* the argument row that each came from */
    uint32_t next_origin;
} DmHostRows;

/* For a window whose rows are on disk. The host calls these on its own thread, and they may raise.
 */
typedef struct DmHostStream {
    /* Sets the next `args` and `count`. Returns false at the end. */
    bool (*read)(struct DmHostStream *stream);
    /* Takes the request's `rows`, at most a batch. The host then empties the request's arena, and
     * leaves the last rows there. */
    void (*write)(struct DmHostStream *stream);
    const DmVector *args;
    uint32_t count;
} DmHostStream;

typedef struct DmHostRequest {
    DmHostTask task;
    const DmExpr *expr;
    const DmNode *node;
    DmHotPages *pages;
    DmHostRows *rows;
    DmHostStream *stream; /* NULL if `args` and `rows` are whole; else `args` are the first */
    DmAction action;
    DmType type;
    const DmVector *args;
    uint32_t count;
    DmArena *arena; /* for the result; its worker waits meanwhile */
    DmVector result;
    bool answered;
    struct DmHostRequest *next;
} DmHostRequest;

typedef struct DmResultBatch {
    DmArena arena; /* holds the batch itself */
    DmVector *vectors;
    uint32_t count;
    struct DmResultBatch *next;
} DmResultBatch;

typedef enum { DM_NOTHING_YET, DM_HAS_REQUEST, DM_HAS_ROWS, DM_FINISHED, DM_FAILED } DmEventKind;

typedef struct {
    DmEventKind kind;
    DmHostRequest *request;    /* to fill in and pass to dm_query_answer */
    const DmResultBatch *rows; /* valid until the next poll */
    const DmError *error;
} DmEvent;

/* How a runtime filter holds its keys. */
typedef enum {
    DM_KEYS_UNKNOWN, /* it removes nothing */
    DM_KEYS_NONE,
    DM_KEYS_RANGE,
    DM_KEYS_BITMAP,
    DM_KEYS_BLOOM,
    DM_KEYS_FORM_COUNT
} DmKeyForm;

/* What one plan node, or one runtime filter, did on one node of the cluster. */
typedef struct {
    uint64_t rows;
    uint64_t removed_rows;       /* by its conditions, or by the runtime filter */
    uint64_t nanoseconds;        /* of all workers, without its inputs' time; only if timed */
    uint64_t memory_bytes;       /* what it held when it ended, or when it spilled */
    uint64_t sent_bytes;         /* to other nodes */
    uint64_t read_groups;        /* of a scan's stripes */
    uint64_t skipped_groups;     /* the same */
    uint64_t skipped_partitions; /* 1 if the scan's own was */
    uint64_t hot_key_rows;       /* joined where they were */
    uint64_t spilled_rows;       /* each time that one was written */
    uint64_t spilled_bytes;      /* after compression */
    bool has_overflowed;         /* of a broadcast and its standby Motions */
    DmKeyForm key_form;
} DmCounters;

typedef struct DmQuery DmQuery;

/* Holds nothing but arena memory until it is started. */
DmQuery *dm_query_create(const DmQueryConfig *config);

/* If this raises, the query must still be destroyed. */
void dm_query_start(DmQuery *query);

/* Where the coordinator's mesh listens, or 0 without Motions. */
uint16_t dm_query_port(const DmQuery *query);

/* Never waits. After DM_NOTHING_YET, the descriptor becomes readable when there is news. */
DmEvent dm_query_poll(DmQuery *query);
int dm_query_descriptor(const DmQuery *query);
void dm_query_answer(DmQuery *query, DmHostRequest *request);

/* Cheap enough to ask for each row of a request, which then need not be answered. */
bool dm_query_has_failed(const DmQuery *query);

/* Says that no more rows are wanted. Polling then soon gives DM_FINISHED. */
void dm_query_stop(DmQuery *query);

/* Once it has finished: fills an array that is indexed by the plan nodes' ids. */
void dm_query_read_counters(const DmQuery *query, DmCounters *counters);
uint64_t dm_query_peak_bytes(const DmQuery *query);
uint64_t dm_query_file_bytes(const DmQuery *query); /* of its temporary files */

/* Once a traced query has finished: appends its DmSpans. */
void dm_query_read_trace(DmQuery *query, DmBuffer *spans);

/* Cancels the workers if they are still running, joins them, and frees all that they held. */
void dm_query_destroy(DmQuery *query);

#endif
