#include "postgres.h"

#include <limits.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/format_version.h"
#include "compat/settings.h"
#include "jobs/submitter.h"

#define SETTINGS_VERSION 1

char *damson_debug_pause_jobs;
int damson_batch_rows;

static int settings_level;

void damson_define_job_settings(void)
{
    int hidden = GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE;
    DefineCustomStringVariable("damson.debug_pause_jobs", "Pauses a job in these schema states.",
                               NULL, &damson_debug_pause_jobs, "", PGC_USERSET, hidden, NULL, NULL,
                               NULL);
    DefineCustomIntVariable("damson.debug_batch_rows", "Sets the rows of a backfill's step.", NULL,
                            &damson_batch_rows, 250000, 1, INT_MAX, PGC_USERSET, hidden, NULL, NULL,
                            NULL);
}

static bool is_among(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(name, *names) == 0)
            return true;
    return false;
}

/* A reload may change the runner's defaults, so what decides a statement's meaning always travels.
 */
static bool travels(const struct config_generic *setting)
{
    static const char *const always[] = {"DateStyle",
                                         "IntervalStyle",
                                         "TimeZone",
                                         "client_min_messages",
                                         "default_tablespace",
                                         "lock_timeout",
                                         "row_security",
                                         "search_path",
                                         "session_replication_role",
                                         "standard_conforming_strings",
                                         NULL};
    static const char *const never[] = {"client_encoding", "exit_on_error", "transaction_timeout",
                                        NULL};
    if (setting->context < PGC_SUSET)
        return false;
    if (setting->flags & GUC_CUSTOM_PLACEHOLDER)
        return true;
    if (setting->source < PGC_S_GLOBAL || setting->source == PGC_S_OVERRIDE)
        return is_among(setting->name, always);
    return !(setting->flags & GUC_NO_RESET_ALL) && !is_among(setting->name, never);
}

List *damson_present_settings(void)
{
    List *values = NIL;
    int count;
    struct config_generic **settings = damson_all_settings(&count);
    for (int at = 0; at < count; at++) {
        const char *name = settings[at]->name;
        const char *value =
            settings[at]->context >= PGC_SUSET ? GetConfigOption(name, true, false) : NULL;
        if (value)
            values = lappend(values,
                             makeDefElem(pstrdup(name), (Node *) makeString(pstrdup(value)), -1));
    }
    return values;
}

static const char *value_among(const List *values, const char *name)
{
    ListCell *cell;
    foreach (cell, values)
        if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
            return strVal(lfirst_node(DefElem, cell)->arg);
    return "";
}

void damson_undo_login_settings(const List *before)
{
    int count;
    struct config_generic **settings = damson_all_settings(&count);
    for (int at = 0; at < count; at++)
        if (settings[at]->source >= PGC_S_GLOBAL && settings[at]->source <= PGC_S_DATABASE_USER)
            set_config_option(settings[at]->name, value_among(before, settings[at]->name),
                              PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SET, true, DEBUG1, false);
}

static void put_string(StringInfo out, const char *string)
{
    appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

void damson_describe_submitter(DamsonRecord *record)
{
    record->role = GetUserId();
    record->session_role = GetSessionUserId();
    initStringInfo(&record->settings);
    pq_sendbyte(&record->settings, SETTINGS_VERSION);
    int count;
    struct config_generic **settings = damson_all_settings(&count);
    for (int at = 0; at < count; at++) {
        const char *name = settings[at]->name;
        const char *value = travels(settings[at]) ? GetConfigOption(name, true, false) : NULL;
        if (value == NULL)
            continue;
        put_string(&record->settings, name);
        put_string(&record->settings, value);
        /* Anyone can set a placeholder, and the runner may know it as a superuser's setting. */
        pq_sendbyte(&record->settings, !(settings[at]->flags & GUC_CUSTOM_PLACEHOLDER));
    }
}

/* One that is no longer valid, such as a dropped tablespace, is left out. */
static void apply_settings(StringInfoData in)
{
    damson_check_format("the job", pq_getmsgbyte(&in), SETTINGS_VERSION);
    while (in.cursor < in.len) {
        const char *name = pq_getmsgrawstring(&in);
        const char *value = pq_getmsgrawstring(&in);
        GucContext context = pq_getmsgbyte(&in) ? PGC_SUSET : PGC_USERSET;
        const char *current = GetConfigOption(name, true, false);
        if (current == NULL || strcmp(current, value) != 0)
            set_config_option(name, value, context, PGC_S_SESSION, GUC_ACTION_SAVE, true, DEBUG1,
                              false);
    }
}

static bool role_exists(Oid role)
{
    return SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role));
}

static Oid choose_role(const DamsonRecord *record)
{
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(record->job.table));
    Oid owner = row ? ((Form_pg_class) GETSTRUCT(row))->relowner : InvalidOid;
    if (role_exists(record->role) && (row == NULL || has_privs_of_role(record->role, owner)))
        return record->role;
    if (record->state == DAMSON_JOB_ROLLING_BACK)
        return row ? owner : BOOTSTRAP_SUPERUSERID; /* without a table, no user's code runs */
    if (row)
        aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(record->job.table));
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
            errmsg("the role that submitted the job no longer exists"));
}

void damson_become_submitter(DamsonRecord *record)
{
    Oid role = choose_role(record);
    bool is_submitter = role == record->role;
    Oid session_role =
        is_submitter && role_exists(record->session_role) ? record->session_role : role;
    SetSessionAuthorization(session_role, superuser_arg(session_role));
    SetUserIdAndSecContext(role, SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
    settings_level = NewGUCNestLevel();
    if (is_submitter)
        apply_settings(record->settings);
    else
        set_config_option("search_path", "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                          ERROR, false);
    if (record->state == DAMSON_JOB_ROLLING_BACK || record->job.is_past_return)
        set_config_option("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                          ERROR, false);
}

void damson_stop_being_submitter(void)
{
    if (settings_level > 0 && IsTransactionState()) {
        const char *durability = GetConfigOption("synchronous_commit", false, false);
        AtEOXact_GUC(false, settings_level);
        set_config_option("synchronous_commit", durability, PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_LOCAL, true, ERROR, false);
    }
    settings_level = 0;
    SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, 0);
    SetSessionAuthorization(BOOTSTRAP_SUPERUSERID, true);
}
