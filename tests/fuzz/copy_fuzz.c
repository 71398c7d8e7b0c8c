/* COPY's input. An input is a Heading that picks the options and the columns, and then lines.
 *
 * A second pass declines every field, and so shows each one's text. Whatever a kernel accepts must
 * be what the C library reads there, and a cut between whole lines must change nothing. */
#include <errno.h>
#include <math.h>
#include <time.h>

#include "fuzz.h"
#include "load/lines.h"

enum { MOST_FIELDS = 3, UNIX_SECONDS_AT_2000 = 946684800 };

typedef struct {
    uint8_t style;
    uint8_t flags;
    uint8_t last_field;
    uint8_t types[MOST_FIELDS];
} Heading;

static const DmLineFormat styles[] = {
    {false, false, '\t', 0, 0, "\\N", .null_length = 2},
    {true, false, ',', '"', '"', "", .null_length = 0},
    {true, true, ',', '"', '"', "", .null_length = 0},
    {true, false, ';', '\'', '\\', "NULL", .null_length = 4},
    {false, true, '-', 0, 0, "", .null_length = 0},
    {true, false, '1', '\\', '1', ".", .null_length = 1},
};

static const struct {
    DmFieldType type;
    const char *examples[2];
} types[] = {
    {{DM_SPELL_TEXT, .type = {.kind = DM_STRING}}, {"a \"plum\"\" or two\"", "\\x41\\101\\né"}},
    {{DM_SPELL_TEXT, .type = {.kind = DM_STRING, .pad = 3}, .limit = 3}, {"é    ", "'a\\'b'"}},
    {{DM_SPELL_BOOLEAN, .type = {.kind = DM_BOOL}}, {"t", "False"}},
    {{DM_SPELL_SMALLINT, .type = {.kind = DM_INT32}}, {"32767", "-32768"}},
    {{DM_SPELL_INTEGER, .type = {.kind = DM_INT32}}, {"-99999999", "2147483647"}},
    {{DM_SPELL_BIGINT, .type = {.kind = DM_INT64}}, {"42", "-9223372036854775808"}},
    {{DM_SPELL_FLOAT, .type = {.kind = DM_FLOAT32}}, {"1677.7215", "-1.5e-30"}},
    {{DM_SPELL_FLOAT, .type = {.kind = DM_FLOAT64}}, {"900719925.4740991", "1E+308"}},
    {{DM_SPELL_NUMERIC, .type = {.kind = DM_DECIMAL, .scale = 2}, .limit = 9},
     {"9999999.99", "-0.125"}},
    {{DM_SPELL_NUMERIC, .type = {.kind = DM_DECIMAL, .scale = 10}, .limit = 15},
     {"99999.9", ".00000000005"}},
    {{DM_SPELL_NUMERIC, .type = {.kind = DM_NUMERIC}},
     {"1.50", "-1234567890123456789012345678901234.567"}},
    {{DM_SPELL_NUMERIC, .type = {.kind = DM_NUMERIC, .scale = 30}, .limit = 60},
     {"1234567.5", "-0.1"}},
    {{DM_SPELL_DATE, .type = {.kind = DM_INT32}}, {"2024-02-29", "0001-12-31"}},
    {{DM_SPELL_TIME, .type = {.kind = DM_INT64}, .limit = 6}, {"23:59:59.999999", "00:00:00"}},
    {{DM_SPELL_TIMESTAMP, .type = {.kind = DM_INT64}, .limit = 3},
     {"1900-02-28 10:20:30.123", "9999-12-31"}},
    {{DM_SPELL_TIMESTAMPTZ, .type = {.kind = DM_INT64}, .limit = 6, .knows_z = true},
     {"2000-03-01T00:00:00Z", "2025-06-30 12:00:00.5-09:30"}},
    {{DM_SPELL_UUID, .type = {.kind = DM_STRING}},
     {"0123abcd-4567-89AB-cdef-0123456789ab", "0123"}},
    {{DM_SPELL_BYTEA, .type = {.kind = DM_STRING}}, {"\\x00ff", "\\\\x0123456789abcdef0123456789"}},
};

