#include "postgres.h"

#include "catalog/namespace.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "jobs/names.h"

static void put_name(StringInfo out, const char *name)
{
    appendStringInfoString(out, name ? name : "");
    appendStringInfoChar(out, '\0');
}

void damson_put_relation_name(StringInfo out, Oid relid)
{
    put_name(out, get_namespace_name(get_rel_namespace(relid)));
    put_name(out, get_rel_name(relid));
}

Oid damson_get_relation_name(StringInfo in)
{
    Oid schema = get_namespace_oid(pq_getmsgrawstring(in), true);
    return get_relname_relid(pq_getmsgrawstring(in), schema);
}

char *damson_qualified_name(Oid relid)
{
    const char *name = get_rel_name(relid);
    if (name == NULL)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", relid));
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name);
}
