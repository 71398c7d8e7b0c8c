/* regex_match.c: the operators that run a compiled regex. Their arguments are the text, the flags,
 * the pattern, and a replacement. */
#include "base/bytes.h"
#include "base/error.h"
#include "vector/operators.h"
#include "vector/regex.h"
#include "vector/utf8.h"

/* Finding a match's extent takes a word for each byte. Longer texts are left to the host. */
#define MOST_BYTES 4096

typedef struct {
    uint32_t start;
    uint32_t end;
} Extent;

typedef struct {
    const DmRegex *regex;
    const uint8_t *text;
    uint32_t length;
    Extent groups[DM_REGEX_GROUPS];
    /* The states that can take each byte, and then go on to the end of a match. */
    DmStates *hopeful;
} Matcher;

/* The same few states tend to stay active for many bytes. */
typedef struct {
    const DmStates *links;
    DmStates from;
    DmStates to;
} Stepper;

DM_INLINE DmStates step(Stepper *stepper, DmStates states)
{
    if (states != stepper->from) {
        stepper->from = states;
        for (stepper->to = 0; states; states &= states - 1)
            stepper->to |= stepper->links[__builtin_ctzll(states)];
    }
    return stepper->to;
}

const void *dm_prepare_regex(const DmExpr *expr, DmArena *arena)
{
    const DmRegex *regex = dm_regex_compile(&dm_arg(expr, 2)->value.string,
                                            dm_setting(expr, 1) & DM_REGEX_CASELESS, arena);
    if (!regex || (expr->op == DM_OP_REGEX_REPLACE &&
                   !dm_regex_can_substitute(regex, &dm_arg(expr, 3)->value.string)))
        dm_raise(DM_INTERNAL_ERROR, "plan has a regular expression that the engine lacks");
    return regex;
}

static bool can_read(const DmRegex *regex, const DmString *string)
{
    return !regex->uses_locale ||
           dm_utf8_length(dm_string_bytes(string), string->length) == string->length;
}

bool dm_attempt_regex_test(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    const DmRegex *regex = expr->prepared;
    const uint8_t *at = (const uint8_t *) dm_string_bytes(subject);
    const uint8_t *end = at + ((const DmString *) subject)->length;
    Stepper forward = {.links = regex->after};
    DmStates fresh = regex->starts_text ? 0 : regex->whole.first;
    DmStates enough = regex->ends_text ? 0 : regex->whole.last;
    DmStates ready = regex->whole.first;
    DmStates states = 0;
    bool is_empty_match =
        regex->whole.may_be_empty && (at == end || !regex->starts_text || !regex->ends_text);
    for (; at < end && ready && !(states & enough); at++) {
        states = ready & regex->by_byte[*at];
        ready = states ? step(&forward, states) | fresh : fresh;
    }
    *(bool *) result = is_empty_match || (states & (at == end ? regex->whole.last : enough));
    return can_read(regex, subject);
}

/* Fills in `hopeful` for matches that end at `end`, or anywhere up to it. */
static void look_back(Matcher *matcher, uint32_t start, uint32_t end, bool may_end_early)
{
    const DmRegex *regex = matcher->regex;
    const uint8_t *text = matcher->text;
    DmStates *hopeful = matcher->hopeful;
    Stepper backward = {.links = regex->before};
    DmStates fresh = may_end_early ? regex->whole.last : 0;
    DmStates ready = regex->whole.last;
    hopeful[end] = 0;
    for (uint32_t at = end; at-- > start;) {
        DmStates states = hopeful[at] = ready & regex->by_byte[text[at]];
        ready = step(&backward, states) | fresh;
    }
}

/* How far a part can reach from `start` such that `rest` can follow it up to `end`. */
static uint32_t longest_reach(const Matcher *matcher, const DmRegexPiece *piece, uint32_t start,
                              uint32_t end)
{
    const DmStates *hopeful = matcher->hopeful;
    Stepper forward = {.links = matcher->regex->after};
    DmStates states = piece->part.first & hopeful[start];
    uint32_t reach = start;
    for (uint32_t at = start + 1; states; at++) {
        bool may_end = piece->rest.may_be_empty && (at == end || end == UINT32_MAX);
        if ((states & piece->part.last) && (may_end || (hopeful[at] & piece->rest.first)))
            reach = at;
        states = step(&forward, states) & piece->states & hopeful[at];
    }
    return reach;
}

