#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/node_calls.h"
#include "catalog/type_shape.h"
#include "compat/calls.h"

/* Catalogs, settings and tables may differ between nodes, or be out of a segment's reach. */
static bool looks_beyond_its_arguments(Oid function)
{
    static const char *const marks[] = {"pg_",          "has_",         "current_",
                                        "_to_xml",      "txid_",        "to_reg",
                                        "_description", "row_security", "format_type"};
    const char *name = get_func_name(function);
    Oid *types;
    int type_count;
    get_func_signature(function, &types, &type_count);
    bool reads_text = type_count > 0 && types[0] == CSTRINGOID; /* the executor adds the OID */
    for (int at = 0; at < type_count && !reads_text; at++) {
        if (types[at] == OIDOID || types[at] == XIDOID || types[at] == REGCLASSOID)
            return true;
    }
    for (size_t at = 0; at < lengthof(marks); at++) {
        if (strstr(name, marks[at]))
            return true;
    }
    return false;
}

/* These are marked immutable, but their results depend on OIDs. */
static bool hashes_oids(Oid function, void *unused)
{
    return function == F_SATISFIES_HASH_PARTITION || function == F_HASHENUM ||
           function == F_HASHENUMEXTENDED;
}

/* So do these, for some types of argument. */
bool damson_shows_oids_in_container(const Node *node)
{
    const FuncExpr *call = (const FuncExpr *) node;
    switch (IsA(node, FuncExpr) ? call->funcid : InvalidOid) {
    case F_HASH_ARRAY:
    case F_HASH_ARRAY_EXTENDED:
    case F_HASH_RECORD:
    case F_HASH_RECORD_EXTENDED:
    case F_HASH_RANGE:
    case F_HASH_RANGE_EXTENDED:
    case F_HASH_MULTIRANGE:
    case F_HASH_MULTIRANGE_EXTENDED:
    case F_ARRAY_SEND:
    case F_RECORD_SEND:
        return !damson_type_is_portable(exprType(linitial(call->args)));
    default:
        return false;
    }
}

bool damson_hashes_oids(Node *expr, void *unused)
{
    return expr && (damson_shows_oids_in_container(expr) ||
                    check_functions_in_node(expr, hashes_oids, NULL) ||
                    expression_tree_walker(expr, damson_hashes_oids, NULL));
}

bool damson_is_alike_on_nodes(Oid function)
{
    char volatility = func_volatile(function);
    if (volatility == PROVOLATILE_IMMUTABLE)
        return !hashes_oids(function, NULL);
    return volatility == PROVOLATILE_STABLE && function < FirstGenbkiObjectId &&
           func_parallel(function) == PROPARALLEL_SAFE && !looks_beyond_its_arguments(function);
}

bool damson_is_harmless_volatile(const Node *expr)
{
    Oid function = IsA(expr, FuncExpr) ? ((const FuncExpr *) expr)->funcid : InvalidOid;
    return function == F_RANDOM_ || function == F_GEN_RANDOM_UUID ||
           function == F_CLOCK_TIMESTAMP || function == F_TIMEOFDAY;
}
