#include "numbers.h"

static Span take_digits(Span *rest)
{
    Span digits = {rest->data, 0};
    while (digits.length < rest->length && is_digit(rest->data[digits.length]))
        digits.length++;
    *rest = span_from(*rest, digits.length);
    return digits;
}

static bool take(Span *rest, const char *prefix)
{
    bool found = span_starts_with(*rest, prefix);
    if (found)
        *rest = span_from(*rest, strlen(prefix));
    return found;
}

/* Returns whether the number is negative. Ledgers write (5) and 5-. */
static bool take_sign(Span *rest)
{
    if (take(rest, "-") || take(rest, "\u2212"))
        return true;
    if (take(rest, "+") || rest->length < 2)
        return false;
    char last = rest->data[rest->length - 1];
    if (last != '-' && !(last == ')' && take(rest, "(")))
        return false;
    rest->length--;
    return true;
}

static char take_group_mark(Span *rest, char decimal_mark)
{
    if (rest->length == 0 || rest->data[0] == decimal_mark || rest->data[0] == '\t')
        return 0;
    size_t space_bytes = leading_space_bytes(*rest);
    *rest = span_from(*rest, space_bytes);
    if (space_bytes > 0)
        return ' ';
    if (take(rest, "'") || take(rest, "\u2019"))
        return '\'';
    return take(rest, ",") ? ',' : take(rest, ".") ? '.' : 0;
}

/* Groups have three digits. In India all but the last have two. */
static bool take_whole(Span *rest, char decimal_mark, Number *number)
{
    Span first = take_digits(rest);
    size_t last_digits = 0, inner_digits = 0;
    for (char mark; (mark = take_group_mark(rest, decimal_mark)) != 0;) {
        if ((number->group_mark && mark != number->group_mark) ||
            (inner_digits && last_digits != inner_digits))
            return false;
        number->group_mark = mark;
        inner_digits = last_digits;
        last_digits = take_digits(rest).length;
        if (last_digits != 3 && !(last_digits == 2 && mark == ','))
            return false;
    }
    number->whole = (Span){first.data, (size_t) (rest->data - first.data)};
    return !number->group_mark || (last_digits == 3 && first.length > 0 && first.data[0] != '0' &&
                                   first.length <= (inner_digits ? inner_digits : 3));
}

bool number_parse(Span text, char decimal_mark, Number *number)
{
    *number = (Number){.is_negative = take_sign(&text)};
    if (!take_whole(&text, decimal_mark, number))
        return false;
    number->has_decimal_mark = text.length > 0 && text.data[0] == decimal_mark;
    text = span_from(text, number->has_decimal_mark);
    number->fraction = take_digits(&text);
    number->exponent = text;
    if (text.length > 0) {
        if (number->group_mark || !(take(&text, "e") || take(&text, "E")))
            return false;
        if (!take(&text, "-"))
            take(&text, "+");
        if (take_digits(&text).length == 0)
            return false;
    }
    return text.length == 0 && number->whole.length + number->fraction.length > 0;
}

void number_write(const Number *number, Buffer *out)
{
    if (number->is_negative)
        buffer_add_byte(out, '-');
    if (number->whole.length == 0)
        buffer_add_byte(out, '0');
    for (size_t at = 0; at < number->whole.length; at++)
        if (is_digit(number->whole.data[at]))
            buffer_add_byte(out, number->whole.data[at]);
    if (number->fraction.length > 0) {
        buffer_add_byte(out, '.');
        buffer_add(out, number->fraction);
    }
    buffer_add(out, number->exponent);
}

bool number_is_special(Span text)
{
    if (span_is_word(text, "nan"))
        return true;
    if (!take(&text, "-"))
        take(&text, "+");
    return span_is_word(text, "inf") || span_is_word(text, "infinity");
}
