#include "postgres.h"

#include <locale.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"

#include "compat/planner.h"

#if PG_VERSION_NUM / 10000 != 15
#error "Damson builds for PostgreSQL 15 only"
#endif

/* NULL unless the C library provides the collation. */
static const char *libc_locale_of(Oid collation)
{
    if (collation == DEFAULT_COLLATION_OID)
        return default_locale.provider == COLLPROVIDER_LIBC ? setlocale(LC_COLLATE, NULL) : NULL;
    HeapTuple tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
    if (!tuple)
        elog(ERROR, "cache lookup failed for collation %u", collation);
    bool is_null;
    Datum name = SysCacheGetAttr(COLLOID, tuple, Anum_pg_collation_collcollate, &is_null);
    const char *locale = is_null ? NULL : TextDatumGetCString(name);
    ReleaseSysCache(tuple);
    return locale;
}

/* C.UTF-8 sorts by code point, which in UTF-8 is byte order. */
bool damson_collation_is_byte_order(Oid collation)
{
    if (lc_collate_is_c(collation))
        return true;
    const char *locale = libc_locale_of(collation);
    return locale && GetDatabaseEncoding() == PG_UTF8 &&
           (pg_strcasecmp(locale, "C.UTF-8") == 0 || pg_strcasecmp(locale, "C.utf8") == 0);
}

Node *damson_flatten_join_columns(Query *query, Node *expr)
{
    return flatten_join_alias_vars(query, expr);
}

void damson_add_privilege_check(Query *query, const RangeTblEntry *table)
{
    RangeTblEntry *entry = copyObjectImpl(table);
    entry->securityQuals = NIL;
    entry->inh = false;
    query->rtable = lappend(query->rtable, entry);
}

RangeTblEntry *damson_unchecked_entry(Oid table, const RangeTblEntry *parent)
{
    Relation relation = table_open(table, NoLock);
    LOCKMODE lock = parent ? parent->rellockmode : AccessShareLock;
    Alias *alias = parent ? makeAlias(parent->eref->aliasname, NIL) : NULL;
    RangeTblEntry *entry =
        addRangeTableEntryForRelation(make_parsestate(NULL), relation, lock, alias, false, true)
            ->p_rte;
    table_close(relation, NoLock);
    entry->requiredPerms = 0;
    entry->checkAsUser = parent ? parent->checkAsUser : InvalidOid; /* picks a user mapping */
    return entry;
}

void damson_mark_last_window(WindowAgg *plan)
{
    plan->topWindow = true;
}

void damson_check_function_privilege(Oid function)
{
    AclResult result = pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE);
    if (result != ACLCHECK_OK)
        aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}
