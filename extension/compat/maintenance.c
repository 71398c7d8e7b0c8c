#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat/maintenance.h"

void damson_run_lazy_vacuum(Oid relid, VacuumParams *parameters)
{
#if PG_VERSION_NUM >= 160000
    MemoryContext memory = AllocSetContextCreate(PortalContext, "Vacuum", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    List *tables = list_make1(makeVacuumRelation(NULL, relid, NIL));
    BufferAccessStrategy strategy = GetAccessStrategyWithSize(BAS_VACUUM, VacuumBufferUsageLimit);
    MemoryContextSwitchTo(caller);
    vacuum(tables, parameters, strategy, memory, true);
    MemoryContextDelete(memory);
#else
    vacuum(list_make1(makeVacuumRelation(NULL, relid, NIL)), parameters, NULL, true);
#endif
}

bool damson_vacuum_is_urgent(Relation table)
{
#if PG_VERSION_NUM >= 160000
    struct VacuumCutoffs cutoffs = {.relfrozenxid = table->rd_rel->relfrozenxid,
                                    .relminmxid = table->rd_rel->relminmxid};
    return vacuum_xid_failsafe_check(&cutoffs);
#else
    return vacuum_xid_failsafe_check(table->rd_rel->relfrozenxid, table->rd_rel->relminmxid);
#endif
}

void damson_name_vacuumed_table(IndexVacuumInfo *info, Relation table)
{
#if PG_VERSION_NUM >= 160000
    info->heaprel = table;
#endif
}

/* Since 17 several relations may share an open file, and the invalidation is enough. */
void damson_forget_files(Oid relid)
{
#if PG_VERSION_NUM < 170000
    RelationCloseSmgrByOid(relid);
#endif
}
