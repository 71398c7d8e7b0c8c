/* regex_compile.c: parses a pattern, and makes a state of each byte or set of bytes in it. */
#include "vector/regex.h"
#include "vector/utf8.h"

#define UNBOUNDED UINT32_MAX
#define MOST_ATOMS 200 /* repeats included; it also bounds the nesting */

static const DmRegexPart EMPTY = {.may_be_empty = true};

typedef struct {
    DmRegex *regex;
    const char *at;
    const char *end;
    bool is_caseless;
    bool has_failed;
    uint32_t state_count;
    uint32_t atom_count;
} Parser;

typedef struct {
    bool has[128];
    bool is_negated;
} CharacterSet;

static DmRegexPart fail(Parser *parser)
{
    parser->has_failed = true;
    parser->at = parser->end;
    return EMPTY;
}

static char peek(const Parser *parser)
{
    return parser->at < parser->end ? *parser->at : '\0';
}

static bool take(Parser *parser, const char *word)
{
    size_t length = strlen(word);
    if ((size_t) (parser->end - parser->at) < length || memcmp(parser->at, word, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static void link_states(DmRegex *regex, DmStates from, DmStates to)
{
    for (uint32_t state = 0; state < DM_REGEX_STATES; state++) {
        regex->after[state] |= from >> state & 1 ? to : 0;
        regex->before[state] |= to >> state & 1 ? from : 0;
    }
}

static DmRegexPart in_sequence(DmRegexPart a, DmRegexPart b)
{
    return (DmRegexPart){a.first | (a.may_be_empty ? b.first : 0),
                         b.last | (b.may_be_empty ? a.last : 0), a.may_be_empty && b.may_be_empty};
}

static DmRegexPart concatenate(Parser *parser, DmRegexPart a, DmRegexPart b)
{
    link_states(parser->regex, a.last, b.first);
    return in_sequence(a, b);
}

static DmRegexPart add_state(Parser *parser, uint32_t first_byte, uint32_t end_byte)
{
    if (parser->state_count == DM_REGEX_STATES)
        return fail(parser);
    DmStates state = (DmStates) 1 << parser->state_count++;
    for (uint32_t byte = first_byte; byte < end_byte; byte++)
        parser->regex->by_byte[byte] |= state;
    return (DmRegexPart){state, state, false};
}

static bool is_in(uint32_t code, const char *ranges)
{
    for (; *ranges; ranges += 2) {
        if (code >= (uint8_t) ranges[0] && code <= (uint8_t) ranges[1])
            return true;
    }
    return false;
}

/* A negated set takes any other character too: its first byte, then those that continue it. */
static DmRegexPart add_set(Parser *parser, const CharacterSet *set)
{
    DmRegexPart part = add_state(parser, set->is_negated ? 0xc0 : 0x100, 0x100);
    for (uint32_t code = 0; code < 128; code++) {
        bool has_other_case = parser->is_caseless && is_in(code, "azAZ") && set->has[code ^ 0x20];
        if ((set->has[code] || has_other_case) != set->is_negated)
            parser->regex->by_byte[code] |= part.first;
    }
    if (!set->is_negated)
        return part;
    DmRegexPart tail = add_state(parser, 0x80, 0xc0);
    link_states(parser->regex, tail.last, tail.first);
    tail.may_be_empty = true;
    return concatenate(parser, part, tail);
}

static bool take_class(Parser *parser, CharacterSet *set, bool is_in_brackets)
{
    static const struct {
        const char *name;
        const char *ranges;
    } classes[] = {{"\\d", "09"},       {"\\w", "azAZ09__"},   {"\\s", "\t\r  "},
                   {"\\D", "09"},       {"\\W", "azAZ09__"},   {"\\S", "\t\r  "},
                   {"[:digit:]", "09"}, {"[:alpha:]", "azAZ"}, {"[:alnum:]", "azAZ09"},
                   {"[:lower:]", "az"}, {"[:upper:]", "AZ"},   {"[:space:]", "\t\r  "}};
    for (size_t at = 0; at < sizeof classes / sizeof *classes; at++) {
        bool is_negated = is_in((uint8_t) classes[at].name[1], "AZ");
        if ((is_in_brackets ? is_negated : classes[at].name[0] == '[') ||
            !take(parser, classes[at].name))
            continue;
        for (uint32_t code = 0; code < 128; code++)
            set->has[code] |= is_in(code, classes[at].ranges);
        set->is_negated |= is_negated;
        parser->regex->uses_locale = true;
        return true;
    }
    return false;
}

/* An ASCII character that stands for itself, perhaps escaped. */
static uint8_t take_character(Parser *parser)
{
    if (take(parser, "\\n") || take(parser, "\\r") || take(parser, "\\t"))
        return parser->at[-1] == 'n' ? '\n' : parser->at[-1] == 'r' ? '\r' : '\t';
    bool is_escaped = take(parser, "\\");
    uint8_t code = (uint8_t) peek(parser);
    if (code == 0 || code >= 128 || (is_escaped && is_in(code, "azAZ09"))) {
        fail(parser);
        return 0;
    }
    parser->at++;
    return code;
}

static uint8_t take_member(Parser *parser)
{
    if (take(parser, "[") || take(parser, "-"))
        fail(parser);
    return take_character(parser);
}

static DmRegexPart parse_brackets(Parser *parser)
{
    CharacterSet set = {.is_negated = take(parser, "^")};
    set.has['-'] = take(parser, "-");
    if (peek(parser) == ']' && !set.has['-'])
        return fail(parser);
    while (!parser->has_failed && !take(parser, "]")) {
        if (take(parser, "-]")) {
            set.has['-'] = true;
            break;
        }
        if (take_class(parser, &set, true))
            continue;
        uint8_t low = take_member(parser);
        bool is_range = parser->end - parser->at > 1 && parser->at[1] != ']' && take(parser, "-");
        uint8_t high = is_range ? take_member(parser) : low;
        if (high < low)
            return fail(parser);
        memset(set.has + low, true, high - low + 1U);
    }
    return add_set(parser, &set);
}

static DmRegexPart parse_wide_character(Parser *parser)
{
    DmRegexPart part = EMPTY;
    const char *start = parser->at;
    const char *end = parser->at = dm_utf8_next(start, parser->end);
    for (const char *byte = start; byte < end; byte++)
        part = concatenate(parser, part, add_state(parser, (uint8_t) *byte, (uint8_t) *byte + 1U));
    return parser->is_caseless ? fail(parser) : part;
}

static DmRegexPart parse_alternatives(Parser *parser);

static DmRegexPart parse_atom(Parser *parser)
{
    CharacterSet set = {0};
    if (++parser->atom_count > MOST_ATOMS || strchr("^$*+?{)|", peek(parser)))
        return fail(parser);
    if (take(parser, "(")) {
        parser->regex->group_count += !take(parser, "?:");
        DmRegexPart part = parse_alternatives(parser);
        return take(parser, ")") ? part : fail(parser);
    }
    if (take(parser, "["))
        return parse_brackets(parser);
    if ((uint8_t) peek(parser) >= 128)
        return parse_wide_character(parser);
    if (take(parser, "."))
        set.is_negated = true;
    else if (!take_class(parser, &set, false))
        set.has[take_character(parser)] = true;
    return add_set(parser, &set);
}

static uint32_t take_number(Parser *parser)
{
    uint32_t number = 0;
    if (!is_in((uint8_t) peek(parser), "09"))
        fail(parser);
    while (is_in((uint8_t) peek(parser), "09") && number <= MOST_ATOMS)
        number = number * 10 + (uint32_t) (*parser->at++ - '0');
    return number;
}

/* Returns false if there is none. */
static bool take_quantifier(Parser *parser, uint32_t *least, uint32_t *most)
{
    if (take(parser, "*") || take(parser, "+") || take(parser, "?")) {
        *least = parser->at[-1] == '+';
        *most = parser->at[-1] == '?' ? 1 : UNBOUNDED;
        return true;
    }
    if (!take(parser, "{"))
        return false;
    *least = *most = take_number(parser);
    if (take(parser, ","))
        *most = peek(parser) == '}' ? UNBOUNDED : take_number(parser);
    if (!take(parser, "}") || *most < *least || *most == 0)
        fail(parser);
    return true;
}

/* Each copy needs states of its own, so the atom is parsed again for it. */
static DmRegexPart parse_repeated(Parser *parser, bool *is_quantified)
{
    const char *start = parser->at;
    DmRegexPart copy = parse_atom(parser);
    DmRegexPart all = EMPTY;
    uint32_t least = 1;
    uint32_t most = 1;
    *is_quantified = take_quantifier(parser, &least, &most);
    const char *end = parser->at;
    uint32_t group_count = parser->regex->group_count;
    uint32_t copy_count = most == UNBOUNDED ? DM_MAX(least, 1) : most;
    for (uint32_t made = 1; !parser->has_failed; made++) {
        if (made == copy_count && most == UNBOUNDED)
            link_states(parser->regex, copy.last, copy.first);
        copy.may_be_empty |= made > least;
        all = concatenate(parser, all, copy);
        parser->at = made == copy_count ? end : start;
        if (made == copy_count)
            break;
        copy = parse_atom(parser);
    }
    parser->regex->group_count = group_count;
    return all;
}

static DmRegexPart parse_alternatives(Parser *parser)
{
    DmRegexPart any = {0};
    do {
        DmRegexPart branch = EMPTY;
        bool is_quantified;
        while (!strchr("|)", peek(parser)))
            branch = concatenate(parser, branch, parse_repeated(parser, &is_quantified));
        any = (DmRegexPart){any.first | branch.first, any.last | branch.last,
                            any.may_be_empty || branch.may_be_empty};
    } while (take(parser, "|"));
    return any;
}

static DmStates states_below(uint32_t count)
{
    return count == DM_REGEX_STATES ? ~(DmStates) 0 : ((DmStates) 1 << count) - 1;
}

/* Stops at a bar, since there are no pieces then. */
static void parse_pieces(Parser *parser)
{
    DmRegex *regex = parser->regex;
    DmRegexPiece *open = NULL; /* it captures nothing, so it can grow */
    while (parser->at < parser->end && peek(parser) != '|') {
        if (parser->at + 1 == parser->end && (regex->ends_text = take(parser, "$")))
            break;
        uint32_t groups_before = regex->group_count;
        DmStates states_before = states_below(parser->state_count);
        bool is_capture =
            parser->at + 1 < parser->end && parser->at[0] == '(' && parser->at[1] != '?';
        bool is_quantified;
        DmRegexPart part = parse_repeated(parser, &is_quantified);
        if (regex->group_count >= DM_REGEX_GROUPS) {
            fail(parser);
            break;
        }
        bool captures = regex->group_count > groups_before;
        DmRegexPiece *piece = open && !captures ? open : &regex->pieces[regex->piece_count++];
        piece->part = piece == open ? in_sequence(piece->part, part) : part;
        piece->states |= states_below(parser->state_count) & ~states_before;
        piece->group = is_capture && !is_quantified ? groups_before + 1 : 0;
        regex->known_groups |= 1U << piece->group;
        regex->whole = concatenate(parser, regex->whole, part);
        open = captures ? NULL : piece;
    }
    DmRegexPart rest = EMPTY;
    for (uint32_t at = regex->piece_count; at-- > 0;) {
        regex->pieces[at].rest = rest;
        rest = in_sequence(regex->pieces[at].part, rest);
    }
}

const DmRegex *dm_regex_compile(const DmString *pattern, bool is_caseless, DmArena *arena)
{
    const char *text = dm_string_bytes(pattern);
    const Parser start = {.regex = DM_NEW(arena, DmRegex),
                          .at = text,
                          .end = text + pattern->length,
                          .is_caseless = is_caseless};
    const DmRegex blank = {.whole = EMPTY, .known_groups = 1, .uses_locale = is_caseless};
    Parser parser = start;
    *parser.regex = blank;
    parser.regex->starts_text = take(&parser, "^");
    parse_pieces(&parser);
    if (peek(&parser) == '|') {
        parser = start;
        *parser.regex = blank;
        parser.regex->whole = parse_alternatives(&parser);
    }
    return parser.has_failed || parser.at < parser.end ? NULL : parser.regex;
}

bool dm_regex_can_substitute(const DmRegex *regex, const DmString *replacement)
{
    const char *text = dm_string_bytes(replacement);
    for (uint32_t at = 0; at < replacement->length; at++) {
        if (text[at] != '\\')
            continue;
        uint8_t code = ++at < replacement->length ? (uint8_t) text[at] : 0;
        if (code != '\\' && code != '&' &&
            !(is_in(code, "19") && regex->known_groups >> (code - '0') & 1))
            return false;
    }
    return true;
}
