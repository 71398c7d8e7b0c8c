/* settings.c: PostgreSQL's settings travel by position, and the others by name. Looking them all up
 * by name would be a tenth of a small request's cost. */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "compat/settings.h"
#include "gang/settings.h"

/* PostgreSQL's settings that change a result, or what a statement means or may use. */
static const char *const builtin_settings[] = {"DateStyle",
                                               "IntervalStyle",
                                               "TimeZone",
                                               "allow_system_table_mods",
                                               "array_nulls",
                                               "backslash_quote",
                                               "bytea_output",
                                               "default_table_access_method",
                                               "default_text_search_config",
                                               "default_toast_compression",
                                               "extra_float_digits",
                                               "lc_messages",
                                               "lc_monetary",
                                               "lc_numeric",
                                               "lc_time",
                                               "lock_timeout",
                                               "password_encryption",
                                               "quote_all_identifiers",
                                               "row_security",
                                               "search_path",
                                               "standard_conforming_strings",
                                               "temp_file_limit",
                                               "timezone_abbreviations",
                                               "transform_null_equals",
                                               "xmlbinary",
                                               "xmloption",
                                               DAMSON_NEWER_SETTINGS};

static const struct config_generic *builtin(size_t position)
{
    static const struct config_generic *found[lengthof(builtin_settings)];
    if (found[position])
        return found[position];
    int count;
    struct config_generic **settings = damson_all_settings(&count);
    for (int i = 0; i < count; i++)
        if (strcmp(settings[i]->name, builtin_settings[position]) == 0)
            return found[position] = settings[i];
    elog(ERROR, "there is no setting \"%s\"", builtin_settings[position]);
}

/* As GetConfigOption gives it. */
static const char *value_of(const struct config_generic *setting)
{
    static char digits[12];
    switch (setting->vartype) {
    case PGC_BOOL:
        return *((const struct config_bool *) setting)->variable ? "on" : "off";
    case PGC_INT:
        pg_ltoa(*((const struct config_int *) setting)->variable, digits);
        return digits;
    case PGC_STRING:
        return *((const struct config_string *) setting)->variable;
    case PGC_ENUM: {
        struct config_enum *choice = (struct config_enum *) setting;
        return config_enum_lookup_by_value(choice, *choice->variable);
    }
    default:
        return GetConfigOption(setting->name, false, false);
    }
}

static void write_string(StringInfo out, const char *string)
{
    appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

static bool custom_setting_travels(const struct config_generic *setting)
{
    if (setting->group != CUSTOM_OPTIONS || setting->context < PGC_SUSET)
        return false;
    /* Each node's configuration file holds its own share of the cores. */
    if (strcmp(setting->name, "damson.threads") == 0)
        return setting->source >= PGC_S_GLOBAL;
    return setting->source > PGC_S_DEFAULT || (setting->flags & GUC_CUSTOM_PLACEHOLDER);
}

bool damson_setting_always_travels(const char *name)
{
    for (size_t i = 0; i < lengthof(builtin_settings); i++)
        if (pg_strcasecmp(name, builtin_settings[i]) == 0)
            return true;
    return strchr(name, '.') && (GetConfigOption(name, true, false) == NULL ||
                                 (GetConfigOptionFlags(name, true) & GUC_CUSTOM_PLACEHOLDER));
}

void damson_write_settings(StringInfo out)
{
    for (size_t i = 0; i < lengthof(builtin_settings); i++)
        write_string(out, value_of(builtin(i)));

    int count;
    struct config_generic **settings = damson_all_settings(&count);
    for (int i = 0; i < count; i++) {
        const char *value = custom_setting_travels(settings[i]) ? value_of(settings[i]) : NULL;
        if (value == NULL)
            continue;
        write_string(out, settings[i]->name);
        write_string(out, value);
        /* Anyone can set a placeholder, and a segment may know it as a superuser's setting. */
        pq_sendbyte(out, !(settings[i]->flags & GUC_CUSTOM_PLACEHOLDER));
    }
}

/* A placeholder's value was never checked. One that this node's module rejects is dropped, as it
 * would be on the coordinator. */
static void apply(const char *name, const char *current, const char *value, bool privileged)
{
    if (current == NULL || strcmp(current, value) != 0)
        set_config_option(name, value, privileged || superuser() ? PGC_SUSET : PGC_USERSET,
                          PGC_S_SESSION, GUC_ACTION_SAVE, true, privileged ? ERROR : DEBUG1, false);
}

void damson_apply_settings(StringInfo in)
{
    for (size_t i = 0; i < lengthof(builtin_settings); i++)
        apply(builtin_settings[i], value_of(builtin(i)), pq_getmsgrawstring(in), true);
    while (in->cursor < in->len) {
        const char *name = pq_getmsgrawstring(in);
        const char *value = pq_getmsgrawstring(in);
        apply(name, GetConfigOption(name, true, false), value, pq_getmsgbyte(in));
    }
}
