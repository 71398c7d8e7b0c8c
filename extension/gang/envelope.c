#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/guc_tables.h"

#include "gang/envelope.h"
#include "gang/isolation.h"

#define ENVELOPE_VERSION 1

/* PostgreSQL's settings that change a result, or what a statement means. */
static const char *const builtin_settings[] = {
    "DateStyle",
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
    "timezone_abbreviations",
    "transform_null_equals",
    "xmlbinary",
    "xmloption",
};

static void write_string(StringInfo out, const char *string)
{
    appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

static void write_setting(StringInfo out, const char *name, bool privileged)
{
    const char *value = GetConfigOption(name, false, false);
    if (value == NULL)
        return;
    write_string(out, name);
    write_string(out, value);
    pq_sendbyte(out, privileged);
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

static void write_settings(StringInfo out)
{
    for (size_t i = 0; i < lengthof(builtin_settings); i++)
        write_setting(out, builtin_settings[i], true);

    /* Anyone can set a placeholder, and a segment may know it as a superuser's setting. */
    struct config_generic **settings = get_guc_variables();
    for (int i = 0, count = GetNumConfigOptions(); i < count; i++)
        if (custom_setting_travels(settings[i]))
            write_setting(out, settings[i]->name, !(settings[i]->flags & GUC_CUSTOM_PLACEHOLDER));
}

static void write_view(StringInfo out, int segment, Snapshot snapshot)
{
    int start = out->len;
    pq_sendint32(out, 0);
    damson_isolation.describe(segment, snapshot, out);
    uint32 bytes = pg_hton32(out->len - start - sizeof bytes);
    memcpy(out->data + start, &bytes, sizeof bytes);
}

void damson_envelope_write(int segment, const DamsonRequest *request, bool wants_pinned,
                           StringInfo out)
{
    bool has_snapshot = request->snapshot && request->snapshot->snapshot_type == SNAPSHOT_MVCC;
    pq_sendbyte(out, ENVELOPE_VERSION);
    pq_sendbyte(out, request->kind);
    pq_sendbyte(out, request->writes);
    pq_sendbyte(out, wants_pinned);
    pq_sendint32(out, has_snapshot ? request->snapshot->curcid : InvalidCommandId);
    /* Marked as used, so that the next statement gets a later id though nothing is written here. */
    CommandId current = GetCurrentCommandId(request->writes);
    pq_sendint32(out, request->command ? *request->command : current);
    pq_sendint32(out, current);
    write_view(out, segment, has_snapshot ? request->snapshot : NULL);
    write_string(out, GetUserNameFromId(GetUserId(), false));
    write_string(out, GetUserNameFromId(GetSessionUserId(), false));
    write_settings(out);
}

DamsonEnvelope damson_envelope_read(char *bytes, int length)
{
    StringInfoData in = {.data = bytes, .len = length};
    DamsonEnvelope envelope;
    if (pq_getmsgbyte(&in) != ENVELOPE_VERSION)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("the request is from another version of Damson"),
                errhint("Run the same release on every node."));
    envelope.kind = pq_getmsgbyte(&in);
    envelope.writes = pq_getmsgbyte(&in);
    envelope.wants_pinned = pq_getmsgbyte(&in);
    envelope.snapshot_command = pq_getmsgint(&in, 4);
    envelope.write_command = pq_getmsgint(&in, 4);
    envelope.current_command = pq_getmsgint(&in, 4);
    envelope.view_bytes = (int) pq_getmsgint(&in, 4);
    envelope.view = pq_getmsgbytes(&in, envelope.view_bytes);
    envelope.role = pq_getmsgrawstring(&in);
    envelope.session_role = pq_getmsgrawstring(&in);
    envelope.settings = in;
    return envelope;
}

void damson_envelope_apply_settings(DamsonEnvelope *envelope)
{
    StringInfo in = &envelope->settings;
    while (in->cursor < in->len) {
        const char *name = pq_getmsgrawstring(in);
        const char *value = pq_getmsgrawstring(in);
        bool privileged = pq_getmsgbyte(in);
        const char *current = GetConfigOption(name, true, false);
        /* A placeholder's value was never checked. One that this node's module rejects is dropped,
         * as it would be on the coordinator. */
        if (current == NULL || strcmp(current, value) != 0)
            set_config_option(name, value, privileged || superuser() ? PGC_SUSET : PGC_USERSET,
                              PGC_S_SESSION, GUC_ACTION_SAVE, true, privileged ? ERROR : DEBUG1,
                              false);
    }
}
