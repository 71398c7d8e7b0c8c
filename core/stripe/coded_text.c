#include "stripe/coded_text.h"

#include "stripe/block_encode.h"
#include "vector/padded_string.h"

#define LEAST_TEXT_BYTES ((size_t) 32 << 10)
#define MOST_TEXT_BYTES ((size_t) 64 << 20)
#define SAMPLE_PARTS 32
#define SAMPLE_PART_BYTES 512
#define MOST_STRETCHES (DM_BATCH_ROWS / DM_STRETCH_ROWS)

_Static_assert(MOST_STRETCHES <= 64, "a word has a bit for each");

typedef struct {
    const char *start;
    size_t bytes;
} Text;

static const uint32_t *positions_of(const DmChunk *plain, uint32_t block)
{
    return (const uint32_t *) (plain->data + plain->blocks[block].values_at);
}

static Text text_of(const DmChunk *plain, uint32_t block)
{
    if (plain->blocks[block].encoding == DM_BLOCK_NULLS)
        return (Text){plain->data, 0};
    const uint32_t *positions = positions_of(plain, block);
    return (Text){plain->data + positions[0],
                  positions[dm_block_rows(plain->rows, block)] - positions[0]};
}

static const DmCoder *train(const DmChunk *plain, DmArena *scratch)
{
    size_t total_bytes = 0;
    for (uint32_t block = 0; block < dm_block_count(plain->rows); block++)
        total_bytes += text_of(plain, block).bytes;
    if (total_bytes < LEAST_TEXT_BYTES || total_bytes > MOST_TEXT_BYTES)
        return NULL;
    uint8_t present[256] = {0};
    char *sample = dm_alloc_zero(scratch, SAMPLE_PARTS * SAMPLE_PART_BYTES + DM_SYMBOL_BYTES);
    char *end = sample;
    size_t passed_bytes = 0;
    size_t part = 0;
    for (uint32_t block = 0; block < dm_block_count(plain->rows); block++) {
        Text text = text_of(plain, block);
#pragma GCC unroll 8
        for (size_t at = 0; at < text.bytes; at++)
            present[(uint8_t) text.start[at]] = 1;
        for (size_t at; (at = total_bytes * part / SAMPLE_PARTS - passed_bytes) < text.bytes;
             part++)
            end = mempcpy(end, text.start + at, DM_MIN(text.bytes - at, SAMPLE_PART_BYTES));
        passed_bytes += text.bytes;
    }
    return dm_coder_train(present, sample, (size_t) (end - sample), scratch);
}

/* Sets where each stretch's codes start, and where the last one's end. */
static void add_codes(const DmChunk *plain, uint32_t block, const DmCoder *coder, DmBuffer *coded,
                      uint32_t *starts)
{
    const uint32_t *positions = positions_of(plain, block);
    uint32_t rows = dm_block_rows(plain->rows, block);
    uint8_t *next = dm_buffer_extend(coded, text_of(plain, block).bytes);
    const uint8_t *origin = (const uint8_t *) coded->data;
    for (uint32_t row = 0; row < rows; row += 2 * DM_STRETCH_ROWS) {
        const char *start = plain->data + positions[row];
        const char *middle = plain->data + positions[DM_MIN(row + DM_STRETCH_ROWS, rows)];
        const char *end = plain->data + positions[DM_MIN(row + 2 * DM_STRETCH_ROWS, rows)];
        uint8_t *apart = next + (middle - start);
        DmCoding first = {start, middle, next};
        DmCoding second = {middle, end, apart};
        dm_coder_compress(coder, &first, &second);
        memmove(first.codes, apart, (size_t) (second.codes - apart));
        *starts++ = (uint32_t) (next - origin);
        *starts++ = (uint32_t) (first.codes - origin);
        next = first.codes + (second.codes - apart);
    }
    coded->length = *starts = (uint32_t) (next - origin);
}

static void add_lengths(const uint32_t *positions, uint32_t rows, DmBuffer *coded,
                        DmBlockRecord *record)
{
    int64_t lengths[DM_BATCH_ROWS];
    uint32_t least = UINT32_MAX;
    uint32_t greatest = 0;
    for (uint32_t row = 0; row < rows; row++) {
        uint32_t length = positions[row + 1] - positions[row];
        lengths[row] = length;
        least = DM_MIN(least, length);
        greatest = DM_MAX(greatest, length);
    }
    record->min = least;
    record->max = greatest;
    record->values_at = dm_chunk_align(coded);
    uint32_t width = dm_block_width(record);
    dm_pack(lengths, rows, least, width, dm_buffer_extend(coded, dm_packed_bytes(width, rows)));
}

