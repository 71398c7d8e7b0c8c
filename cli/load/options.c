#include "load/options.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include <libpq-fe.h>

#include "util.h"

static char parse_delimiter(const char *text)
{
    if (strcasecmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        return '\t';
    if (strlen(text) != 1 || !isascii(text[0]) || isalnum(text[0]) || strchr("\"\\\r\n", text[0]))
        fail_usage("--delimiter must be \"tab\" or one ASCII sign other than a quote or a "
                   "backslash, not \"%s\"",
                   text);
    return text[0];
}

static char parse_decimal(const char *text)
{
    if (strcmp(text, ".") != 0 && strcmp(text, ",") != 0)
        fail_usage("--decimal must be \".\" or \",\", not \"%s\"", text);
    return text[0];
}

static unsigned parse_date_order(const char *text)
{
    static const char *const names[] = {"dmy", "mdy", "ymd"};
    static const unsigned orders[] = {ORDER_DMY, ORDER_MDY, ORDER_YMD};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++)
        if (strcasecmp(text, names[at]) == 0)
            return orders[at];
    fail_usage("--date-order must be dmy, mdy or ymd, not \"%s\"", text);
}

static const char *parse_encoding(const char *text)
{
    int encoding = pg_char_to_encoding(text);
    if (encoding < 0 && strncasecmp(text, "cp", 2) == 0)
        encoding = pg_char_to_encoding(format("win%s", text + 2));
    if (encoding < 0)
        fail_usage("--encoding must be an encoding of PostgreSQL, such as WIN1252, LATIN1 or SJIS, "
                   "not \"%s\"",
                   text);
    const char *name = pg_encoding_to_char(encoding);
    return strcmp(name, "UTF8") == 0 || strcmp(name, "SQL_ASCII") == 0 ? NULL : name;
}

static bool take_switch(char ***word, const char *name, bool *value)
{
    bool found = strcmp(**word, name) == 0;
    *value |= found;
    return found;
}

bool load_take_option(char ***word, LoadOptions *options)
{
    Format *file = &options->format;
    const char *text;
    if (take_value(word, "--delimiter", &text)) {
        file->delimiter = parse_delimiter(text);
    } else if (take_value(word, "--decimal", &text)) {
        file->decimal = parse_decimal(text);
    } else if (take_value(word, "--date-order", &text)) {
        file->date_order = parse_date_order(text);
    } else if (take_value(word, "--encoding", &text)) {
        options->encoding = parse_encoding(text);
        file->encoding_is_given = true;
    } else if (take_value(word, "--reject-limit", &text)) {
        if (!parse_int(text, 0, INT_MAX, &options->reject_limit))
            fail_usage("--reject-limit must be a whole number from 0 to %d, not \"%s\"", INT_MAX,
                       text);
    } else {
        return take_value(word, "--null", &file->null_text) ||
               take_value(word, "--rejects", &options->rejects_path) ||
               take_switch(word, "--create", &options->creates) ||
               take_switch(word, "--escapes", &file->has_escapes) ||
               take_switch(word, "--no-header", &file->lacks_header) ||
               take_switch(word, "--allow-missing", &file->may_lack_columns);
    }
    return true;
}
