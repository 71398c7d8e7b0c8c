/* loader.h: parses COPY's input, and packs its rows, on worker threads.
 *
 * The host's thread feeds it bytes, which it cuts into *pieces* of whole lines. A worker parses a
 * piece, the host settles its doubts, and its rows join a bundle. A worker packs the bundle, and
 * the host takes it. Doubts and bundles reach the host in the order of the input.
 *
 * Ownership: the loader lives in the arena that it was made in, and must be destroyed before that
 *            is released. So must all that its configuration points to stay until then.
 * Threads:   the host's thread only. */
#ifndef DM_LOADER_H
#define DM_LOADER_H

#include "base/error.h"
#include "load/lines.h"
#include "share/tenancy.h"

typedef struct {
    DmLineFormat format;
    DmPacking packing;
    uint32_t unpacked_rows; /* the first so many come as vectors, to fill a group that is open */
    uint32_t thread_count;
    size_t piece_bytes;
    size_t ahead_bytes; /* roughly the memory for input and rows that the host has not taken */
    DmTenancy tenancy;
} DmLoaderConfig;

typedef enum {
    DM_LOAD_IS_BUSY,     /* the descriptor becomes readable when there is news */
    DM_LOAD_WANTS_INPUT, /* fill `room`, and call dm_loader_feed */
    DM_LOAD_HAS_PARSED,  /* fill in the doubts of `lines` */
    DM_LOAD_HAS_BUNDLE,
    DM_LOAD_HAS_ENDED, /* at the end of the input, or at a line that it leaves to the host */
    DM_LOAD_HAS_FAILED
} DmLoadEventKind;

/* What it points to is valid until the next poll. */
typedef struct {
    DmLoadEventKind kind;
    char *room;
    size_t room_bytes;
    const DmParsedLines *lines;
    DmArena *arena; /* for what the doubts' values point to */
    const DmBundle *bundle;
    const DmError *error;
} DmLoadEvent;

typedef struct DmLoader DmLoader;

/* Holds nothing but arena memory until it is started. */
DmLoader *dm_loader_create(const DmLoaderConfig *config, DmArena *arena);

/* If this or any below raises, the loader must still be destroyed. */
void dm_loader_start(DmLoader *loader);

DmLoadEvent dm_loader_poll(DmLoader *loader);
int dm_loader_descriptor(const DmLoader *loader);

/* 0 ends the input. */
void dm_loader_feed(DmLoader *loader, size_t bytes);

/* Once it has ended: appends the bytes that it was fed and has not made rows of. */
void dm_loader_leftover(const DmLoader *loader, DmBuffer *leftover);

void dm_loader_destroy(DmLoader *loader);

#endif
