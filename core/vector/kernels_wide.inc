/* kernels_wide.inc: the kernels over registers of any width. The including file defines
 *
 *   KERNELS                  the name of the table
 *   Register                 the integer register type
 *   above32, above64(a, b)   a bit for each signed lane in which a > b
 *   same8(a, b)              a bit for each byte in which a = b
 *   widen(source)            as many int32_t as a register has 64-bit lanes, sign-extended
 *   keep16(bits, row, kept)  stores row + i for each of 16 bits i that is set; may write 16 rows
 *   find                     the kernel of that name
 *
 * The rows that do not fill a step go to the plain loop. */

typedef uint8_t Lanes8 __attribute__((vector_size(sizeof(Register))));
typedef uint32_t Lanes32 __attribute__((vector_size(sizeof(Register))));
typedef uint64_t Lanes64 __attribute__((vector_size(sizeof(Register))));
typedef int64_t SignedLanes64 __attribute__((vector_size(sizeof(Register))));

enum { LANES8 = sizeof(Register), LANES32 = LANES8 / 4, LANES64 = LANES8 / 8, STEP = 16 };

DM_INLINE Lanes64 load(const void *source)
{
    Lanes64 lanes;
    memcpy(&lanes, source, sizeof lanes);
    return lanes;
}

DM_INLINE void store(void *target, Lanes64 lanes)
{
    memcpy(target, &lanes, sizeof lanes);
}

DM_INLINE uint32_t keep_step(uint32_t bits, uint32_t row, DmRow *kept)
{
    keep16(bits & 0xffff, row, kept);
    return (uint32_t) __builtin_popcount(bits & 0xffff);
}

/* The plain loop numbers its rows from 0, though they start at `row`. */
DM_INLINE uint32_t renumber(DmRow *kept, uint32_t kept_count, uint32_t row)
{
    for (uint32_t i = 0; i < kept_count; i++)
        kept[i] = (DmRow) (kept[i] + row);
    return kept_count;
}

/* Flipping both sign bits turns the unsigned comparison into a signed one. */
static uint32_t select_range32(const uint32_t *values, uint32_t low, uint32_t span, uint32_t count,
                               DmRow *kept)
{
    const uint32_t sign = UINT32_C(1) << 31;
    const Register limit = (Register) ((Lanes32){0} + (span ^ sign));
    uint32_t kept_count = 0;
    uint32_t row = 0;
    for (; row + STEP <= count; row += STEP) {
        uint32_t outside = 0;
        for (uint32_t i = 0; i < STEP; i += LANES32)
            outside |= above32((Register) ((Lanes32) load(values + row + i) - (low ^ sign)), limit)
                       << i;
        kept_count += keep_step(~outside, row, kept + kept_count);
    }
    kept += kept_count;
    uint32_t rest = dm_plain_kernels.select_range32(values + row, low, span, count - row, kept);
    return kept_count + renumber(kept, rest, row);
}

static uint32_t select_range64(const uint64_t *values, uint64_t low, uint64_t span, uint32_t count,
                               DmRow *kept)
{
    const uint64_t sign = UINT64_C(1) << 63;
    const Register limit = (Register) ((Lanes64){0} + (span ^ sign));
    uint32_t kept_count = 0;
    uint32_t row = 0;
    for (; row + STEP <= count; row += STEP) {
        uint32_t outside = 0;
        for (uint32_t i = 0; i < STEP; i += LANES64)
            outside |= above64((Register) (load(values + row + i) - (low ^ sign)), limit) << i;
        kept_count += keep_step(~outside, row, kept + kept_count);
    }
    kept += kept_count;
    uint32_t rest = dm_plain_kernels.select_range64(values + row, low, span, count - row, kept);
    return kept_count + renumber(kept, rest, row);
}

DM_INLINE uint32_t with_outcome(uint32_t below, uint32_t above, DmOutcomes outcomes)
{
    return (outcomes & DM_BELOW ? below : 0) | (outcomes & DM_ABOVE ? above : 0) |
           (outcomes & DM_SAME ? ~(below | above) : 0);
}

static uint32_t select_pairs32(const int32_t *a, const int32_t *b, DmOutcomes outcomes,
                               uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    uint32_t row = 0;
    for (; row + STEP <= count; row += STEP) {
        uint32_t below = 0;
        uint32_t above = 0;
        for (uint32_t i = 0; i < STEP; i += LANES32) {
            below |= above32((Register) load(b + row + i), (Register) load(a + row + i)) << i;
            above |= above32((Register) load(a + row + i), (Register) load(b + row + i)) << i;
        }
        kept_count += keep_step(with_outcome(below, above, outcomes), row, kept + kept_count);
    }
    kept += kept_count;
    uint32_t rest = dm_plain_kernels.select_pairs32(a + row, b + row, outcomes, count - row, kept);
    return kept_count + renumber(kept, rest, row);
}

