/* settings.h: PostgreSQL's settings, and those that only newer versions have. */
#ifndef DAMSON_COMPAT_SETTINGS_H
#define DAMSON_COMPAT_SETTINGS_H

#include "utils/guc.h"
#include "utils/guc_tables.h"

/* Those that change what a statement does, each with a comma. */
#if PG_VERSION_NUM >= 160000
#define DAMSON_NEWER_SETTINGS "createrole_self_grant", "icu_validation_level", "scram_iterations",
#else
#define DAMSON_NEWER_SETTINGS
#endif

/* For a connection's options. */
#if PG_VERSION_NUM >= 170000
#define DAMSON_NO_TRANSACTION_TIMEOUT "-c transaction_timeout=0 "
#else
#define DAMSON_NO_TRANSACTION_TIMEOUT ""
#endif

/* The same for a background worker, which the timeout would end. */
static inline void damson_lift_transaction_timeout(void)
{
#if PG_VERSION_NUM >= 170000
    SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
#endif
}

/* The array is good until a setting is defined, or the current memory context is reset. */
static inline struct config_generic **damson_all_settings(int *count)
{
#if PG_VERSION_NUM >= 160000
    return get_guc_variables(count);
#else
    *count = GetNumConfigOptions();
    return get_guc_variables();
#endif
}

#endif
