#include "load/loader.h"

#include "load/pool.h"
#include "stripe/stripe.h"

/* A longer line is left to the host. */
#define LARGEST_PIECE_BYTES ((size_t) 64 << 20)
/* Of their pieces: wide rows make a bundle before they make a whole group. */
#define LARGEST_BUNDLE_BYTES ((size_t) 64 << 20)
#define FIRST_GUESS_OF_GROWTH 8
/* So that a piece with its slack and its arena's own needs is just one block. */
#define BLOCK_OVERHEAD_BYTES (DM_LINES_SLACK_BYTES + 256)

typedef struct Piece {
    DmJob job;
    const DmLineFormat *format;
    DmArena text_arena; /* holds the piece itself */
    DmArena arena;
    char *text;
    size_t capacity;
    size_t bytes;
    DmParsedLines lines;
    size_t counted_bytes; /* its part of the loader's `held_bytes` */
    struct Piece *next;
} Piece;

typedef struct Package {
    DmJob job;
    const DmPacking *packing;
    DmBundle bundle; /* whose arena holds the package */
    size_t piece_bytes;
    Piece *last_piece; /* that it has rows of */
    struct Package *next;
} Package;

struct DmLoader {
    DmLoaderConfig config;
    DmPool *pool;
    size_t held_bytes;
    size_t parsed_bytes; /* what the last piece came to, which is the guess for the next */
    bool takes_input;
    bool has_stopped; /* at a line of `unseen`; it and all after it are left over */

    /* One list, oldest first. Each of these is NULL or is in it, in this order. */
    Piece *first_piece;
    Piece *unseen;  /* the first whose rows are in no bundle yet */
    Piece *filling; /* the last; never NULL once started */
    bool has_shown_unseen;

    Package *first_package; /* those handed to the pool, in order */
    Package *last_package;
    Package *open_package;
    bool has_shown_package;
    uint32_t next_turn;
};

static void parse_piece(DmJob *job, DmArena *scratch)
{
    Piece *piece = (Piece *) job;
    piece->lines = dm_parse_lines(piece->format, piece->text, piece->bytes, &piece->arena);
}

static void pack_package(DmJob *job, DmArena *scratch)
{
    Package *package = (Package *) job;
    dm_bundle_pack(&package->bundle, package->packing, scratch);
}

static void count_piece(DmLoader *loader, Piece *piece, size_t bytes)
{
    loader->held_bytes += bytes - piece->counted_bytes;
    piece->counted_bytes = bytes;
}

/* The new piece takes over all but the first `kept_bytes` of the one that was being filled. */
static void add_piece(DmLoader *loader, size_t kept_bytes)
{
    Piece *before = loader->filling;
    size_t moved_bytes = before ? before->bytes - kept_bytes : 0;
    size_t capacity = DM_MAX(loader->config.piece_bytes, 2 * moved_bytes);
    DmArena arena = {0};
    Piece *piece = dm_alloc(&arena, sizeof *piece + capacity + DM_LINES_SLACK_BYTES);
    *piece = (Piece){.job.run = parse_piece,
                     .format = &loader->config.format,
                     .text_arena = arena,
                     .text = (char *) (piece + 1),
                     .capacity = capacity,
                     .bytes = moved_bytes};
    count_piece(loader, piece, arena.held_bytes + loader->parsed_bytes);
    loader->filling = piece;
    if (!before) {
        loader->first_piece = loader->unseen = piece;
        return;
    }
    memcpy(piece->text, before->text + kept_bytes, moved_bytes);
    before->bytes = kept_bytes;
    before->next = piece;
}

static void free_first_piece(DmLoader *loader)
{
    Piece *piece = loader->first_piece;
    DmArena text_arena = piece->text_arena;
    loader->first_piece = piece->next;
    count_piece(loader, piece, 0);
    dm_arena_release(&piece->arena);
    dm_arena_release(&text_arena);
}

DmLoader *dm_loader_create(const DmLoaderConfig *config, DmArena *arena)
{
    DmLoader *loader = DM_NEW(arena, DmLoader);
    loader->config = *config;
    if (config->piece_bytes > 4 * (BLOCK_OVERHEAD_BYTES + sizeof(Piece)))
        loader->config.piece_bytes -= BLOCK_OVERHEAD_BYTES + sizeof(Piece);
    loader->pool = dm_pool_create(config->thread_count, &config->tenancy, arena);
    loader->takes_input = true;
    loader->parsed_bytes = FIRST_GUESS_OF_GROWTH * config->piece_bytes;
    return loader;
}

void dm_loader_start(DmLoader *loader)
{
    add_piece(loader, 0);
    dm_pool_start(loader->pool);
}

int dm_loader_descriptor(const DmLoader *loader)
{
    return dm_pool_descriptor(loader->pool);
}

/* A piece without a whole line stays empty, and the next is twice as large. */
void dm_loader_feed(DmLoader *loader, size_t bytes)
{
    Piece *piece = loader->filling;
    piece->bytes += bytes;
    if (bytes > 0 && piece->bytes < piece->capacity)
        return;
    size_t whole_bytes = dm_whole_lines(&loader->config.format, piece->text, piece->bytes);
    loader->takes_input = bytes > 0 && 2 * (piece->bytes - whole_bytes) <= LARGEST_PIECE_BYTES;
    if (whole_bytes == 0 && !loader->takes_input)
        return;
    memset(piece->text + piece->bytes, 0, DM_LINES_SLACK_BYTES);
    add_piece(loader, whole_bytes);
    if (whole_bytes > 0)
        dm_pool_add(loader->pool, &piece->job, false);
    else
        piece->job.is_done = true;
}