static uint32_t select_pairs64(const int64_t *a, const int64_t *b, DmOutcomes outcomes,
                               uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    uint32_t row = 0;
    for (; row + STEP <= count; row += STEP) {
        uint32_t below = 0;
        uint32_t above = 0;
        for (uint32_t i = 0; i < STEP; i += LANES64) {
            below |= above64((Register) load(b + row + i), (Register) load(a + row + i)) << i;
            above |= above64((Register) load(a + row + i), (Register) load(b + row + i)) << i;
        }
        kept_count += keep_step(with_outcome(below, above, outcomes), row, kept + kept_count);
    }
    kept += kept_count;
    uint32_t rest = dm_plain_kernels.select_pairs64(a + row, b + row, outcomes, count - row, kept);
    return kept_count + renumber(kept, rest, row);
}

static uint32_t select_bytes(const uint8_t *bytes, uint8_t wanted, uint32_t count, DmRow *kept)
{
    uint32_t kept_count = 0;
    uint32_t row = 0;
    for (; row + LANES8 <= count; row += LANES8) {
        uint64_t same = same8((Register) load(bytes + row), (Register) ((Lanes8){0} + wanted));
        for (uint32_t i = 0; i < LANES8; i += STEP)
            kept_count += keep_step((uint32_t) (same >> i), row + i, kept + kept_count);
    }
    kept += kept_count;
    uint32_t rest = dm_plain_kernels.select_bytes(bytes + row, wanted, count - row, kept);
    return kept_count + renumber(kept, rest, row);
}

DM_INLINE void mix_in(Lanes64 keys, bool is_first, uint64_t seed, uint64_t *hashes)
{
    Lanes64 x = (is_first ? keys + seed : keys + load(hashes)) * DM_HASH_FIRST_FACTOR;
    x = (x ^ x >> 32) * DM_HASH_SECOND_FACTOR;
    store(hashes, x ^ x >> 32);
}

static void hash32(const int32_t *keys, uint32_t count, const uint64_t *seed, uint64_t *hashes)
{
    uint64_t start = seed ? *seed : 0;
    uint32_t row = 0;
    for (; row + LANES64 <= count; row += LANES64)
        mix_in((Lanes64) widen(keys + row), seed != NULL, start, hashes + row);
    dm_plain_kernels.hash32(keys + row, count - row, seed, hashes + row);
}

static void hash64(const uint64_t *keys, uint32_t count, const uint64_t *seed, uint64_t *hashes)
{
    uint64_t start = seed ? *seed : 0;
    uint32_t row = 0;
    for (; row + LANES64 <= count; row += LANES64)
        mix_in(load(keys + row), seed != NULL, start, hashes + row);
    dm_plain_kernels.hash64(keys + row, count - row, seed, hashes + row);
}

DM_INLINE Lanes64 magnitude(Lanes64 values)
{
    return values ^ (Lanes64) ((SignedLanes64) values < 0);
}

DM_INLINE uint64_t or_lanes(Lanes64 lanes)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < LANES64; i++)
        bits |= lanes[i];
    return bits;
}

DM_INLINE DmMagnitudes calculate(char op, DmArithmeticKernel plain, const int64_t *a,
                                 const int64_t *b, uint32_t count, int64_t *results)
{
    Lanes64 a_bits = {0};
    Lanes64 b_bits = {0};
    uint32_t row = 0;
    for (; row + LANES64 <= count; row += LANES64) {
        Lanes64 x = load(a + row);
        Lanes64 y = load(b + row);
        a_bits |= magnitude(x);
        b_bits |= magnitude(y);
        store(results + row, op == '+' ? x + y : op == '-' ? x - y : x * y);
    }
    DmMagnitudes rest = plain(a + row, b + row, count - row, results + row);
    return (DmMagnitudes){rest.a | or_lanes(a_bits), rest.b | or_lanes(b_bits)};
}

static DmMagnitudes add(const int64_t *a, const int64_t *b, uint32_t count, int64_t *results)
{
    return calculate('+', dm_plain_kernels.add, a, b, count, results);
}

static DmMagnitudes subtract(const int64_t *a, const int64_t *b, uint32_t count, int64_t *results)
{
    return calculate('-', dm_plain_kernels.subtract, a, b, count, results);
}

static DmMagnitudes multiply(const int64_t *a, const int64_t *b, uint32_t count, int64_t *results)
{
    return calculate('*', dm_plain_kernels.multiply, a, b, count, results);
}

DM_INLINE uint64_t multiply_add_by(const int64_t *values, int64_t factor, int64_t addend,
                                   uint32_t count, int64_t *results)
{
    Lanes64 bits = {0};
    uint32_t row = 0;
    for (; row + LANES64 <= count; row += LANES64) {
        Lanes64 x = load(values + row);
        bits |= magnitude(x);
        store(results + row, x * (uint64_t) factor + (uint64_t) addend);
    }
    return or_lanes(bits) |
           dm_plain_kernels.multiply_add(values + row, factor, addend, count - row, results + row);
}

/* The commonest factors need no multiplication. */
static uint64_t multiply_add(const int64_t *values, int64_t factor, int64_t addend, uint32_t count,
                             int64_t *results)
{
    if (factor == 1)
        return multiply_add_by(values, 1, addend, count, results);
    if (factor == -1)
        return multiply_add_by(values, -1, addend, count, results);
    return multiply_add_by(values, factor, addend, count, results);
}

const DmKernels KERNELS = {
    select_range32, select_range64, select_pairs32, select_pairs64,
    select_bytes,   hash32,         hash64,         add,
    subtract,       multiply,       multiply_add,   find,
};
