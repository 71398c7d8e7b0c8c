#include "dates.h"

#include <stdio.h>

#include "format.h"

/* English, German, French, Spanish, Italian, Portuguese and Dutch. */
static const char *const month_names[] = {
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
};

static const char weekday_names[] = "monday tuesday wednesday thursday friday saturday sunday "
                                    "montag dienstag mittwoch donnerstag freitag samstag sonntag "
                                    "lundi mardi mercredi jeudi vendredi samedi dimanche "
                                    "lunes martes miércoles jueves viernes sábado domingo "
                                    "lunedì martedì mercoledì giovedì venerdì sabato domenica "
                                    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag";

static const char filler_words[] = "st nd rd th er of de 年 月 日 년 월 일";

static bool list_has(const char *list, Span word, bool may_be_abbreviated)
{
    while (*list) {
        size_t length = strcspn(list, " ");
        if ((length == word.length || (may_be_abbreviated && length > word.length)) &&
            memcmp(list, word.data, word.length) == 0)
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

/* 0 unless the word starts the name of exactly one month. */
static int month_of(Span word)
{
    int found = 0;
    for (int month = 1; month <= 12 && word.length >= 3; month++) {
        if (!list_has(month_names[month - 1], word, true))
            continue;
        if (found)
            return 0;
        found = month;
    }
    return found;
}

/* Lower case, for Latin-1's letters too, and plain spaces. */
static bool simplify(Span text, char *into)
{
    if (text.length > MOST_DATE_BYTES)
        return false;
    for (unsigned char before = 0; text.length > 0;) {
        size_t space_bytes = leading_space_bytes(text);
        unsigned char byte = space_bytes > 0 ? ' ' : (unsigned char) text.data[0];
        if (byte < ' ' || byte == '\\')
            return false;
        bool is_upper = (byte >= 'A' && byte <= 'Z') || (before == 0xc3 && byte <= 0x9e);
        *into++ = (char) (is_upper ? byte + 0x20 : byte);
        before = byte;
        text = span_from(text, space_bytes > 0 ? space_bytes : 1);
    }
    *into = '\0';
    return true;
}

static Span word_at(const char *next)
{
    Span word = {next, 0};
    while ((next[word.length] >= 'a' && next[word.length] <= 'z') ||
           (unsigned char) next[word.length] >= 0x80)
        word.length++;
    return word;
}

static const char *skip_fillers(const char *next, const char *separators)
{
    for (;;) {
        next += strspn(next, separators);
        Span word = word_at(next);
        if (word.length == 0 || !list_has(filler_words, word, false))
            return next;
        next += word.length;
    }
}

/* Returns what follows the part, or NULL. */
static const char *take_part(const char *next, DatePart *part)
{
    *part = (DatePart){0};
    for (; is_digit(*next); next++) {
        if (++part->digits > 8)
            return NULL;
        part->value = part->value * 10 + (*next - '0');
    }
    if (part->digits > 0)
        return next;
    Span word = word_at(next);
    part->value = month_of(word);
    return part->value ? next + word.length : NULL;
}

static bool take_time(const char *next, WrittenDate *date)
{
    bool has_t = next[0] == 't' && is_digit(next[1]);
    next = has_t ? next + 1 : skip_fillers(next, " .,:");
    if (strncmp(next, "at ", 3) == 0)
        next += 3;
    size_t digits = strspn(next, "0123456789");
    bool is_time = has_t || (digits >= 1 && digits <= 2 && next[digits] == ':');
    if (*next && !is_time && strcmp(next, "bc") != 0)
        return false;
    snprintf(date->time, sizeof date->time, "%s%s", !*next ? "" : has_t ? "T" : " ", next);
    char *comma = strchr(date->time, ',');
    if (comma && is_digit(comma[-1]) && is_digit(comma[1]))
        *comma = '.';
    return true;
}

/* date(1) and Java put the year last: Mar 4 10:30:00 UTC 2025. */
static bool take_time_then_year(char *next, WrittenDate *date)
{
    for (char *space = strchr(next, ' '); space; space = strchr(space + 1, ' ')) {
        if (strspn(space + 1, "0123456789") != 4 || (space[5] != '\0' && space[5] != ' '))
            continue;
        take_part(space + 1, &date->parts[2]);
        memmove(space, space + 5, strlen(space + 5) + 1);
        return take_time(next, date);
    }
    return false;
}

bool date_parse(Span text, WrittenDate *date)
{
    char simple[MOST_DATE_BYTES + 1] = "";
    if (!simplify(text, simple))
        return false;
    const char *next = simple;
    Span first_word = word_at(next);
    if (first_word.length >= 2 && !month_of(first_word) &&
        list_has(weekday_names, first_word, true))
        next += first_word.length + strspn(next + first_word.length, " .,");

    DatePart *parts = date->parts;
    for (int at = 0; at < 3; at++) {
        const char *start = at == 0 ? next : skip_fillers(next, " -/.,");
        next = take_part(start, &parts[at]);
        if (!next)
            return false;
        if (at == 0 && parts[0].digits == 8) {
            int packed = parts[0].value;
            parts[0] = (DatePart){packed / 10000, 4};
            parts[1] = (DatePart){packed / 100 % 100, 2};
            parts[2] = (DatePart){packed % 100, 2};
            break;
        }
        if (at == 2 && *next == ':' && parts[2].digits <= 2)
            return (parts[0].digits == 0 || parts[1].digits == 0) &&
                   take_time_then_year(simple + (start - simple), date);
    }
    return take_time(next, date);
}

bool date_depends_on_order(const WrittenDate *date)
{
    const DatePart *parts = date->parts;
    return parts[0].digits > 0 && parts[0].digits <= 2 && parts[1].digits > 0;
}

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month - 1] + (month == 2 && is_leap);
}

/* No program writes 25-Mar-04 for the year 2025, so only the user can say that. */
static unsigned evident_order(const DatePart *parts, unsigned given_order)
{
    if (parts[0].digits == 0)
        return ORDER_MDY;
    if (parts[0].digits > 2)
        return ORDER_YMD;
    return given_order == ORDER_YMD && parts[2].digits <= 2 ? ORDER_YMD : ORDER_DMY;
}

bool date_resolve(const WrittenDate *date, unsigned order, Day *day)
{
    const DatePart *parts = date->parts;
    if (!date_depends_on_order(date))
        order = evident_order(parts, order);
    DatePart year = parts[order == ORDER_YMD ? 0 : 2];
    DatePart month = parts[order == ORDER_MDY ? 0 : 1];
    DatePart number = parts[order == ORDER_DMY ? 0 : order == ORDER_MDY ? 1 : 2];
    if ((year.digits != 2 && year.digits < 4) || month.digits > 2 || number.digits == 0 ||
        number.digits > 2)
        return false;
    *day = (Day){year.value, month.value, number.value};
    if (year.digits == 2)
        day->year += year.value < 70 ? 2000 : 1900; /* as PostgreSQL does */
    int calendar_year = strstr(date->time, " bc") ? 1 - day->year : day->year;
    return day->year > 0 && day->month >= 1 && day->month <= 12 && day->day >= 1 &&
           day->day <= days_in_month(calendar_year, day->month);
}

void date_write(Day day, const WrittenDate *date, Buffer *out)
{
    size_t room = sizeof date->time + 40;
    out->length += (size_t) snprintf(buffer_reserve(out, room), room, "%04d-%02d-%02d%s", day.year,
                                     day.month, day.day, date->time);
}