static Package *open_package(DmLoader *loader)
{
    if (loader->open_package)
        return loader->open_package;
    DmArena arena = {0};
    Package *package = DM_NEW(&arena, Package);
    package->job.run = pack_package;
    package->packing = &loader->config.packing;
    package->bundle = (DmBundle){
        .arena = arena,
        .form = loader->config.unpacked_rows > 0 ? DM_AS_VECTORS : loader->config.packing.form,
        .first_turn = loader->next_turn};
    return loader->open_package = package;
}

/* Packing goes before parsing, since it is what frees memory. */
static void close_package(DmLoader *loader)
{
    Package *package = loader->open_package;
    if (loader->first_package)
        loader->last_package->next = package;
    else
        loader->first_package = package;
    loader->last_package = package;
    loader->open_package = NULL;
    loader->config.unpacked_rows = 0;
    loader->next_turn += package->bundle.batches.count;
    if (package->bundle.form == DM_AS_VECTORS)
        package->job.is_done = true;
    else
        dm_pool_add(loader->pool, &package->job, true);
}

static void bundle_batch(DmLoader *loader, Piece *piece, const DmRowBatch *batch)
{
    uint32_t column_count = loader->config.format.column_count;
    for (uint32_t first = 0; first < batch->count;) {
        Package *package = open_package(loader);
        DmBundle *bundle = &package->bundle;
        uint32_t full_rows =
            loader->config.unpacked_rows > 0 ? loader->config.unpacked_rows : DM_GROUP_ROWS;
        DmRowBatch taken = {DM_ARRAY(&bundle->arena, DmVector, column_count),
                            DM_MIN(batch->count - first, full_rows - bundle->rows)};
        for (uint32_t column = 0; column < column_count; column++)
            taken.vectors[column] = dm_vector_skip(&batch->vectors[column], first);
        DM_APPEND(&bundle->arena, bundle->batches, taken);
        bundle->rows += taken.count;
        first += taken.count;
        package->piece_bytes += package->last_piece == piece ? 0 : piece->counted_bytes;
        package->last_piece = piece;
        if (bundle->rows == full_rows)
            close_package(loader);
    }
}

static void bundle_unseen(DmLoader *loader)
{
    Piece *piece = loader->unseen;
    loader->parsed_bytes = piece->arena.held_bytes;
    count_piece(loader, piece, piece->text_arena.held_bytes + piece->arena.held_bytes);
    DM_EACH (batch, piece->lines.batches)
        bundle_batch(loader, piece, batch);
    if (loader->open_package && loader->open_package->piece_bytes >= LARGEST_BUNDLE_BYTES)
        close_package(loader);
    if (piece->lines.parsed_bytes < piece->bytes) {
        loader->has_stopped = true;
        loader->takes_input = false;
    } else {
        loader->unseen = piece->next;
    }
}

static void free_first_package(DmLoader *loader)
{
    Package *package = loader->first_package;
    while (loader->first_piece != package->last_piece)
        free_first_piece(loader);
    loader->first_package = package->next;
    dm_bundle_release(&package->bundle);
}

static bool is_parsing(const DmLoader *loader)
{
    return !loader->has_stopped && loader->unseen != loader->filling;
}

DmLoadEvent dm_loader_poll(DmLoader *loader)
{
    if (loader->has_shown_unseen)
        bundle_unseen(loader);
    if (loader->has_shown_package)
        free_first_package(loader);
    loader->has_shown_unseen = loader->has_shown_package = false;

    const DmError *error = dm_pool_poll(loader->pool);
    if (error)
        return (DmLoadEvent){.kind = DM_LOAD_HAS_FAILED, .error = error};
    if (is_parsing(loader) && loader->unseen->job.is_done) {
        loader->has_shown_unseen = true;
        return (DmLoadEvent){.kind = DM_LOAD_HAS_PARSED,
                             .lines = &loader->unseen->lines,
                             .arena = &loader->unseen->arena};
    }
    bool is_idle = !is_parsing(loader) && !loader->first_package;
    if (loader->takes_input && (is_idle || loader->held_bytes < loader->config.ahead_bytes)) {
        Piece *piece = loader->filling;
        return (DmLoadEvent){.kind = DM_LOAD_WANTS_INPUT,
                             .room = piece->text + piece->bytes,
                             .room_bytes = piece->capacity - piece->bytes};
    }
    if (!loader->takes_input && !is_parsing(loader) && loader->open_package)
        close_package(loader);
    if (loader->first_package && loader->first_package->job.is_done) {
        loader->has_shown_package = true;
        return (DmLoadEvent){.kind = DM_LOAD_HAS_BUNDLE, .bundle = &loader->first_package->bundle};
    }
    return (DmLoadEvent){.kind = is_parsing(loader) || loader->first_package ? DM_LOAD_IS_BUSY
                                                                             : DM_LOAD_HAS_ENDED};
}

void dm_loader_leftover(const DmLoader *loader, DmBuffer *leftover)
{
    size_t skipped_bytes = loader->has_stopped ? loader->unseen->lines.parsed_bytes : 0;
    for (const Piece *piece = loader->unseen; piece; piece = piece->next) {
        dm_put_bytes(leftover, piece->text + skipped_bytes, piece->bytes - skipped_bytes);
        skipped_bytes = 0;
    }
}

void dm_loader_destroy(DmLoader *loader)
{
    dm_pool_destroy(loader->pool);
    while (loader->first_package)
        free_first_package(loader);
    if (loader->open_package)
        dm_bundle_release(&loader->open_package->bundle);
    while (loader->first_piece)
        free_first_piece(loader);
}
