/* like.c: LIKE, with the pattern compiled once.
 *
 * A pattern without _ is the literals between its % signs. The first must start the text, the last
 * must end it, and the others are found leftmost first. Bytes suffice for that, since no character
 * of UTF-8 starts inside another. */
#include "vector/operators.h"
#include "vector/rows.h"
#include "vector/utf8.h"

enum { ANY_CHARACTER = 256, ANY_TEXT = 257 }; /* the other tokens are bytes */

typedef struct {
    const char *bytes;
    uint32_t length;
} Literal;

typedef struct {
    uint16_t *tokens;
    uint32_t token_count;
    bool has_any_character;
    Literal
        *literals; /* one more than there are ANY_TEXT tokens; only the outer two can be empty */
    uint32_t literal_count;
    uint32_t least_bytes;
    /* What a match has in the prefix of its DmString, which rejects most rows without a load. */
    uint32_t prefix;
    uint32_t prefix_mask;
} Pattern;

bool dm_like_pattern_is_complete(const DmString *pattern)
{
    uint32_t at = 0;
    while (at < pattern->length)
        at += dm_string_bytes(pattern)[at] == '\\' ? 2 : 1;
    return at == pattern->length;
}

static void read_tokens(Pattern *pattern, const char *text, uint32_t length, DmArena *arena)
{
    pattern->tokens = DM_ARRAY(arena, uint16_t, length);
    uint16_t previous = 0;
    for (uint32_t at = 0; at < length; at++) {
        uint16_t token = (uint8_t) text[at];
        if (token == '\\' && at + 1 < length)
            token = (uint8_t) text[++at];
        else if (token == '%' || token == '_')
            token = token == '%' ? ANY_TEXT : ANY_CHARACTER;
        if (token != ANY_TEXT || previous != ANY_TEXT)
            pattern->tokens[pattern->token_count++] = token;
        pattern->has_any_character |= token == ANY_CHARACTER;
        previous = token;
    }
}

static void split_literals(Pattern *pattern, DmArena *arena)
{
    char *next = dm_alloc(arena, pattern->token_count);
    pattern->literals = DM_ARRAY(arena, Literal, pattern->token_count + 1);
    pattern->literals[pattern->literal_count++] = (Literal){next, 0};
    for (uint32_t i = 0; i < pattern->token_count; i++) {
        if (pattern->tokens[i] == ANY_TEXT) {
            pattern->literals[pattern->literal_count++] = (Literal){next, 0};
        } else {
            *next++ = (char) pattern->tokens[i];
            pattern->literals[pattern->literal_count - 1].length++;
            pattern->least_bytes++;
        }
    }
}

const void *dm_prepare_like(const DmExpr *expr, DmArena *arena)
{
    DmString text = dm_arg(expr, 1)->is_null ? dm_string(NULL, 0) : dm_arg(expr, 1)->value.string;
    Pattern *pattern = DM_NEW(arena, Pattern);
    read_tokens(pattern, dm_string_bytes(&text), text.length, arena);
    split_literals(pattern, arena);
    for (uint32_t i = 0; i < DM_MIN(pattern->token_count, sizeof text.prefix); i++) {
        if (pattern->tokens[i] >= ANY_CHARACTER)
            break;
        pattern->prefix |= (uint32_t) pattern->tokens[i] << 8 * i;
        pattern->prefix_mask |= UINT32_C(0xff) << 8 * i;
    }
    return pattern;
}

/* A mismatch only ever returns to the latest %, so the time is at most text times pattern. */
static bool matches_tokens(const Pattern *pattern, const char *at, const char *end)
{
    const uint16_t *token = pattern->tokens;
    const uint16_t *tokens_end = token + pattern->token_count;
    const uint16_t *retry_token = NULL;
    const char *retry_at = NULL;
    while (at < end) {
        if (token < tokens_end && *token == ANY_TEXT) {
            retry_token = ++token;
            retry_at = at;
            if (token == tokens_end)
                return true;
        } else if (token < tokens_end && (*token == ANY_CHARACTER || *token == (uint8_t) *at)) {
            at = *token++ == ANY_CHARACTER ? dm_utf8_next(at, end) : at + 1;
        } else if (retry_token) {
            token = retry_token;
            at = retry_at = dm_utf8_next(retry_at, end);
        } else {
            return false;
        }
    }
    return token == tokens_end || (*token == ANY_TEXT && token + 1 == tokens_end);
}

DM_INLINE bool starts_with(const char *text, const Literal *literal)
{
    return literal->length == 0 || memcmp(text, literal->bytes, literal->length) == 0;
}

/* The text has at least `least_bytes`. */
DM_INLINE bool matches_literals(const Pattern *pattern, const DmKernels *kernels, const char *at,
                                const char *end)
{
    const Literal *first = pattern->literals;
    const Literal *last = first + pattern->literal_count - 1;
    if (first == last)
        return at + first->length == end && starts_with(at, first);
    end -= last->length;
    if (!starts_with(at, first) || !starts_with(end, last))
        return false;
    at += first->length;
    for (const Literal *literal = first + 1; literal < last; literal++) {
        at = kernels->find(at, (size_t) (end - at), literal->bytes, literal->length);
        if (!at)
            return false;
        at += literal->length;
    }
    return true;
}

DM_INLINE bool matches(const Pattern *pattern, const DmKernels *kernels, const DmString *string)
{
    if (string->length < pattern->least_bytes ||
        (string->words[0] >> 32 & pattern->prefix_mask) != pattern->prefix)
        return false;
    const char *bytes = dm_string_bytes(string);
    if (pattern->has_any_character)
        return matches_tokens(pattern, bytes, bytes + string->length);
    return matches_literals(pattern, kernels, bytes, bytes + string->length);
}

uint32_t dm_match_like(const DmCall *call, bool wanted, DmRow *positions)
{
    const Pattern pattern = *(const Pattern *) call->expr->prepared;
    const DmKernels *kernels = dm_kernels();
    const DmString *strings = call->args[0].values;
    uint32_t kept_count = 0;
    for (uint32_t row = 0, count = call->count; row < count; row++)
        kept_count = dm_keep_if(matches(&pattern, kernels, &strings[row]) == wanted, row, positions,
                                kept_count);
    return kept_count;
}
