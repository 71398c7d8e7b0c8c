/* text_functions.c: searching, cutting and changing text. No character's bytes are found inside
 * another's, so searches go by bytes. */
#include "base/error.h"
#include "vector/operators.h"
#include "vector/utf8.h"

typedef struct {
    const char *start;
    const char *end;
} Span;

static Span span_at(const DmCall *call, uint32_t arg, uint32_t row)
{
    const DmString *string = (const DmString *) call->args[arg].values + row;
    return (Span){dm_string_bytes(string), dm_string_bytes(string) + string->length};
}

static uint32_t bytes_of(Span span)
{
    return (uint32_t) (span.end - span.start);
}

static const char *find(Span text, Span sought)
{
    return memmem(text.start, bytes_of(text), sought.start, bytes_of(sought));
}

static Span last_character(Span text)
{
    const char *start = text.end - 1;
    while (start > text.start && dm_utf8_is_continuation(*start))
        start--;
    return (Span){start, text.end};
}

DmVector dm_compute_trim(const DmCall *call)
{
    DmOp op = call->expr->op;
    DmString *results = DM_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        Span text = span_at(call, 0, row);
        Span unwanted = span_at(call, 1, row);
        while (op != DM_OP_TRIM_END && text.start < text.end &&
               find(unwanted, (Span){text.start, dm_utf8_next(text.start, text.end)}))
            text.start = dm_utf8_next(text.start, text.end);
        while (op != DM_OP_TRIM_START && text.start < text.end &&
               find(unwanted, last_character(text)))
            text.end = last_character(text).start;
        results[row] = dm_string(text.start, bytes_of(text));
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_position(const DmCall *call)
{
    int32_t *positions = DM_ARRAY(call->scratch, int32_t, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        Span text = span_at(call, 0, row);
        const char *found = find(text, span_at(call, 1, row));
        positions[row] =
            found ? (int32_t) dm_utf8_length(text.start, (uint32_t) (found - text.start)) + 1 : 0;
    }
    return dm_call_result(call, positions);
}

DmVector dm_compute_starts_with(const DmCall *call)
{
    uint8_t *results = dm_alloc(call->scratch, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        Span text = span_at(call, 0, row);
        Span prefix = span_at(call, 1, row);
        results[row] = bytes_of(prefix) <= bytes_of(text) &&
                       memcmp(text.start, prefix.start, bytes_of(prefix)) == 0;
    }
    return dm_call_result(call, results);
}

DmVector dm_compute_end(const DmCall *call)
{
    bool is_left = call->expr->op == DM_OP_LEFT;
    DmString *results = DM_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        Span text = span_at(call, 0, row);
        int64_t count = ((const int32_t *) call->args[1].values)[row];
        int64_t skipped = is_left ? count : -count;
        if (is_left == (count < 0))
            skipped += dm_utf8_length(text.start, bytes_of(text));
        *(is_left ? &text.end : &text.start) = dm_utf8_advance(text.start, text.end, skipped);
        results[row] = dm_string(text.start, bytes_of(text));
    }
    return dm_call_result(call, results);
}

static DmString replace(Span text, Span old, Span new, DmArena *arena)
{
    uint64_t length = bytes_of(text);
    const char *found;
    if (bytes_of(old) == 0 || !find(text, old))
        return dm_string(text.start, bytes_of(text));
    for (Span rest = text; (found = find(rest, old)); rest.start = found + bytes_of(old))
        length = length - bytes_of(old) + bytes_of(new);
    if (length > DM_MAX_TEXT_BYTES)
        dm_raise(DM_LIMIT_EXCEEDED, "out of memory");
    char *bytes = dm_alloc(arena, length + 1);
    char *next = bytes;
    for (; (found = find(text, old)); text.start = found + bytes_of(old))
        next = mempcpy(mempcpy(next, text.start, (size_t) (found - text.start)), new.start,
                       bytes_of(new));
    memcpy(next, text.start, bytes_of(text));
    return dm_string(bytes, (uint32_t) length);
}

DmVector dm_compute_replace(const DmCall *call)
{
    DmString *results = DM_NEW_ARRAY(call->scratch, DmString, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        if (!dm_call_is_null(call, row))
            results[row] = replace(span_at(call, 0, row), span_at(call, 1, row),
                                   span_at(call, 2, row), call->scratch);
    return dm_call_result(call, results);
}

bool dm_attempt_change_case(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    const DmString *string = subject;
    const uint8_t *bytes = (const uint8_t *) dm_string_bytes(string);
    uint8_t first_letter = expr->op == DM_OP_UPPER ? 'a' : 'A';
    char short_bytes[DM_STRING_INLINE_BYTES];
    char *changed =
        string->length > DM_STRING_INLINE_BYTES ? dm_alloc(arena, string->length) : short_bytes;
    uint8_t bits = 0;
    for (uint32_t at = 0; at < string->length; at++) {
        bool is_letter = (uint8_t) (bytes[at] - first_letter) <= 'z' - 'a';
        changed[at] = (char) (is_letter ? bytes[at] ^ ('a' - 'A') : bytes[at]);
        bits |= bytes[at];
    }
    *(DmString *) result = dm_string(changed, string->length);
    return bits < 0x80;
}