static void add_block(const DmChunk *plain, uint32_t block, const DmCoder *coder, DmBuffer *coded,
                      DmBlockRecord *record)
{
    uint32_t rows = dm_block_rows(plain->rows, block);
    uint32_t starts[MOST_STRETCHES + 1];
    add_codes(plain, block, coder, coded, starts);
    add_lengths(positions_of(plain, block), rows, coded, record);
    dm_encode_list(coded, starts, dm_stretch_count(rows));
    record->encoding = DM_BLOCK_SYMBOLS;
    if (record->null_count > 0) {
        const char *bitmap = plain->data + record->nulls_at;
        record->nulls_at = dm_chunk_align(coded);
        dm_put_bytes(coded, bitmap, dm_bitmap_bytes(rows));
    }
}

void dm_code_text(const DmChunk *plain, DmBuffer *coded, DmBlockRecord *records, DmChunkTail *tail,
                  DmArena *scratch)
{
    const DmCoder *coder = train(plain, scratch);
    if (!coder)
        return;
    DmBlockRecord changed[DM_GROUP_BLOCKS];
    uint32_t block_count = dm_block_count(plain->rows);
    for (uint32_t block = 0; block < block_count; block++) {
        changed[block] = plain->blocks[block];
        if (changed[block].encoding != DM_BLOCK_NULLS)
            add_block(plain, block, coder, coded, &changed[block]);
    }
    uint32_t symbols_at = dm_chunk_align(coded);
    dm_put_bytes(coded, dm_coder_symbols(coder), sizeof(DmSymbols));
    if (coded->length > plain->bytes / 4 * 3)
        return;
    memcpy(records, changed, block_count * sizeof *records);
    *tail = (DmChunkTail){.symbols_at = symbols_at};
}

static _Noreturn void refuse(const DmChunk *chunk)
{
    dm_stripe_refuse(chunk->path, "a compressed text is not valid");
}

static uint64_t stretches_with(const DmRow *selection, uint32_t count)
{
    uint64_t stretches = 0;
    for (uint32_t at = 0; at < count; at++)
        stretches |= UINT64_C(1) << selection[at] / DM_STRETCH_ROWS;
    return stretches;
}

/* The wanted stretches are expanded side by side. */
const DmString *dm_expand_text(const DmChunk *chunk, const DmBlock *block, const DmRow *selection,
                               uint32_t count, DmArena *scratch)
{
    _Alignas(DM_LINE_BYTES) uint32_t lengths[DM_BATCH_ROWS];
    size_t offsets[DM_BATCH_ROWS];
    size_t ends[MOST_STRETCHES];
    const uint32_t *starts =
        (const uint32_t *) (chunk->data + dm_stretches_at(block->record, block->rows));
    uint64_t wanted =
        selection ? stretches_with(selection, count) : dm_low_bits(dm_stretch_count(block->rows));
    size_t bytes = 0;
    dm_block_integers(block, NULL, block->rows, block->record->min, 4, lengths);
    for (uint64_t left = wanted; left != 0; left &= left - 1) {
        uint32_t stretch = (uint32_t) __builtin_ctzll(left);
        uint32_t end_row = DM_MIN((stretch + 1) * DM_STRETCH_ROWS, block->rows);
        for (uint32_t row = stretch * DM_STRETCH_ROWS; row < end_row; row++) {
            offsets[row] = bytes;
            bytes += lengths[row];
        }
        ends[stretch] = bytes;
    }
    if (bytes > chunk->bytes * DM_SYMBOL_BYTES)
        refuse(chunk);

    char *text = dm_alloc(scratch, bytes + DM_EXPANSION_SLACK_BYTES);
    for (uint64_t left = wanted; left != 0; left &= left - 1) {
        uint32_t stretch = (uint32_t) __builtin_ctzll(left);
        size_t offset = offsets[stretch * DM_STRETCH_ROWS];
        if (!dm_symbols_expand(chunk->symbols, (const uint8_t *) chunk->data + starts[stretch],
                               starts[stretch + 1] - starts[stretch], text + offset,
                               ends[stretch] - offset))
            refuse(chunk);
    }
    DmString *strings = DM_ARRAY(scratch, DmString, count);
    for (uint32_t at = 0; at < count; at++) {
        uint32_t row = selection ? selection[at] : at;
        /* NOLINTNEXTLINE(clang-analyzer-core.*): its stretch is among the wanted */
        strings[at] = dm_padded_string(text + offsets[row], lengths[row]);
    }
    return strings;
}
