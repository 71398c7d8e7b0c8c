#include "values.h"

#include <inttypes.h>

#include "dates.h"
#include "numbers.h"

typedef struct {
    Conventions *conventions;
    const Column *column;
    Span text;
    uint64_t line;
    Buffer *out;
    Problem *problem;
} Value;

Conventions conventions_of(const Format *format, char delimiter)
{
    return (Conventions){.format = format,
                         .delimiter = delimiter,
                         .date_orders = format->date_order ? format->date_order : ANY_ORDER};
}

static Verdict refuse(const Value *value, Verdict verdict, const char *cause)
{
    complain(value->problem, value->line, "\"%s\" in column \"%s\" %s", shown(value->text).text,
             value->column->name, cause);
    return verdict;
}

static Verdict refuse_as_not(const Value *value, const char *expected)
{
    static const char *const placeholders[] = {"na", "n/a", "#n/a", "none", "nil", "-", "?", "nan"};
    const char *advice = "";
    for (size_t at = 0; at < COUNT_OF(placeholders); at++)
        if (span_is_word(value->text, placeholders[at]))
            advice = "\nIf that stands for a missing value, name it with --null.";
    complain(value->problem, value->line, "\"%s\" in column \"%s\" is not %s%s",
             shown(value->text).text, value->column->name, expected, advice);
    return VALUE_BAD;
}

static Verdict write_as_is(const Value *value)
{
    buffer_add(value->out, value->text);
    return VALUE_GOOD;
}

static Verdict write_null(const Value *value)
{
    buffer_add(value->out, span_of("\\N"));
    return VALUE_GOOD;
}

