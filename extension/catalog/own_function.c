#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "catalog/own_function.h"
#include "catalog/placement.h"

Oid damson_own_function(const char *name, int arg_count, const Oid *arg_types)
{
    /* Without the extension, anybody may have made a schema of its name. */
    if (!OidIsValid(get_am_oid(DAMSON_NAME, true)))
        return InvalidOid;
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, PointerGetDatum(name),
                           PointerGetDatum(buildoidvector(arg_types, arg_count)),
                           ObjectIdGetDatum(get_namespace_oid(DAMSON_NAME, true)));
}