void make_seeds(uint64_t *seed)
{
    for (uint32_t number = 0; number < DM_LENGTH(styles) * DM_LENGTH(types); number++) {
        Heading heading = {number % DM_LENGTH(styles),
                           (uint8_t) next_random(seed),
                           next_random(seed) % MOST_FIELDS,
                           {number / DM_LENGTH(styles), next_random(seed) % DM_LENGTH(types)}};
        const DmLineFormat *style = &styles[heading.style];
        DmBuffer input = {.arena = &fuzz_arena};
        dm_put_bytes(&input, &heading, sizeof heading);
        for (int line = 0; line < 3; line++) {
            for (int field = 0; field <= heading.last_field; field++) {
                const char *text =
                    line < 2 ? types[heading.types[field]].examples[line] : style->null_text;
                dm_put_bytes(&input, &style->delimiter, field > 0);
                dm_put_bytes(&input, text, strlen(text));
            }
            dm_put_bytes(&input, "\r", style->ends_with_return);
            dm_put_bytes(&input, "\n", 1);
        }
        keep_seed(input.data, input.length);
    }
}

static DmLineFormat format_of(const Heading *heading, bool declines)
{
    static const DmVector defaults[MOST_FIELDS];
    DmLineFormat format = styles[heading->style % DM_LENGTH(styles)];
    DmLineField *fields = DM_NEW_ARRAY(&fuzz_arena, DmLineField, MOST_FIELDS);
    for (uint32_t at = 0; at < MOST_FIELDS; at++) {
        fields[at].type = types[heading->types[at] % DM_LENGTH(types)].type;
        fields[at].type.spelling = declines ? DM_SPELL_NOTHING : fields[at].type.spelling;
        fields[at].column = at;
        fields[at].doubts_null = declines;
    }
    fields->refuses_null = heading->flags & 1;
    fields->force_null = format.is_csv && heading->flags & 2;
    fields->force_not_null = format.is_csv && heading->flags & 4;
    format.fields = fields;
    format.defaults = defaults;
    format.field_count = format.column_count = 1 + heading->last_field % MOST_FIELDS;
    return format;
}

static DmParsedLines parse(const DmLineFormat *format, const char *text, size_t bytes)
{
    if (bytes == 0)
        return (DmParsedLines){0};
    char *copy = memcpy(dm_alloc_zero(&fuzz_arena, bytes + DM_LINES_SLACK_BYTES), text, bytes);
    return dm_parse_lines(format, copy, bytes, &fuzz_arena);
}

static int64_t seconds_of_date(const char *text)
{
    struct tm date = {0};
    CHECK(strptime(text, "%Y-%m-%d", &date) == text + strlen("2000-01-01"));
    int day = date.tm_mday;
    int64_t seconds = timegm(&date) - UNIX_SECONDS_AT_2000;
    CHECK(date.tm_mday == day);
    return seconds;
}

static int64_t microseconds_of_time(const char *text)
{
    char *rest;
    double seconds = strtod(text + strlen("00:00:"), &rest);
    int64_t minutes = strtol(text, NULL, 10) * 60 + strtol(text + strlen("00:"), NULL, 10);
    if (*rest == '+' || *rest == '-') {
        int64_t zone =
            labs(strtol(rest, NULL, 10)) * 60 + (rest[3] ? strtol(rest + 4, NULL, 10) : 0);
        minutes += *rest == '+' ? -zone : zone;
    }
    return minutes * 60000000 + llround(seconds * 1e6);
}

