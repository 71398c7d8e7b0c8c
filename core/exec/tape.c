/* tape.c: a chunk is a run of batches in their wire form, each after a label of 64 bits. */
#include "exec/tape.h"

#include "exec/scheduler.h"
#include "vector/batch_wire.h"

/* The buffers of all workers' dealers then take a sixteenth of the memory. */
#define CHUNKS_THAT_FIT_MEMORY (16 * DM_DEALT_TAPES)
#define SMALLEST_CHUNK_BYTES ((size_t) 8 << 10)
#define LARGEST_CHUNK_BYTES ((size_t) 128 << 10)

/* Left free, so that a chunk and its trimmings do not need a block of twice the size. */
#define SLACK_BYTES 1024

#define MOST_HEADER_BYTES 24 /* of a batch or a vector, padding included */

size_t dm_chunk_bytes(const DmOperator *op)
{
    uint64_t bytes =
        op->query->config.memory_limit_bytes / op->worker_count / CHUNKS_THAT_FIT_MEMORY;
    return dm_power_of_two(DM_MIN(DM_MAX(bytes, SMALLEST_CHUNK_BYTES), LARGEST_CHUNK_BYTES));
}

void dm_tape_splice(DmTape *into, DmTape *from)
{
    if (!from->first)
        return;
    *(into->first ? &into->last->next : &into->first) = from->first;
    into->last = from->last;
    into->rows += from->rows;
    into->bytes += from->bytes;
    into->long_bytes += from->long_bytes;
    *from = (DmTape){0};
}

void dm_tape_drop(const DmOperator *op, DmTape *tape)
{
    if (tape->first)
        dm_spill_free(op->query->spill, tape->first, tape->last);
    *tape = (DmTape){0};
}

static void flush(DmTapeWriter *writer, DmOperator *op, DmWorker *worker)
{
    DmBuffer *buffer = &writer->buffer;
    if (buffer->length == 0)
        return;
    DmSpillExtent *extent =
        dm_spill_write(op->query->spill, worker->index, buffer->data, buffer->length);
    dm_tape_splice(&writer->tape, &(DmTape){extent, extent, .bytes = buffer->length});
    dm_local(op, worker)->counters.spilled_bytes += extent->stored_bytes;
    buffer->length = 0;
}

static size_t long_bytes_of(const DmVector *strings, const DmRow *selection, uint32_t count)
{
    size_t bytes = 0;
    for (uint32_t at = 0; at < count; at++) {
        uint32_t length =
            ((const DmString *) strings->values)[selection ? selection[at] : at].length;
        bytes += length > DM_STRING_INLINE_BYTES ? length : 0;
    }
    return bytes;
}

static void write_rows(DmTapeWriter *writer, DmOperator *op, DmWorker *worker, DmTapeRows rows,
                       size_t most_bytes);

/* A reader holds a whole chunk, and a merge has many readers. */
static void write_in_pieces(DmTapeWriter *writer, DmOperator *op, DmWorker *worker, DmTapeRows rows,
                            size_t bytes, size_t most_bytes)
{
    DmRow all[DM_BATCH_ROWS];
    for (uint32_t row = 0; !rows.selection && row < rows.count; row++)
        all[row] = (DmRow) row;
    uint32_t piece_rows = (uint32_t) DM_MAX(1, rows.count * (most_bytes - most_bytes / 16) / bytes);
    DmTapeRows piece = rows;
    for (uint32_t first = 0; first < rows.count; first += piece_rows) {
        piece.selection = (rows.selection ? rows.selection : all) + first;
        piece.count = DM_MIN(piece_rows, rows.count - first);
        write_rows(writer, op, worker, piece, most_bytes);
    }
}

static void write_rows(DmTapeWriter *writer, DmOperator *op, DmWorker *worker, DmTapeRows rows,
                       size_t most_bytes)
{
    size_t long_bytes = 0;
    size_t bytes = 0;
    for (const DmVector *vector = rows.vectors; vector < rows.vectors + rows.width; vector++) {
        bytes += (size_t) rows.count * (dm_kind_bytes(vector->type.kind) + !!vector->nulls);
        if (vector->type.kind == DM_STRING)
            long_bytes += long_bytes_of(vector, rows.selection, rows.count);
    }
    bytes += long_bytes + (size_t) (rows.width + 1) * MOST_HEADER_BYTES;
    if (bytes > most_bytes && rows.count > 1) {
        write_in_pieces(writer, op, worker, rows, bytes, most_bytes);
        return;
    }
    if (writer->buffer.length + bytes > most_bytes)
        flush(writer, op, worker);
    dm_put_u64(&writer->buffer, rows.label);
    dm_batch_write(&writer->buffer, rows.vectors, rows.width, rows.selection, rows.count);
    writer->tape.rows += rows.count;
    writer->tape.long_bytes += long_bytes;
}

void dm_tape_write(DmTapeWriter *writer, DmOperator *op, DmWorker *worker, DmTapeRows rows)
{
    size_t most_bytes = dm_chunk_bytes(op) - SLACK_BYTES;
    if (rows.count == 0)
        return;
    if (!writer->buffer.data) {
        dm_buffer_extend(&writer->buffer, most_bytes);
        writer->buffer.length = 0;
    }
    write_rows(writer, op, worker, rows, most_bytes);
    dm_local(op, worker)->counters.spilled_rows += rows.count;
}

DmTape dm_tape_finish(DmTapeWriter *writer, DmOperator *op, DmWorker *worker)
{
    flush(writer, op, worker);
    DmTape tape = writer->tape;
    writer->tape = (DmTape){0};
    return tape;
}

