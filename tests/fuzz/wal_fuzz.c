/* WAL records, which recovery acts on. Each input is tried as every kind. */
#include "fuzz.h"
#include "wal/stripe_record.h"

void make_seeds(uint64_t *seed)
{
    for (size_t count = 0; count < 4; count++) {
        DmBuffer record = {.arena = &fuzz_arena};
        dm_put_bytes(&record, &(DmRecordHead){5, 0, next_random(seed), count << 23},
                     sizeof(DmRecordHead));
        for (size_t at = 0; at < count; at++)
            dm_put_u64(&record, next_random(seed));
        keep_seed(record.data, record.length);
    }
}

/* What is accepted must account for every byte, and stay within the offsets of a file. */
static void try_stripe_record(Bytes input, DmRecordTail tail)
{
    const char *data = dm_copy(&fuzz_arena, input.data, input.bytes);
    DmStripeRecord record;
    if (!dm_stripe_record_read(data, input.bytes, tail, &record))
        return;
    DmBuffer again = {.arena = &fuzz_arena};
    dm_put_bytes(&again, &record.head, sizeof record.head);
    if (tail != DM_NO_TAIL)
        dm_put_bytes(&again, record.items, record.count * (tail == DM_TAIL_OF_IDS ? 8 : 1));
    CHECK(again.length == input.bytes && memcmp(again.data, data, input.bytes) == 0);
    CHECK(tail != DM_TAIL_OF_BYTES || (DmUint128) record.head.offset + record.count <= INT64_MAX);
}

void fuzz(Bytes input)
{
    for (DmRecordTail tail = DM_NO_TAIL; tail <= DM_TAIL_OF_IDS; tail++)
        try_stripe_record(input, tail);
}
