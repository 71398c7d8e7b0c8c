/* calls.h: PostgreSQL 18's names and signatures, on the older versions.
 *
 * The tree is written as for 18. A macro here drops an argument that an older version lacks, so it
 * must follow the function's declaration. What differs in meaning has a function in another file.
 */
#ifndef DAMSON_CALLS_H
#define DAMSON_CALLS_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "Damson builds for PostgreSQL 15 to 18"
#endif

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "commands/vacuum.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/prep.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "storage/standby.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rangetypes.h"
#include "utils/regproc.h"
#include "utils/relcache.h"
#include "utils/tuplesort.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM < 160000
typedef RelFileNode RelFileLocator;
#define rd_locator rd_node
#define spcOid spcNode
#define dbOid dbNode
#define relNumber relNode
#define RelFileLocatorEquals RelFileNodeEquals
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#define relation_set_new_filelocator relation_set_new_filenode

typedef bool TU_UpdateIndexes;
#define TU_None false
#define TU_All true

#define HeapTupleHeaderAdvanceConflictHorizon HeapTupleHeaderAdvanceLatestRemovedXid
#define INDEX_ATTR_BITMAP_HOT_BLOCKING INDEX_ATTR_BITMAP_ALL
#define VACOPT_PROCESS_MAIN 0
#define live_tuples n_live_tuples
#define dead_tuples n_dead_tuples

#define DefineIndex(table, statement, index, parent, constraint, parts, ...)                       \
    DefineIndex(table, statement, index, parent, constraint, __VA_ARGS__)
#define ExecuteTruncateGuts(tables, ids, logged, behavior, restart, as_owner)                      \
    ExecuteTruncateGuts(tables, ids, logged, behavior, restart)
#define ExecInsertIndexTuples(target, slot, state, update, quiet, conflict, arbiters, summarizing) \
    ExecInsertIndexTuples(target, slot, state, update, quiet, conflict, arbiters)
#define ResolveRecoveryConflictWithSnapshot(horizon, is_catalog, locator)                          \
    ResolveRecoveryConflictWithSnapshot(horizon, locator)
#define get_relids_in_jointree(tree, outer_joins, inner_joins)                                     \
    get_relids_in_jointree(tree, inner_joins)
#define parseTypeString(text, type, typmod, errors) parseTypeString(text, type, typmod, false)
#define pgstat_count_heap_update(table, hot, new_page) pgstat_count_heap_update(table, hot)
#define range_serialize(type, lower, upper, empty, errors)                                         \
    range_serialize(type, lower, upper, empty)
#define stringToQualifiedNameList(text, errors) stringToQualifiedNameList(text)
#define tuplesort_getdatum(sort, forward, copy, ...) tuplesort_getdatum(sort, forward, __VA_ARGS__)

static inline bool object_ownercheck(Oid catalog, Oid object, Oid role)
{
    if (catalog != RelationRelationId)
        elog(ERROR, "cannot check the owner of an object in catalog %u", catalog);
    return pg_class_ownercheck(object, role);
}

static inline AclResult object_aclcheck(Oid catalog, Oid object, Oid role, AclMode mode)
{
    switch (catalog) {
    case DatabaseRelationId:
        return pg_database_aclcheck(object, role, mode);
    case NamespaceRelationId:
        return pg_namespace_aclcheck(object, role, mode);
    case ProcedureRelationId:
        return pg_proc_aclcheck(object, role, mode);
    default:
        elog(ERROR, "cannot check a privilege on an object in catalog %u", catalog);
    }
}
#endif

#if PG_VERSION_NUM < 170000
#define AmAutoVacuumWorkerProcess IsAutoVacuumWorkerProcess
#define CreateWaitEventSet(owner, count) CreateWaitEventSet(TopMemoryContext, count)
#define F_RANDOM_ F_RANDOM
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)
#define MyProcNumber (MyProc->pgprocno)
#define RangeVarCallbackMaintainsTable RangeVarCallbackOwnsTable
#define RestrictSearchPath() ((void) 0) /* maintenance still ran on the session's path */
#define TransamVariables ShmemVariableCache
#endif

#if PG_VERSION_NUM < 180000
#define ConditionalLockTuple(table, tid, mode, logs) ConditionalLockTuple(table, tid, mode)
#define ConditionalXactLockTableWait(xid, logs) ConditionalXactLockTableWait(xid)
#define ExecutorRun(query, direction, count) ExecutorRun(query, direction, count, true)
#define ExecGetRangeTableRelation(state, index, is_target) ExecGetRangeTableRelation(state, index)
#define RelationGetPrimaryKeyIndex(table, may_defer) RelationGetPrimaryKeyIndex(table)
#define cmptype rctype
#define expandRTE(entry, index, levels_up, returning, ...)                                         \
    expandRTE(entry, index, levels_up, __VA_ARGS__)
#define index_beginscan(table, index, snapshot, instrument, ...)                                   \
    index_beginscan(table, index, snapshot, __VA_ARGS__)
#define vac_update_relstats(relation, pages, rows, visible, frozen, ...)                           \
    vac_update_relstats(relation, pages, rows, visible, __VA_ARGS__)

/* What follows the row count among ExecutorRun_hook's parameters, and when it calls the next. */
#define DAMSON_MORE_RUN_PARAMETERS , bool once
#define DAMSON_MORE_RUN_ARGUMENTS , once
#else
#define DAMSON_MORE_RUN_PARAMETERS
#define DAMSON_MORE_RUN_ARGUMENTS
#endif

static inline LocalTransactionId damson_transaction_of(const PGPROC *process)
{
#if PG_VERSION_NUM >= 170000
    return process->vxid.lxid;
#else
    return process->lxid;
#endif
}

/* Tells this session's transactions apart, whether or not they have an xid. */
static inline LocalTransactionId damson_own_transaction(void)
{
    return damson_transaction_of(MyProc);
}

/* NULL if it has ended. */
static inline PGPROC *damson_process_of(VirtualTransactionId id)
{
#if PG_VERSION_NUM >= 170000
    return ProcNumberGetProc(id.procNumber);
#else
    return BackendIdGetProc(id.backendId);
#endif
}

#endif
