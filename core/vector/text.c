/* text.c: functions of text. A part of a long string borrows that string's bytes. */
#include "base/error.h"
#include "vector/operators.h"
#include "vector/utf8.h"

/* Characters from `start` up to but not including `stop`, counted from 1. */
static DmString substring(const DmString *string, int64_t start, int64_t stop)
{
    start = DM_MAX(start, 1);
    uint32_t prefix = (uint32_t) (string->words[0] >> 32);
    if (start < stop && stop <= 5 && stop <= string->length + 1 &&
        (prefix & (uint32_t) DM_HIGH_BITS) == 0) {
        uint64_t length = (uint64_t) (stop - start);
        uint64_t bytes = prefix >> 8 * (start - 1) & ((UINT64_C(1) << 8 * length) - 1);
        return (DmString){.words = {bytes << 32 | length, 0}};
    }
    const char *end = dm_string_bytes(string) + string->length;
    const char *first = dm_utf8_advance(dm_string_bytes(string), end, start - 1);
    if (stop - start < end - first)
        end = dm_utf8_advance(first, end, stop - start);
    return dm_string(first, (uint32_t) (end - first));
}

DmVector dm_compute_substring(const DmCall *call)
{
    const DmString *strings = call->args[0].values;
    const int32_t *starts = call->args[1].values;
    const int32_t *lengths = call->args[2].values; /* NULL without a third argument */
    DmString *results = DM_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        if (lengths && lengths[row] < 0 && !dm_call_is_null(call, row))
            dm_raise(DM_SUBSTRING_ERROR, "negative substring length not allowed");
        int64_t stop = lengths ? (int64_t) starts[row] + lengths[row] : INT64_MAX;
        results[row] = substring(&strings[row], starts[row], stop);
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_length(const DmCall *call)
{
    const DmString *strings = call->args[0].values;
    int32_t *lengths = DM_ARRAY(call->scratch, int32_t, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        lengths[row] =
            (int32_t) dm_utf8_length(dm_string_bytes(&strings[row]), strings[row].length);
    return dm_call_result(call, lengths);
}

/* `string` followed by `added_bytes` of `added`, or of blanks if that is NULL. */
static DmString extended(const DmString *string, const char *added, uint32_t added_bytes,
                         DmArena *arena)
{
    size_t length = (size_t) string->length + added_bytes;
    if (added_bytes == 0)
        return *string;
    if (length > DM_MAX_TEXT_BYTES)
        dm_raise(DM_INTERNAL_ERROR, "invalid memory alloc request size %zu",
                 length + DM_VARLENA_HEADER_BYTES);
    char short_bytes[DM_STRING_INLINE_BYTES];
    char *bytes = length > DM_STRING_INLINE_BYTES ? dm_alloc(arena, length) : short_bytes;
    char *tail = mempcpy(bytes, dm_string_bytes(string), string->length);
    if (added)
        memcpy(tail, added, added_bytes);
    else
        memset(tail, ' ', added_bytes);
    return dm_string(bytes, (uint32_t) length);
}

DmVector dm_compute_concat(const DmCall *call)
{
    const DmString *a = call->args[0].values;
    const DmString *b = call->args[1].values;
    DmString *results = DM_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        results[row] = dm_call_is_null(call, row) ? dm_string(NULL, 0)
                                                  : extended(&a[row], dm_string_bytes(&b[row]),
                                                             b[row].length, call->scratch);
    return dm_call_result(call, results);
}

DmVector dm_compute_trim_blanks(const DmCall *call)
{
    const DmString *strings = call->args[0].values;
    DmString *results = DM_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        const char *bytes = dm_string_bytes(&strings[row]);
        uint32_t length = strings[row].length;
        while (length > 0 && bytes[length - 1] == ' ')
            length--;
        results[row] = length == strings[row].length ? strings[row] : dm_string(bytes, length);
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_pad_blanks(const DmCall *call)
{
    const DmString *strings = call->args[0].values;
    uint32_t pad = dm_arg(call->expr, 0)->type.pad;
    DmString *results = DM_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        uint32_t length = dm_utf8_length(dm_string_bytes(&strings[row]), strings[row].length);
        uint32_t blanks = length < pad && !dm_call_is_null(call, row) ? pad - length : 0;
        results[row] = extended(&strings[row], NULL, blanks, call->scratch);
    }
    return dm_call_result(call, results);
}