static Verdict write_escaped(const Value *value)
{
    static const char escapes[256] = {['\\'] = '\\', ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    Span text = value->text;
    char *start = buffer_reserve(value->out, 2 * text.length), *next = start;
    for (size_t at = 0; at < text.length; at++) {
        char byte = text.data[at], escape = escapes[(unsigned char) byte];
        if (escape)
            *next++ = '\\';
        *next++ = escape ? escape : byte;
    }
    value->out->length += (size_t) (next - start);
    return VALUE_GOOD;
}

static size_t count_digits(Span text, size_t start)
{
    size_t at = start;
    while (at < text.length && is_digit(text.data[at]))
        at++;
    return at - start;
}

/* Digits with at most a decimal point that cannot be anything else: nearly every number. */
static bool is_plain_number(const Value *value)
{
    Span text = value->text;
    size_t sign = text.data[0] == '-', point = sign + count_digits(text, sign);
    if (point == sign || point == text.length)
        return point > sign;
    size_t decimals = count_digits(text, point + 1);
    if (text.data[point] != '.' || point + 1 + decimals != text.length || decimals == 3 ||
        value->column->kind == KIND_INTEGER || value->conventions->format->decimal == ',')
        return false;
    value->conventions->has_decimal_point = true;
    return true;
}

/* 1.234 is what every database writes, so it is doubted only with a reason. */
static bool may_mean_thousands(const Value *value)
{
    char delimiter = value->conventions->delimiter;
    return span_has(value->text, ',') || delimiter == ';' || value->column->kind == KIND_INTEGER ||
           (delimiter != ',' && value->column->rounds_thousandths);
}

static Verdict parse_number(const Value *value, Span text, Number *number)
{
    Conventions *conventions = value->conventions;
    char given = conventions->format->decimal;
    if (given)
        return number_parse(text, given, number)
                   ? VALUE_GOOD
                   : refuse_as_not(value, given == ',' ? "a number with a decimal comma"
                                                       : "a number with a decimal point");
    Number other;
    bool fits_comma = number_parse(text, ',', &other);
    if (!number_parse(text, '.', number))
        return fits_comma ? refuse(value, VALUE_NEEDS_FLAG,
                                   "is a number only if the decimal mark is a comma\n"
                                   "Name the file's mark with \"--decimal ,\" or \"--decimal .\".")
                          : refuse_as_not(value, "a number");
    conventions->has_decimal_point |= !fits_comma;
    bool has_mark = number->has_decimal_mark || other.has_decimal_mark;
    if (has_mark && !conventions->has_decimal_point && may_mean_thousands(value))
        return refuse(value, VALUE_UNSETTLED,
                      "could have decimals or thousands\n"
                      "Name the file's decimal mark with \"--decimal ,\" or \"--decimal .\".");
    return VALUE_GOOD;
}

static Verdict write_number(const Value *value)
{
    Kind kind = value->column->kind;
    if (is_plain_number(value) || (kind == KIND_NUMBER && number_is_special(value->text)))
        return write_as_is(value);
    Span text = value->text;
    bool is_debt = kind == KIND_MONEY && span_starts_with(text, "-$");
    if (is_debt || (kind == KIND_MONEY && text.data[0] == '$'))
        text = span_from(text, is_debt ? 2 : 1);
    Number number;
    Verdict verdict = parse_number(value, text, &number);
    if (verdict != VALUE_GOOD)
        return verdict;
    number.is_negative |= is_debt;
    if (kind == KIND_INTEGER) {
        /* pandas writes 12.0 once a column has a gap. */
        while (span_starts_with(number.fraction, "0"))
            number.fraction = span_from(number.fraction, 1);
        if (number.fraction.length + number.exponent.length > 0)
            return refuse_as_not(value, "a whole number");
    }
    number_write(&number, value->out);
    return VALUE_GOOD;
}

static bool is_plain_date(Span text)
{
    if (text.length < 10 || count_digits(text, 0) != 4 || text.data[4] != '-' ||
        count_digits(text, 5) != 2 || text.data[7] != '-' || count_digits(text, 8) != 2)
        return false;
    if (text.length == 10)
        return true;
    if (text.length < 16 || !is_one_of(text.data[10], " T") || text.data[13] != ':')
        return false;
    for (size_t at = 11; at < text.length; at++)
        if (!is_digit(text.data[at]) && !is_one_of(text.data[at], ":.+-Z"))
            return false;
    return true;
}

static Verdict settle_order(const Value *value, const WrittenDate *date, Day *day)
{
    Conventions *conventions = value->conventions;
    unsigned valid = 0, fitting = 0;
    bool readings_differ = false;
    for (unsigned order = ORDER_DMY; order <= ORDER_YMD; order <<= 1) {
        Day reading;
        if (!date_resolve(date, order, &reading))
            continue;
        valid |= order;
        if (!(conventions->date_orders & order))
            continue;
        readings_differ |= fitting && memcmp(&reading, day, sizeof reading) != 0;
        fitting |= order;
        *day = reading;
    }
    if (!valid)
        return refuse_as_not(value, "a date");
    if (!fitting && conventions->format->date_order)
        return refuse_as_not(value, "a date in the order of --date-order");
    if (!fitting) {
        complain(value->problem, value->line,
                 "\"%s\" in column \"%s\" has another order than the date on line %" PRIu64 "\n"
                 "Name the right one with --date-order dmy, mdy or ymd.",
                 shown(value->text).text, value->column->name, conventions->date_order_line);
        return VALUE_NEEDS_FLAG;
    }
    if (fitting != conventions->date_orders)
        conventions->date_order_line = value->line;
    conventions->date_orders = fitting;
    return readings_differ ? refuse(value, VALUE_UNSETTLED,
                                    "could be more than one date\n"
                                    "Name the order with --date-order dmy, mdy or ymd.")
                           : VALUE_GOOD;
}

static Verdict write_date(const Value *value)
{
    Span text = value->text;
    if (is_plain_date(text) || span_is_word(text, "infinity") || span_is_word(text, "-infinity"))
        return write_as_is(value);
    WrittenDate date;
    Day day = {0};
    if (!date_parse(text, &date))
        return refuse_as_not(value, "a date");
    if (date_depends_on_order(&date)) {
        Verdict verdict = settle_order(value, &date, &day);
        if (verdict != VALUE_GOOD)
            return verdict;
    } else if (!date_resolve(&date, value->conventions->format->date_order, &day)) {
        return refuse_as_not(value, "a date");
    }
    date_write(day, &date, value->out);
    return VALUE_GOOD;
}

/* Spreadsheets translate TRUE and FALSE. */
static Verdict write_boolean(const Value *value)
{
    static const char *const words[][2] = {{"wahr", "falsch"},      {"vrai", "faux"},
                                           {"verdadero", "falso"},  {"vero", "falso"},
                                           {"verdadeiro", "falso"}, {"waar", "onwaar"}};
    for (size_t at = 0; value->text.length > 3 && at < 2 * COUNT_OF(words); at++) {
        if (span_is_word(value->text, words[at / 2][at % 2])) {
            buffer_add_byte(value->out, "tf"[at % 2]);
            return VALUE_GOOD;
        }
    }
    return write_escaped(value);
}

static bool is_word_null(Span text)
{
    return span_equals(text, span_of("NULL"));
}

static bool is_backslash_null(Span text)
{
    return span_equals(text, span_of("\\N"));
}

static void note(uint64_t *first_line, const Value *value)
{
    if (*first_line == 0)
        *first_line = value->line;
}

static Verdict check_null_evidence(const Value *value)
{
    NullEvidence word = value->conventions->word_null;
    NullEvidence backslash = value->conventions->backslash_null;
    if (word.marker_line && word.doubt_line)
        complain(value->problem, word.doubt_line,
                 "a value that is NULL or empty could be text or missing, since line %" PRIu64
                 " writes NULL for a missing one\nName what stands for a missing value with "
                 "\"--null NULL\".",
                 word.marker_line);
    else if (backslash.marker_line && backslash.doubt_line)
        complain(value->problem, backslash.doubt_line,
                 "a backslash or an empty value has two readings, since line %" PRIu64
                 " writes \\N for a missing value\nUse --escapes for an export of PostgreSQL or "
                 "MySQL, or --null '\\N' if other backslashes are text.",
                 backslash.marker_line);
    else
        return VALUE_GOOD;
    return VALUE_NEEDS_FLAG;
}

static Verdict write_text(const Value *value, bool is_quoted)
{
    Conventions *conventions = value->conventions;
    const Format *format = conventions->format;
    Span text = value->text;
    if (format->null_text && !is_quoted && span_equals(text, span_of(format->null_text)))
        return write_null(value);
    if (format->null_text || format->has_escapes)
        return write_escaped(value);

    if (!is_quoted && is_backslash_null(text)) {
        note(&conventions->backslash_null.marker_line, value);
        write_null(value);
    } else if (!is_quoted && text.length == 0) {
        note(&conventions->word_null.doubt_line, value);
        note(&conventions->backslash_null.doubt_line, value);
        write_null(value);
    } else if (!is_quoted && is_word_null(text)) {
        note(&conventions->word_null.doubt_line, value);
        note(&conventions->literal_null_line, value);
        write_as_is(value);
    } else {
        size_t length_before = value->out->length;
        write_escaped(value);
        if (value->out->length - length_before == text.length || !span_has(text, '\\'))
            return VALUE_GOOD;
        note(&conventions->backslash_null.doubt_line, value);
    }
    return check_null_evidence(value);
}

static bool is_missing(const Format *format, Span trimmed)
{
    if (trimmed.length == 0)
        return true;
    if (format->null_text)
        return span_equals(trimmed, span_of(format->null_text));
    return is_word_null(trimmed) || is_backslash_null(trimmed);
}

bool value_is_missing(const Format *format, const Field *field)
{
    return field->is_null || is_missing(format, span_trimmed(field->text));
}

Verdict value_write(Conventions *conventions, const Column *column, const Field *field,
                    uint64_t line, Buffer *out, Problem *problem)
{
    Value value = {conventions, column, field->text, line, out, problem};
    if (field->is_null)
        return write_null(&value);
    if (column->kind == KIND_TEXT)
        return write_text(&value, field->is_quoted);

    Span trimmed = field->text;
    if (trimmed.length > 0 &&
        !(is_digit(trimmed.data[0]) && is_digit(trimmed.data[trimmed.length - 1])))
        trimmed = span_trimmed(trimmed);
    if (is_missing(conventions->format, trimmed)) {
        if (is_word_null(trimmed))
            note(&conventions->word_null.marker_line, &value);
        if (is_backslash_null(trimmed))
            note(&conventions->backslash_null.marker_line, &value);
        write_null(&value);
        return check_null_evidence(&value);
    }
    if (column->kind == KIND_OTHER) {
        if (span_has(trimmed, '\\') && !conventions->format->null_text &&
            !conventions->format->has_escapes)
            note(&conventions->backslash_null.doubt_line, &value);
        write_escaped(&value);
        return check_null_evidence(&value);
    }
    value.text = trimmed;
    if (column->kind == KIND_DATE)
        return write_date(&value);
    return column->kind == KIND_BOOLEAN ? write_boolean(&value) : write_number(&value);
}

bool value_looks_like_number_or_date(Span text)
{
    Number number;
    WrittenDate date;
    text = span_trimmed(text);
    return number_parse(text, '.', &number) || number_parse(text, ',', &number) ||
           date_parse(text, &date);
}
