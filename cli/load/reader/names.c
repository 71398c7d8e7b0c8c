#include "names.h"

#include <locale.h>
#include <wctype.h>

/* The user's locale must not change which column a header means. NULL if there is none. */
static locale_t unicode(void)
{
    static locale_t locale;
    if (!locale)
        locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t) 0);
    return locale;
}

static bool is_letter_or_digit(uint32_t character)
{
    return unicode() ? iswalnum_l(character, unicode()) : character >= 0x80 || iswalnum(character);
}

static uint32_t lower_case(uint32_t character)
{
    return unicode() ? towlower_l(character, unicode()) : towlower(character);
}

static bool add_character(Name *name, uint32_t character)
{
    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t used = strlen(name->text);
    size_t bytes = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    if (used + bytes > MOST_NAME_BYTES)
        return false;
    for (size_t at = bytes - 1; at > 0; at--, character >>= 6)
        name->text[used + at] = (char) (0x80 | (character & 0x3f));
    name->text[used] = (char) (leads[bytes] | character);
    return true;
}

static uint32_t take_character(Span *text)
{
    uint32_t character;
    size_t bytes = utf8_decode(*text, &character);
    *text = span_from(*text, bytes > 0 ? bytes : 1);
    return bytes > 0 ? character : '?';
}

Name name_for_column(Span header)
{
    Name name = {0};
    bool word_ended = false, was_small = false;
    for (Span rest = header; rest.length > 0;) {
        uint32_t character = take_character(&rest), small = lower_case(character);
        if (!is_letter_or_digit(character)) {
            word_ended = name.text[0] != '\0';
            continue;
        }
        if ((word_ended || (was_small && small != character)) && !add_character(&name, '_'))
            break;
        if (!add_character(&name, small))
            break;
        word_ended = false;
        was_small = small == character && !(character >= '0' && character <= '9');
    }
    if (name.text[0] == '\0')
        for (Span rest = span_trimmed(header); rest.length > 0;)
            if (!add_character(&name, take_character(&rest)))
                break;
    return name;
}

Name name_key(Span name)
{
    Name spelled = name_for_column(name), key = {0};
    size_t used = 0;
    for (const char *next = spelled.text; *next; next++)
        if (*next != '_')
            key.text[used++] = *next;
    return used > 0 ? key : spelled;
}