/* Needs `hopeful` for the whole text, and leaves it so after the match. */
static bool find(Matcher *matcher, uint32_t from, uint32_t wanted_groups)
{
    const DmRegex *regex = matcher->regex;
    uint32_t last_start = regex->starts_text ? 0 : matcher->length;
    uint32_t start = from;
    while (start <= last_start && !(matcher->hopeful[start] & regex->whole.first) &&
           !(regex->whole.may_be_empty && (!regex->ends_text || start == matcher->length)))
        start++;
    if (start > last_start)
        return false;
    DmRegexPiece whole = {.part = regex->whole, .states = ~(DmStates) 0, .rest.may_be_empty = true};
    uint32_t end =
        regex->ends_text ? matcher->length : longest_reach(matcher, &whole, start, UINT32_MAX);
    DmStates after_match = matcher->hopeful[end];
    matcher->groups[0] = (Extent){start, end};
    wanted_groups &= ~1U;
    if (wanted_groups && !regex->ends_text)
        look_back(matcher, start, end, false);
    for (const DmRegexPiece *piece = regex->pieces; wanted_groups; piece++) {
        uint32_t reach = longest_reach(matcher, piece, start, end);
        if (piece->group)
            matcher->groups[piece->group] = (Extent){start, reach};
        wanted_groups &= ~(1U << piece->group);
        start = reach;
    }
    matcher->hopeful[end] = after_match;
    return true;
}

static bool begin(Matcher *matcher, const DmExpr *expr, const DmString *subject, DmStates *hopeful)
{
    *matcher = (Matcher){.regex = expr->prepared,
                         .text = (const uint8_t *) dm_string_bytes(subject),
                         .length = subject->length,
                         .hopeful = hopeful};
    if (subject->length >= MOST_BYTES || !can_read(matcher->regex, subject))
        return false;
    look_back(matcher, 0, matcher->length, !matcher->regex->ends_text);
    return true;
}

static DmString text_of(const Matcher *matcher, Extent extent)
{
    return dm_string((const char *) matcher->text + extent.start, extent.end - extent.start);
}

bool dm_attempt_regex_part(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    DmStates hopeful[MOST_BYTES];
    Matcher matcher;
    uint32_t group = ((const DmRegex *) expr->prepared)->group_count > 0;
    if (!begin(&matcher, expr, subject, hopeful) || !(matcher.regex->known_groups >> group & 1) ||
        !find(&matcher, 0, 1U << group))
        return false;
    *(DmString *) result = text_of(&matcher, matcher.groups[group]);
    return true;
}

static void put_extent(DmBuffer *out, const Matcher *matcher, Extent extent)
{
    dm_put_bytes(out, matcher->text + extent.start, extent.end - extent.start);
}

static void put_replacement(DmBuffer *out, const Matcher *matcher, const DmString *replacement)
{
    const char *text = dm_string_bytes(replacement);
    for (uint32_t at = 0; at < replacement->length; at++) {
        if (text[at] != '\\' || text[++at] == '\\')
            dm_put_bytes(out, text + at, 1);
        else
            put_extent(out, matcher, matcher->groups[text[at] == '&' ? 0 : text[at] - '0']);
    }
}

static uint32_t groups_named(const DmString *replacement)
{
    const char *text = dm_string_bytes(replacement);
    uint32_t groups = 0;
    for (uint32_t at = 0; at < replacement->length; at++) {
        if (text[at] == '\\' && text[++at] != '\\' && text[at] != '&')
            groups |= 1U << (text[at] - '0');
    }
    return groups;
}

bool dm_attempt_regex_replace(const DmExpr *expr, const void *subject, void *result, DmArena *arena)
{
    DmStates hopeful[MOST_BYTES];
    Matcher matcher;
    const DmString *replacement = &dm_arg(expr, 3)->value.string;
    uint32_t wanted_groups = groups_named(replacement);
    DmBuffer out = {.arena = arena};
    uint32_t copied = 0;
    if (replacement->length >= MOST_BYTES / 64 || !begin(&matcher, expr, subject, hopeful))
        return false;
    for (uint32_t from = 0; find(&matcher, from, wanted_groups);) {
        Extent match = matcher.groups[0];
        put_extent(&out, &matcher, (Extent){copied, match.start});
        put_replacement(&out, &matcher, replacement);
        copied = from = match.end;
        if (!(dm_setting(expr, 1) & DM_REGEX_GLOBAL))
            break;
        for (from += match.start == match.end;
             from < matcher.length && dm_utf8_is_continuation((char) matcher.text[from]);)
            from++;
    }
    if (out.length > 0)
        put_extent(&out, &matcher, (Extent){copied, matcher.length});
    *(DmString *) result = out.length > 0 ? dm_string(out.data, (uint32_t) out.length)
                                          : text_of(&matcher, (Extent){copied, matcher.length});
    return true;
}