static void check_value(const DmFieldType *field, const char *text, const DmValue *value)
{
    char *end = NULL;
    errno = 0;
    switch (field->spelling) {
    case DM_SPELL_SMALLINT:
        CHECK(value->int32 == (int16_t) value->int32);
        /* fall through */
    case DM_SPELL_INTEGER:
        CHECK(strtoll(text, &end, 10) == value->int32);
        break;
    case DM_SPELL_BIGINT:
        CHECK(strtoll(text, &end, 10) == value->int64);
        break;
    case DM_SPELL_FLOAT:
        CHECK(field->type.kind == DM_FLOAT32 ? strtof(text, &end) == value->float32
                                             : strtod(text, &end) == value->float64);
        break;
    case DM_SPELL_NUMERIC:
        if (field->type.kind == DM_DECIMAL) {
            long double exact = strtold(text, &end) * powl(10, field->type.scale);
            CHECK(fabsl(exact - value->int64) < 0.501);
            CHECK(llabs(value->int64) < dm_powers_of_ten[field->limit]);
        }
        break;
    case DM_SPELL_DATE:
        CHECK(seconds_of_date(text) / 86400 == value->int32);
        break;
    case DM_SPELL_TIME:
        CHECK(microseconds_of_time(text) == value->int64);
        break;
    case DM_SPELL_TIMESTAMP:
    case DM_SPELL_TIMESTAMPTZ:
        CHECK(seconds_of_date(text) * 1000000 + (text[10] ? microseconds_of_time(text + 11) : 0) ==
              value->int64);
        break;
    case DM_SPELL_TEXT:
        CHECK(memcmp(text, dm_string_bytes(&value->string), value->string.length) == 0);
        text += value->string.length;
        CHECK(text[field->type.pad ? strspn(text, " ") : 0] == '\0');
        break;
    default:
        break;
    }
    CHECK(!end || (*end == '\0' && errno == 0));
}

static void check_values(const DmLineFormat *format, DmParsedLines typed, DmParsedLines texts)
{
    uint32_t next_text = 0;
    uint32_t next_doubt = 0;
    CHECK(typed.parsed_bytes == texts.parsed_bytes && typed.line_count == texts.line_count);
    DM_EACH (batch, typed.batches) {
        for (uint32_t at = 0; at < batch->count * format->field_count; at++) {
            uint32_t field = at % format->field_count;
            uint32_t row = at / format->field_count;
            const DmVector *vector = &batch->vectors[field];
            const DmDoubt *text = &texts.doubts.items[next_text++];
            DmValue value = {0};
            memcpy(&value, dm_vector_at(vector, row), dm_kind_bytes(vector->type.kind));
            CHECK(dm_vector_is_null(vector, row) == !text->bytes);
            if (next_doubt < typed.doubts.count &&
                typed.doubts.items[next_doubt].value == dm_vector_at(vector, row))
                next_doubt++;
            else if (text->bytes)
                check_value(&format->fields[field].type,
                            dm_format(&fuzz_arena, "%.*s", (int) text->length, text->bytes),
                            &value);
        }
        for (uint32_t field = 0; field < format->field_count; field++)
            check_vector(&batch->vectors[field], batch->count);
    }
    CHECK(next_text == texts.doubts.count && next_doubt == typed.doubts.count);
}

void fuzz(Bytes input)
{
    if (input.bytes < sizeof(Heading))
        return;
    const Heading *heading = (const Heading *) input.data;
    const char *text = (const char *) (heading + 1);
    DmLineFormat format = format_of(heading, false);
    DmLineFormat declining = format_of(heading, true);
    size_t bytes = dm_whole_lines(&format, text, input.bytes - sizeof *heading);
    DmParsedLines whole = parse(&declining, text, bytes);
    check_values(&format, parse(&format, text, bytes), whole);

    size_t cut = dm_whole_lines(&format, text, seed_from(input) % (bytes + 1));
    DmParsedLines first = parse(&declining, text, cut);
    DmParsedLines second =
        parse(&declining, text + cut, first.parsed_bytes < cut ? 0 : bytes - cut);
    CHECK(first.parsed_bytes + second.parsed_bytes == whole.parsed_bytes);
    CHECK(first.line_count + second.line_count == whole.line_count);
    CHECK(first.doubts.count + second.doubts.count == whole.doubts.count);
}
