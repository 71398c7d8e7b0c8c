#include "wal/stripe_record.h"

bool dm_stripe_record_read(const char *data, size_t bytes, DmRecordTail tail,
                           DmStripeRecord *record)
{
    if (bytes < sizeof record->head)
        return false;
    memcpy(&record->head, data, sizeof record->head);
    size_t tail_bytes = bytes - sizeof record->head;
    record->items = data + sizeof record->head;
    record->count = tail == DM_TAIL_OF_IDS ? tail_bytes / sizeof(uint64_t) : tail_bytes;
    switch (tail) {
    case DM_TAIL_OF_BYTES:
        return record->head.offset <= INT64_MAX - tail_bytes;
    case DM_TAIL_OF_IDS:
        return tail_bytes % sizeof(uint64_t) == 0;
    default:
        return tail_bytes == 0;
    }
}
