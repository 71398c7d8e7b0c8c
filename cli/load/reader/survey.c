#include "survey.h"

#include <ctype.h>
#include <stdio.h>

#include "dates.h"
#include "numbers.h"

enum { NOT_BOOLEAN = 1, NOT_NUMBER = 2, NOT_DATE = 4, NOT_UUID = 8, ONLY_TEXT = 15 };
enum { FAST_NUMERIC_DIGITS = 18 };

static bool is_boolean(Span text)
{
    return span_is_word(text, "true") || span_is_word(text, "false") ||
           (text.length == 1 && is_one_of(text.data[0], "tf"));
}

static bool is_uuid(Span text)
{
    static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    if (text.length != strlen(pattern))
        return false;
    for (size_t at = 0; at < text.length; at++)
        if (pattern[at] == '-' ? text.data[at] != '-' : !isxdigit((unsigned char) text.data[at]))
            return false;
    return true;
}

/* Without --decimal a comma still makes a number, so that the load asks for the flag. */
static bool note_number(Findings *findings, const Format *format, Span text)
{
    Number number;
    if (!number_parse(text, format->decimal ? format->decimal : '.', &number) &&
        (format->decimal || !span_has(text, ',') || !number_parse(text, ',', &number)))
        return false;
    /* Postcodes, telephone numbers and codes such as 12E345. */
    bool is_plain =
        number.has_decimal_mark || span_has(number.exponent, '-') || span_has(number.exponent, '+');
    if (text.data[0] == '+' || (number.whole.length > 1 && number.whole.data[0] == '0') ||
        (!is_plain && (span_has(number.whole, ' ') || number.exponent.length > 0)))
        return false;

    int digits = 0, scale = (int) number.fraction.length;
    for (size_t at = 0; at < number.whole.length; at++)
        digits += is_digit(number.whole.data[at]);
    if (!findings->has_value)
        findings->scale = scale;
    findings->scales_differ |= scale != findings->scale || number.exponent.length > 0;
    findings->has_fraction |= scale > 0 || number.exponent.length > 0;
    findings->needs_numeric |=
        digits > 19 || (digits == 19 && (number.group_mark ||
                                         memcmp(number.whole.data, "9223372036854775807", 19) > 0));
    if (digits > findings->whole_digits)
        findings->whole_digits = digits;
    return true;
}

static bool has_zone(const char *time)
{
    time += 1 + strspn(time + 1, "0123456789:. ");
    if (strncmp(time, "am", 2) == 0 || strncmp(time, "pm", 2) == 0)
        time += 2;
    return *time != '\0' && strcmp(time, "bc") != 0;
}

/* It goes by the shape, so that the load names a 30 February. 1.2.10 is more likely a version. */
static bool note_date(Findings *findings, Span text)
{
    WrittenDate date;
    if (!date_parse(text, &date))
        return false;
    const DatePart *parts = date.parts;
    bool has_name = parts[0].digits == 0 || parts[1].digits == 0;
    bool year_leads = parts[0].digits == 4 && parts[2].digits <= 2;
    bool year_trails = parts[0].digits <= 2 && parts[2].digits == 4;
    bool is_short = parts[0].digits <= 2 && parts[2].digits == 2 &&
                    (has_name || span_has(text, '/') || date.time[0] ||
                     (span_has(text, '.') && text.length == strlen("04.03.25")));
    if (parts[1].digits > 2 || parts[2].digits == 0 || !(year_leads || year_trails || is_short))
        return false;
    Day day;
    bool is_packed = text.length == 8 && year_leads && is_digit(text.data[4]);
    if (is_packed || (!has_name && parts[1].value > 31) ||
        (is_short && !date_resolve(&date, ORDER_DMY, &day) &&
         !date_resolve(&date, ORDER_MDY, &day) && !date_resolve(&date, ORDER_YMD, &day)))
        return false;
    bool has_time = date.time[0] && strcmp(date.time, " bc") != 0;
    findings->has_time |= has_time;
    *(has_time && has_zone(date.time) ? &findings->has_zone : &findings->lacks_zone) = true;
    return true;
}

static void note_value(Findings *findings, const Format *format, Span text)
{
    if (!(findings->ruled_out & NOT_BOOLEAN) && !is_boolean(text))
        findings->ruled_out |= NOT_BOOLEAN;
    if (!(findings->ruled_out & NOT_NUMBER) && !note_number(findings, format, text))
        findings->ruled_out |= NOT_NUMBER;
    if (!(findings->ruled_out & NOT_DATE) && !note_date(findings, text))
        findings->ruled_out |= NOT_DATE;
    if (!(findings->ruled_out & NOT_UUID) && !is_uuid(text))
        findings->ruled_out |= NOT_UUID;
    findings->has_value = true;
}

bool survey_rows(Reader *reader, Findings *findings, Problem *problem)
{
    const Format *format = reader->conventions.format;
    Record record;
    ReadStatus status;
    while ((status = reader_next_record(reader, &record, problem)) < READ_END) {
        for (int at = 0; status == READ_ROW && at < record.field_count; at++) {
            int column = reader->layout.column_of[at];
            if (column >= 0 && findings[column].ruled_out != ONLY_TEXT &&
                !value_is_missing(format, &record.fields[at]))
                note_value(&findings[column], format, span_trimmed(record.fields[at].text));
        }
    }
    return status == READ_END;
}

static const char *plain_type(const Findings *findings)
{
    if (!findings->has_value)
        return "text";
    if (!(findings->ruled_out & NOT_BOOLEAN))
        return "boolean";
    if (!(findings->ruled_out & NOT_NUMBER))
        return findings->has_fraction || findings->needs_numeric ? "numeric" : "bigint";
    if (!(findings->ruled_out & NOT_DATE) && !(findings->has_zone && findings->lacks_zone))
        return findings->has_zone ? "timestamptz" : findings->has_time ? "timestamp" : "date";
    return findings->ruled_out & NOT_UUID ? "text" : "uuid";
}

/* Where all values have the same decimals, a fixed scale changes none and is far faster. */
TypeName survey_type(const Findings *findings)
{
    TypeName name;
    if (!(findings->ruled_out & NOT_NUMBER) && findings->has_fraction && !findings->scales_differ &&
        findings->whole_digits + findings->scale <= FAST_NUMERIC_DIGITS)
        snprintf(name.text, sizeof name.text, "numeric(%d, %d)", FAST_NUMERIC_DIGITS,
                 findings->scale);
    else
        snprintf(name.text, sizeof name.text, "%s", plain_type(findings));
    return name;
}
