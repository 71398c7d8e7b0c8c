#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "catalog/codec.h"
#include "catalog/partitions.h"
#include "catalog/placement.h"

/* The answers so far. A change deep in a tree does not invalidate its root, so any drops them all.
 */
static List *with_damson;
static List *without_damson;
static uint64 invalidation_count;

static void forget_parents(Datum unused, Oid relid)
{
    invalidation_count++;
    list_free(with_damson);
    list_free(without_damson);
    with_damson = without_damson = NIL;
}

static bool has_damson_partition(Oid parent)
{
    ListCell *cell;
    foreach (cell, find_all_inheritors(parent, NoLock, NULL))
        if (damson_is_table(lfirst_oid(cell)))
            return true;
    return false;
}

bool damson_has_only_stored_rows(Oid relid)
{
    ListCell *cell;
    if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        return damson_is_table(relid);
    foreach (cell, find_all_inheritors(relid, NoLock, NULL))
        if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE &&
            !damson_is_table(lfirst_oid(cell)))
            return false;
    return true;
}

static bool key_hashes_oids(Oid relid)
{
    if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        return false;
    Relation parent = table_open(relid, AccessShareLock);
    const PartitionKeyData *key = RelationGetPartitionKey(parent);
    bool found = false;
    for (int at = 0; key->strategy == PARTITION_STRATEGY_HASH && at < key->partnatts; at++)
        found |= !damson_type_hashes_alike(key->parttypid[at]);
    table_close(parent, AccessShareLock);
    return found;
}

bool damson_bounds_hash_oids(Oid relid)
{
    ListCell *cell;
    foreach (cell, lcons_oid(relid, get_partition_ancestors(relid)))
        if (key_hashes_oids(lfirst_oid(cell)))
            return true;
    return false;
}

bool damson_has_pending_detach(Oid relid)
{
    bool found = false;
    ListCell *cell;
    if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        return false;
    foreach (cell, find_all_inheritors(relid, NoLock, NULL))
        find_inheritance_children_extended(lfirst_oid(cell), false, NoLock, &found, NULL);
    return found;
}

bool damson_has_stored_rows(const RangeTblEntry *entry)
{
    static bool is_registered;
    if (entry->rtekind != RTE_RELATION)
        return false;
    if (entry->relkind != RELKIND_PARTITIONED_TABLE)
        return damson_is_table(entry->relid);
    if (!entry->inh || list_member_oid(without_damson, entry->relid))
        return false;
    if (list_member_oid(with_damson, entry->relid))
        return true;
    if (!is_registered)
        CacheRegisterRelcacheCallback(forget_parents, (Datum) 0);
    is_registered = true;

    uint64 invalidations_before = invalidation_count;
    bool found = has_damson_partition(entry->relid);
    if (invalidation_count == invalidations_before) {
        List **answers = found ? &with_damson : &without_damson;
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
        *answers = lappend_oid(*answers, entry->relid);
        MemoryContextSwitchTo(caller);
    }
    return found;
}
