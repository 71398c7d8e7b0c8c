#include "postgres.h"

#include "catalog/partition.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "table/checked.h"

#define SETTING "damson._checked_table"

static char *checked_name;

void damson_define_checked_setting(void)
{
    DefineCustomStringVariable(
        SETTING, "Names the table whose rows a job checks.", NULL, &checked_name, "", PGC_SUSET,
        GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL, NULL);
}

static const char *name_of(Oid table)
{
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)),
                                      get_rel_name(table));
}

void damson_take_rows_as_checked(Oid table)
{
    set_config_option(SETTING, name_of(table), PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                      ERROR, false);
}

bool damson_rows_are_checked(Oid table)
{
    ListCell *cell;
    if (checked_name[0] == '\0')
        return false;
    foreach (cell, lcons_oid(table, get_partition_ancestors(table)))
        if (strcmp(name_of(lfirst_oid(cell)), checked_name) == 0)
            return true;
    return false;
}

void damson_refuse_checked_rewrite(Relation copy)
{
    Oid original = copy->rd_rel->relrewrite;
    if (OidIsValid(original) && damson_rows_are_checked(original))
        ereport(ERROR, errcode(DAMSON_NEEDS_REWRITE),
                errmsg("this job cannot rewrite table \"%s\"", get_rel_name(original)));
}