DmTapeReader dm_tape_open(DmTape tape, const DmType *types, uint32_t width, DmArena *arena)
{
    return (DmTapeReader){types, width, arena, .next = tape.first, .last = tape.last};
}

static void read_chunk(DmTapeReader *reader, const DmWorker *worker)
{
    const DmSpillExtent *extent = reader->next;
    dm_arena_reset(reader->arena);
    char *data = dm_alloc(reader->arena, extent->bytes);
    dm_spill_read(worker->query->spill, worker->index, extent, data);
    reader->chunk = (DmReader){data, extent->bytes, "a temporary file"};
    reader->next = extent == reader->last ? NULL : extent->next;
}

typedef struct {
    DmVector *vectors;
    uint32_t count;
} Piece;

#define MOST_PIECES 256

static Piece read_piece(const DmTapeReader *reader, DmReader *chunk)
{
    Piece piece = {.vectors = DM_ARRAY(reader->arena, DmVector, reader->width)};
    piece.count = dm_batch_read(chunk, reader->types, reader->width, piece.vectors, reader->arena);
    return piece;
}

/* Decimals of any scale may stand in for numerics. */
static bool have_same_forms(const DmVector *a, const DmVector *b, uint32_t width)
{
    for (uint32_t at = 0; at < width; at++) {
        if (a[at].type.kind != b[at].type.kind || a[at].type.scale != b[at].type.scale)
            return false;
    }
    return true;
}

static DmVector join_pieces(const Piece *pieces, uint32_t piece_count, uint32_t position,
                            uint32_t count, DmArena *arena)
{
    DmType type = pieces->vectors[position].type;
    size_t width = dm_kind_bytes(type.kind);
    char *values = dm_alloc(arena, count * width);
    uint8_t *nulls = NULL;
    size_t done = 0;
    for (const Piece *piece = pieces; piece < pieces + piece_count; done += piece++->count) {
        const DmVector *part = &piece->vectors[position];
        memcpy(values + done * width, part->values, piece->count * width);
        if (part->nulls && !nulls)
            nulls = dm_alloc_zero(arena, count);
        if (part->nulls)
            memcpy(nulls + done, part->nulls, piece->count);
    }
    return (DmVector){.type = type, .values = values, .nulls = nulls};
}

uint32_t dm_tape_read(DmTapeReader *reader, const DmWorker *worker)
{
    if (dm_tape_has_ended(reader))
        return 0;
    if (reader->chunk.left_bytes == 0)
        read_chunk(reader, worker);
    Piece pieces[MOST_PIECES];
    uint32_t piece_count = 1;
    reader->label = dm_get_u64(&reader->chunk);
    pieces[0] = read_piece(reader, &reader->chunk);
    uint32_t count = pieces[0].count;
    while (reader->chunk.left_bytes > 0 && piece_count < MOST_PIECES && count < DM_BATCH_ROWS / 2) {
        DmReader ahead = reader->chunk;
        if (dm_get_u64(&ahead) != reader->label)
            break;
        Piece piece = read_piece(reader, &ahead);
        if (count + piece.count > DM_BATCH_ROWS ||
            !have_same_forms(pieces[0].vectors, piece.vectors, reader->width))
            break;
        reader->chunk = ahead;
        pieces[piece_count++] = piece;
        count += piece.count;
    }
    reader->vectors = pieces[0].vectors;
    for (uint32_t position = 0; piece_count > 1 && position < reader->width; position++)
        reader->vectors[position] =
            join_pieces(pieces, piece_count, position, count, reader->arena);
    return count;
}

DmDealer *dm_dealer_create(DmArena *arena, DmArena *buffer_arena)
{
    DmDealer *dealer = DM_NEW(arena, DmDealer);
    for (uint32_t place = 0; place < DM_DEALT_TAPES; place++)
        dealer->writers[place].buffer.arena = buffer_arena;
    return dealer;
}

uint32_t dm_deal(DmDealer *dealer, DmOperator *op, DmWorker *worker, DmTapeRows rows,
                 const uint8_t *places, DmRow *left)
{
    DmRow sorted[DM_BATCH_ROWS];
    uint32_t counts[DM_NOT_DEALT + 1] = {0};
    uint32_t ends[DM_NOT_DEALT + 1];
    for (uint32_t row = 0; row < rows.count; row++)
        counts[places[row]]++;
    for (uint32_t place = 0, start = 0; place <= DM_NOT_DEALT; start += counts[place++])
        ends[place] = start;
    for (uint32_t row = 0; row < rows.count; row++)
        sorted[ends[places[row]]++] = (DmRow) row;
    for (uint32_t place = 0; place < DM_DEALT_TAPES; place++) {
        rows.selection = sorted + ends[place] - counts[place];
        rows.count = counts[place];
        if (rows.count > 0)
            dm_tape_write(&dealer->writers[place], op, worker, rows);
    }
    if (left)
        memcpy(left, sorted + ends[DM_NOT_DEALT - 1], counts[DM_NOT_DEALT] * sizeof *left);
    return counts[DM_NOT_DEALT];
}

void dm_dealer_flush(DmDealer *dealer, DmOperator *op, DmWorker *worker)
{
    for (DmTapeWriter *writer = dealer->writers; writer < dealer->writers + DM_DEALT_TAPES;
         writer++) {
        flush(writer, op, worker);
        writer->buffer = (DmBuffer){.arena = writer->buffer.arena};
    }
}
