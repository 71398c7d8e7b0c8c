/* A bitmap marks the bytes that can end a field or need unescaping, 64 at a time. A field whose
 * first mark is its end is used where it lies. Any other is read again, byte by byte. */
#include "load/lines.h"

#include <ctype.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "load/utf8_check.h"

#define MARKED_BYTES 64

typedef struct {
    const char *start; /* of the bytes that `left` is about */
    uint64_t left;
    char delimiter;
    char special; /* the quote or the backslash */
} Marks;

typedef struct {
    const char *bytes;
    uint32_t length;
    bool is_null;
    const char *end; /* the byte after it in the text; NULL if it is malformed */
} Token;

/* One column of the batch that is being filled. */
typedef struct {
    DmLineField field;
    char *values;
    uint8_t *nulls; /* NULL until one is met */
    uint32_t value_bytes;
} Filling;

typedef struct {
    const DmLineFormat *format;
    const char *next; /* the first line not parsed yet */
    const char *end;
    const char *valid_end;
    DmArena *arena;
    Filling *fillings;
    uint32_t capacity;
    uint32_t quoted_lines; /* that the current row has added */
    DmParsedLines parsed;
} Parser;

DM_INLINE uint64_t find_marks(const char *bytes, char delimiter, char special)
{
    uint64_t marks = 0;
#ifdef __SSE2__
    for (int at = 0; at < MARKED_BYTES; at += 16) {
        __m128i some = _mm_loadu_si128((const __m128i *) (bytes + at));
        __m128i ends = _mm_or_si128(_mm_cmpeq_epi8(some, _mm_set1_epi8('\n')),
                                    _mm_cmpeq_epi8(some, _mm_set1_epi8('\r')));
        __m128i others = _mm_or_si128(_mm_cmpeq_epi8(some, _mm_set1_epi8(delimiter)),
                                      _mm_cmpeq_epi8(some, _mm_set1_epi8(special)));
        marks |= (uint64_t) _mm_movemask_epi8(_mm_or_si128(ends, others)) << at;
    }
#else
    for (int at = 0; at < MARKED_BYTES; at++) {
        char byte = bytes[at];
        marks |= (uint64_t) (byte == '\n' || byte == '\r' || byte == delimiter || byte == special)
                 << at;
    }
#endif
    return marks;
}

DM_INLINE void mark_from(Marks *marks, const char *start)
{
    marks->start = start;
    marks->left = find_marks(start, marks->delimiter, marks->special);
}

/* The text's last byte is marked, so this stays within it. */
DM_INLINE const char *take_mark(Marks *marks)
{
    while (marks->left == 0)
        mark_from(marks, marks->start + MARKED_BYTES);
    const char *mark = marks->start + __builtin_ctzll(marks->left);
    marks->left &= marks->left - 1;
    return mark;
}

DM_INLINE void skip_marks_before(Marks *marks, const char *next)
{
    if (next - marks->start < MARKED_BYTES)
        marks->left &= UINT64_MAX << (next - marks->start);
    else
        mark_from(marks, next);
}

DM_INLINE bool is_null_text(const DmLineFormat *format, const char *bytes, size_t length)
{
    return length == format->null_length &&
           (length == 0 ||
            (bytes[0] == format->null_text[0] && memcmp(bytes, format->null_text, length) == 0));
}

static bool ends_field(const DmLineFormat *format, char byte)
{
    return byte == format->delimiter || byte == '\n' || byte == '\r';
}

static bool is_csv_escape(const DmLineFormat *format, const char *at)
{
    return at[0] == format->escape && (at[1] == format->escape || at[1] == format->quote);
}

/* Returns where the field ends, or NULL. Writes it to `unquoted` unless that is NULL. */
static const char *walk_csv_field(Parser *parser, const char *at, char *unquoted, uint32_t *length)
{
    const DmLineFormat *format = parser->format;
    char counted = format->ends_with_return ? '\r' : '\n';
    bool is_quoted = false;
    for (*length = 0; at < parser->end; at++) {
        if (!is_quoted && ends_field(format, *at))
            return at;
        if (is_quoted && is_csv_escape(format, at)) {
            at++;
        } else if (*at == format->quote) {
            is_quoted = !is_quoted;
            continue;
        }
        if (unquoted) {
            unquoted[*length] = *at;
            parser->quoted_lines += *at == counted;
        }
        ++*length;
    }
    return NULL;
}

static Token read_csv_field(Parser *parser, const char *start)
{
    Token token = {0};
    if (walk_csv_field(parser, start, NULL, &token.length)) {
        char *unquoted = dm_alloc_zero(parser->arena, token.length + DM_FIELD_SLACK_BYTES);
        token.end = walk_csv_field(parser, start, unquoted, &token.length);
        token.bytes = unquoted;
    }
    return token;
}

