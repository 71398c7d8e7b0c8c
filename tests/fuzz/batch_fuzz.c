/* The rows in a Motion's messages. An input is a Heading and then batches. Whatever is accepted
 * must survive being sent on in either form. */
#include "fuzz.h"
#include "stripe_fixture.h"
#include "vector/batch_wire.h"

enum { MOST_COLUMNS = 3 };

typedef struct {
    uint8_t last_column;
    uint8_t kinds[MOST_COLUMNS];
    uint8_t scales[MOST_COLUMNS];
    uint8_t unused;
} Heading;

static void add_codes(DmVector *strings, uint32_t rows)
{
    uint16_t *codes = DM_ARRAY(&fuzz_arena, uint16_t, rows);
    DmRow firsts[DM_BATCH_ROWS] = {0};
    for (uint32_t row = 0; row < rows; row++) {
        uint16_t code = 0;
        while (code < strings->code_count &&
               !dm_string_equal(dm_vector_at(strings, firsts[code]), dm_vector_at(strings, row)))
            code++;
        if (code == strings->code_count)
            firsts[strings->code_count++] = (DmRow) row;
        codes[row] = code;
    }
    strings->codes = codes;
}

void make_seeds(uint64_t *seed)
{
    for (uint32_t number = 0; number < 2 * DM_KIND_COUNT * SHAPE_COUNT; number++) {
        Heading heading = {.last_column = number % 5 == 0 ? MOST_COLUMNS - 1 : 0};
        DmVector vectors[MOST_COLUMNS];
        uint32_t rows = number % 2 ? 1 + next_random(seed) % 5 : 32 + next_random(seed) % 16;
        for (uint32_t at = 0; at <= heading.last_column; at++) {
            vectors[at] =
                make_column((number / 2 + at) % DM_KIND_COUNT, number / 2 / DM_KIND_COUNT,
                            next_random(seed) % 3 ? NO_NULLS : HALF_NULLS, rows, seed, &fuzz_arena);
            heading.kinds[at] = vectors[at].type.kind;
            heading.scales[at] = vectors[at].type.scale;
            if (vectors[at].type.kind == DM_STRING && !vectors[at].nulls)
                add_codes(&vectors[at], rows);
            if (next_random(seed) % 2)
                vectors[at] = dm_vector_narrow(&vectors[at], rows, &fuzz_arena);
        }
        DmBuffer input = {.arena = &fuzz_arena};
        dm_put_bytes(&input, &heading, sizeof heading);
        dm_batch_encode(&input, vectors, heading.last_column + 1, NULL, rows);
        keep_seed(input.data, input.length);
    }
}

typedef struct {
    DmReader reader;
    DmType types[MOST_COLUMNS];
    DmVector vectors[MOST_COLUMNS];
    uint32_t column_count;
    uint32_t rows;
} Message;

static void read_batch(void *argument)
{
    Message *message = argument;
    message->rows = dm_batch_read(&message->reader, message->types, message->column_count,
                                  message->vectors, &fuzz_arena);
}

static void send_on(const Message *message, uint64_t *seed)
{
    DmRow selection[DM_BATCH_ROWS];
    uint32_t count = make_selection(message->rows, 1 + next_random(seed) % 2, seed, selection);
    DmBuffer sent = {.arena = &fuzz_arena};
    dm_batch_write(&sent, message->vectors, message->column_count, selection, count);
    dm_batch_encode(&sent, message->vectors, message->column_count,
                    count < message->rows ? selection : NULL, count);
    Message copy = *message;
    copy.reader = (DmReader){sent.data, sent.length, "copy"};
    while (copy.reader.left_bytes > 0) {
        read_batch(&copy);
        CHECK(copy.rows == count);
        for (uint32_t at = 0; at < message->column_count; at++)
            check_same_rows(&copy.vectors[at], &message->vectors[at], selection, count);
    }
}

void fuzz(Bytes input)
{
    if (input.bytes < sizeof(Heading))
        return;
    const Heading *heading = dm_copy(&fuzz_arena, input.data, input.bytes);
    uint64_t seed = seed_from(input);
    Message message = {{(const char *) (heading + 1), input.bytes - sizeof *heading, "message"},
                       .column_count = 1 + heading->last_column % MOST_COLUMNS};
    for (uint32_t at = 0; at < MOST_COLUMNS; at++)
        message.types[at] = (DmType){.kind = heading->kinds[at] % DM_KIND_COUNT,
                                     .scale = heading->scales[at] % (DM_DECIMAL_MAX_SCALE + 1)};
    while (attempt(read_batch, &message, DM_DATA_CORRUPTED)) {
        for (uint32_t at = 0; at < message.column_count; at++)
            check_vector(&message.vectors[at], message.rows);
        send_on(&message, &seed);
    }
}
