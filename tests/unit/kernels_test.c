/* Every form of every kernel gives what the plain loop gives. Arrays have their exact sizes, so
 * that the sanitizer sees any access past an end. */
#include "check.h"
#include "cpu_levels.h"
#include "vector/kernels.h"

static DmArena arena;
static uint64_t seed;

/* Often small or extreme, so that values repeat and lie on the edges of ranges. */
static uint64_t random_word(void)
{
    static const uint64_t centres[] = {0, UINT64_C(1) << 31, UINT64_C(1) << 63};
    uint64_t word = next_random(&seed);
    return word % 4 < 3 ? centres[word % 4] + (word >> 8) % 5 - 2 : word;
}

static void *random_array(uint32_t count, size_t item_bytes)
{
    char *items = dm_alloc(&arena, count * item_bytes);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t word = random_word();
        memcpy(items + i * item_bytes, &word, item_bytes);
    }
    return items;
}

#define CHECK_FILTER(kernel, ...)                                                                  \
    do {                                                                                           \
        uint32_t kept_count = dm_plain_kernels.kernel(__VA_ARGS__, count, want);                   \
        CHECK(dm_kernels()->kernel(__VA_ARGS__, count, got) == kept_count);                        \
        CHECK(memcmp(got, want, kept_count * sizeof(DmRow)) == 0);                                 \
    } while (0)

static void check_filters(uint32_t count)
{
    DmRow *want = DM_ARRAY(&arena, DmRow, count);
    DmRow *got = DM_ARRAY(&arena, DmRow, count);
    const void *narrow[] = {random_array(count, 4), random_array(count, 4)};
    const void *wide[] = {random_array(count, 8), random_array(count, 8)};
    const void *bytes = random_array(count, 1);
    for (DmOutcomes outcomes = 0; outcomes <= DM_ANY_OUTCOME; outcomes++) {
        uint64_t low = random_word();
        uint64_t span = random_word();
        CHECK_FILTER(select_range32, narrow[0], (uint32_t) low, (uint32_t) span);
        CHECK_FILTER(select_range64, wide[0], low, span);
        CHECK_FILTER(select_pairs32, narrow[0], narrow[1], outcomes);
        CHECK_FILTER(select_pairs64, wide[0], wide[1], outcomes);
        CHECK_FILTER(select_bytes, bytes, (uint8_t) low);
    }
}

static void check_hashes(uint32_t count)
{
    uint64_t *want = DM_ARRAY(&arena, uint64_t, count);
    uint64_t *got = DM_ARRAY(&arena, uint64_t, count);
    const void *narrow = random_array(count, 4);
    const void *wide = random_array(count, 8);
    for (uint32_t round = 0; round < 4; round++) {
        const uint64_t *start = round % 2 == 0 ? &(uint64_t){DM_HASH_SEED + count} : NULL;
        if (round == 0 || round == 3) {
            dm_plain_kernels.hash32(narrow, count, start, want);
            dm_kernels()->hash32(narrow, count, start, got);
        } else {
            dm_plain_kernels.hash64(wide, count, start, want);
            dm_kernels()->hash64(wide, count, start, got);
        }
        CHECK(memcmp(got, want, count * sizeof *got) == 0);
    }
}

/* Small but for one row, so that a magnitude missed in any lane shows. */
static const int64_t *random_operand(uint32_t count)
{
    int64_t *values = DM_ARRAY(&arena, int64_t, count);
    uint64_t outlier = next_random(&seed) % (count + 1);
    for (uint32_t row = 0; row < count; row++)
        values[row] = (int64_t) next_random(&seed) >> (row == outlier ? 0 : 50);
    return values;
}

static void check_arithmetic(uint32_t count)
{
    const DmKernels *plain = &dm_plain_kernels;
    const DmKernels *wide = dm_kernels();
    const DmArithmeticKernel pairs[][2] = {{plain->add, wide->add},
                                           {plain->subtract, wide->subtract},
                                           {plain->multiply, wide->multiply}};
    const int64_t factors[] = {1, -1, (int64_t) random_word()};
    int64_t *want = DM_ARRAY(&arena, int64_t, count);
    int64_t *got = DM_ARRAY(&arena, int64_t, count);
    for (size_t i = 0; i < DM_LENGTH(pairs); i++) {
        const int64_t *a = random_operand(count);
        const int64_t *b = random_operand(count);
        DmMagnitudes wanted = pairs[i][0](a, b, count, want);
        DmMagnitudes seen = pairs[i][1](a, b, count, got);
        CHECK(seen.a == wanted.a && seen.b == wanted.b);
        CHECK(memcmp(got, want, count * sizeof *got) == 0);
        int64_t addend = (int64_t) random_word();
        CHECK(wide->multiply_add(a, factors[i], addend, count, got) ==
              plain->multiply_add(a, factors[i], addend, count, want));
        CHECK(memcmp(got, want, count * sizeof *got) == 0);
    }
}

static const char *random_text(uint32_t length)
{
    char *text = dm_alloc(&arena, length);
    for (uint32_t i = 0; i < length; i++)
        text[i] = "\0a\xc3"[next_random(&seed) % 3];
    return text;
}

static void check_find(uint32_t length)
{
    const char *text = random_text(length);
    for (uint32_t needle_bytes = 1; needle_bytes < 20; needle_bytes++) {
        const char *needles[] = {random_text(needle_bytes),
                                 needle_bytes <= length ? text + length - needle_bytes : NULL};
        for (size_t i = 0; i < DM_LENGTH(needles) && needles[i]; i++)
            CHECK(dm_kernels()->find(text, length, needles[i], needle_bytes) ==
                  dm_plain_kernels.find(text, length, needles[i], needle_bytes));
    }
}

static void check_all_sizes(void)
{
    for (uint32_t count = 0; count <= DM_BATCH_ROWS; count += count < 160 ? 1 : 236) {
        check_filters(count);
        check_hashes(count);
        check_arithmetic(count);
        check_find(count);
        dm_arena_reset(&arena);
    }
}

int main(void)
{
    at_each_cpu_level(check_all_sizes);
    dm_arena_release(&arena);
    return 0;
}