/* The usual quoted field: one pair of quotes around it all, and nothing to unescape or count. */
DM_INLINE bool read_simply_quoted(const Parser *parser, Marks *marks, const char *start,
                                  Token *token)
{
    const DmLineFormat *format = parser->format;
    const char *mark;
    do
        mark = take_mark(marks);
    while (*mark == format->delimiter);
    *token = (Token){start + 1, (uint32_t) (mark - start - 1), false, mark + 1};
    return *mark == format->quote && ends_field(format, mark[1]) &&
           (format->escape == format->quote || !memchr(start, format->escape, token->length + 1));
}

/* `*at` follows the backslash, and moves past the sequence. */
static char unescape(const char **at, const char *end)
{
    static const char letters[] = "bfnrtv";
    static const char controls[] = "\b\f\n\r\t\v";
    char first = *(*at)++;
    unsigned value = 0;
    if (first >= '0' && first <= '7') {
        value = (unsigned) (first - '0');
        for (int more = 0; more < 2 && *at < end && **at >= '0' && **at <= '7'; more++)
            value = value * 8 + (unsigned) (*(*at)++ - '0');
        return (char) value;
    }
    if (first == 'x' && *at < end && isxdigit((uint8_t) * *at)) {
        for (int digits = 0; digits < 2 && *at < end && isxdigit((uint8_t) * *at); digits++) {
            char digit = *(*at)++;
            value =
                value * 16 + (unsigned) (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
        }
        return (char) value;
    }
    const char *letter = memchr(letters, first, sizeof letters - 1);
    return letter ? controls[letter - letters] : first;
}

static Token read_text_field(Parser *parser, const char *start)
{
    const char *end = start;
    for (; end < parser->end && !ends_field(parser->format, *end); end++) {
        if (*end == '\\' && *++end == '.')
            return (Token){0};
    }
    if (end >= parser->end)
        return (Token){0};
    if (is_null_text(parser->format, start, (size_t) (end - start)))
        return (Token){.is_null = true, .end = end};

    char *bytes = dm_alloc_zero(parser->arena, (size_t) (end - start) + DM_FIELD_SLACK_BYTES);
    uint32_t length = 0;
    for (const char *at = start; at < end;) {
        char byte = *at++;
        bytes[length++] = byte == '\\' ? unescape(&at, end) : byte;
    }
    return (Token){bytes, length, false, dm_valid_utf8_bytes(bytes, length) == length ? end : NULL};
}

DM_INLINE Token read_field(Parser *parser, Marks *marks, const char *start,
                           const DmLineField *field)
{
    const DmLineFormat *format = parser->format;
    const char *mark = take_mark(marks);
    Token token = {start, (uint32_t) (mark - start), false, mark};
    if (DM_LIKELY(*mark != marks->special)) {
        token.is_null = is_null_text(format, start, token.length) && !field->force_not_null;
        return token;
    }
    if (!format->is_csv)
        token = read_text_field(parser, start);
    else if (mark != start || !read_simply_quoted(parser, marks, start, &token))
        token = read_csv_field(parser, start);
    if (!token.end)
        return token;
    if (field->force_null)
        token.is_null = is_null_text(format, token.bytes, token.length);
    skip_marks_before(marks, token.end + 1);
    return token;
}

static void add_doubt(Parser *parser, const Filling *filling, Token token, void *value)
{
    memset(value, 0, filling->value_bytes);
    DM_APPEND(parser->arena, parser->parsed.doubts,
              (DmDoubt){.bytes = token.is_null ? NULL : token.bytes,
                        .length = token.length,
                        .field = (uint32_t) (filling - parser->fillings),
                        .value = value});
}

static void add_null(Parser *parser, Filling *filling, uint32_t row, void *value)
{
    if (!filling->nulls)
        filling->nulls = dm_alloc_zero(parser->arena, parser->capacity);
    filling->nulls[row] = 1;
    memset(value, 0, filling->value_bytes);
    if (filling->field.doubts_null)
        add_doubt(parser, filling, (Token){.is_null = true}, value);
}

/* Returns where the next line starts, or NULL to stop at this one. */
DM_INLINE const char *parse_row(Parser *parser, Marks *marks, const char *next, uint32_t row)
{
    const DmLineFormat *format = parser->format;
    Filling *last = parser->fillings + format->field_count - 1;
    if (DM_UNLIKELY(next[0] == '\\') && next[1] == '.' && (next[2] == '\n' || next[2] == '\r'))
        return NULL;
    for (Filling *filling = parser->fillings;; filling++) {
        Token token = read_field(parser, marks, next, &filling->field);
        void *value = filling->values + (size_t) row * filling->value_bytes;
        if (DM_UNLIKELY(!token.end || (token.is_null && filling->field.refuses_null)))
            return NULL;
        if (token.is_null)
            add_null(parser, filling, row, value);
        else if (DM_UNLIKELY(!dm_parse_field(&filling->field.type, token.bytes, token.length, value,
                                             parser->arena)))
            add_doubt(parser, filling, token, value);
        next = token.end + 1;
        if (filling == last)
            break;
        if (DM_UNLIKELY(*token.end != marks->delimiter))
            return NULL;
    }
    if (format->ends_with_return) {
        if (next[-1] != '\r' || *next++ != '\n')
            return NULL;
        take_mark(marks);
    }
    return next[-1] == '\n' && next <= parser->valid_end ? next : NULL;
}

/* Every field takes a byte at least, which bounds the rows of a wide table's batch. */
static void begin_batch(Parser *parser)
{
    const DmLineFormat *format = parser->format;
    size_t most_rows = (size_t) (parser->end - parser->next) / format->field_count + 1;
    parser->capacity = (uint32_t) DM_MIN(most_rows, DM_BATCH_ROWS);
    for (uint32_t at = 0; at < format->field_count; at++) {
        uint32_t value_bytes = dm_kind_bytes(format->fields[at].type.type.kind);
        parser->fillings[at] =
            (Filling){.field = format->fields[at],
                      .values = dm_alloc(parser->arena, (size_t) parser->capacity * value_bytes),
                      .value_bytes = value_bytes};
    }
}

static void end_batch(Parser *parser, uint32_t count)
{
    const DmLineFormat *format = parser->format;
    DmVector *vectors =
        dm_copy(parser->arena, format->defaults, format->column_count * sizeof(DmVector));
    for (uint32_t at = 0; at < format->field_count; at++) {
        const Filling *filling = &parser->fillings[at];
        vectors[filling->field.column] = (DmVector){
            .type = filling->field.type.type, .values = filling->values, .nulls = filling->nulls};
    }
    DM_APPEND(parser->arena, parser->parsed.batches, (DmRowBatch){vectors, count});
}

/* Returns false if it met a line to stop at. */
static bool parse_batch(Parser *parser)
{
    const DmLineFormat *format = parser->format;
    DmParsedLines *parsed = &parser->parsed;
    Marks marks = {.delimiter = format->delimiter,
                   .special = format->is_csv ? format->quote : '\\'};
    uint32_t row = 0;
    bool goes_on = true;
    begin_batch(parser);
    mark_from(&marks, parser->next);
    for (; row < parser->capacity && parser->next < parser->end; row++) {
        uint32_t first_doubt = parsed->doubts.count;
        parser->quoted_lines = 0;
        const char *next = parse_row(parser, &marks, parser->next, row);
        if (!next) {
            parsed->doubts.count = first_doubt;
            goes_on = false;
            break;
        }
        parser->next = next;
        parsed->line_count += 1 + parser->quoted_lines;
        for (uint32_t doubt = first_doubt; doubt < parsed->doubts.count; doubt++)
            parsed->doubts.items[doubt].line = parsed->line_count;
    }
    if (row > 0)
        end_batch(parser, row);
    return goes_on;
}

DmParsedLines dm_parse_lines(const DmLineFormat *format, const char *text, size_t bytes,
                             DmArena *arena)
{
    assert(bytes > 0 && text[bytes - 1] == '\n');
    Parser parser = {.format = format,
                     .next = text,
                     .end = text + bytes,
                     .valid_end = text + dm_valid_utf8_bytes(text, bytes),
                     .arena = arena,
                     .fillings = DM_ARRAY(arena, Filling, format->field_count)};
    while (parser.next < parser.end && parse_batch(&parser)) {
    }
    parser.parsed.parsed_bytes = (size_t) (parser.next - text);
    return parser.parsed;
}

static size_t whole_text_lines(const char *text, size_t bytes)
{
    for (const char *newline; (newline = memrchr(text, '\n', bytes));) {
        size_t length = (size_t) (newline - text);
        for (bytes = length; bytes > 0 && text[bytes - 1] == '\\';)
            bytes--;
        if ((length - bytes) % 2 == 0)
            return length + 1;
    }
    return 0;
}

/* Where a quote escapes itself, a newline is outside quotes if an even number come before it. */
static size_t whole_lines_by_parity(const char *text, size_t bytes, char quote)
{
    uint8_t quotes = 0;
    for (size_t at = 0; at < bytes; at++)
        quotes += text[at] == quote;
    for (; bytes > 0 && (text[bytes - 1] != '\n' || quotes % 2 != 0); bytes--)
        quotes -= text[bytes - 1] == quote;
    return bytes;
}

size_t dm_whole_lines(const DmLineFormat *format, const char *text, size_t bytes)
{
    if (!format->is_csv)
        return whole_text_lines(text, bytes);
    if (format->escape == format->quote)
        return whole_lines_by_parity(text, bytes, format->quote);
    size_t whole_bytes = 0;
    bool is_quoted = false;
    for (size_t at = 0; at < bytes; at++) {
        if (is_quoted && at + 1 < bytes && is_csv_escape(format, text + at))
            at++;
        else if (text[at] == format->quote)
            is_quoted = !is_quoted;
        else if (text[at] == '\n' && !is_quoted)
            whole_bytes = at + 1;
    }
    return whole_bytes;
}
