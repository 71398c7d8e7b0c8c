#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "utils/snapmgr.h"

#include "catalog/placement.h"
#include "execute/fetch.h"

typedef struct {
    CustomScanState base;
    ExprState *table_id;
    ExprState *tid;
    TupleTableSlot *row;
    bool is_heap;
    bool is_done;
} Fetch;

static void begin(CustomScanState *node, EState *estate, int flags)
{
    Fetch *fetch = (Fetch *) node;
    List *address = ((CustomScan *) node->ss.ps.plan)->custom_exprs;
    fetch->table_id = ExecInitExpr(linitial(address), &node->ss.ps);
    fetch->tid = ExecInitExpr(lsecond(address), &node->ss.ps);
    fetch->row = table_slot_create(node->ss.ss_currentRelation, &estate->es_tupleTable);
    fetch->is_heap = !damson_is_table(RelationGetRelid(node->ss.ss_currentRelation));
}

/* The statement's snapshot saw the row, and so keeps it. */
static TupleTableSlot *next_row(ScanState *node)
{
    Fetch *fetch = (Fetch *) node;
    Relation table = node->ss_currentRelation;
    ExprContext *context = node->ps.ps_ExprContext;
    bool is_null = true;
    Datum tid = fetch->is_done ? 0 : ExecEvalExprSwitchContext(fetch->tid, context, &is_null);
    fetch->is_done = true;
    if (is_null || DatumGetObjectId(ExecEvalExprSwitchContext(fetch->table_id, context,
                                                              &is_null)) != RelationGetRelid(table))
        return ExecClearTuple(node->ss_ScanTupleSlot);
    if (!table_tuple_fetch_row_version(table, (ItemPointer) DatumGetPointer(tid), SnapshotAny,
                                       fetch->row))
        elog(ERROR, "failed to fetch a matched row of \"%s\"", RelationGetRelationName(table));
    if (fetch->is_heap) { /* a copy would lack xmin and the like */
        slot_getallattrs(fetch->row);
        return fetch->row;
    }
    TupleTableSlot *slot = ExecCopySlot(node->ss_ScanTupleSlot, fetch->row);
    slot->tts_tid = fetch->row->tts_tid;
    slot->tts_tableOid = RelationGetRelid(table);
    return slot;
}

/* The plan's own conditions decide. They expect all columns at hand, in whatever kind of slot. */
static bool passes_recheck(ScanState *node, TupleTableSlot *slot)
{
    slot_getallattrs(slot);
    return true;
}

static TupleTableSlot *execute(CustomScanState *node)
{
    return ExecScan(&node->ss, next_row, passes_recheck);
}

static void rescan(CustomScanState *node)
{
    ExecScanReScan(&node->ss);
    ((Fetch *) node)->is_done = false;
}

static void end(CustomScanState *node)
{
}

static Node *create_state(CustomScan *plan)
{
    static const CustomExecMethods methods = {.CustomName = "Damson Fetch",
                                              .BeginCustomScan = begin,
                                              .ExecCustomScan = execute,
                                              .ReScanCustomScan = rescan,
                                              .EndCustomScan = end};
    Fetch *fetch = palloc0(sizeof *fetch);
    NodeSetTag(fetch, T_CustomScanState);
    fetch->base.methods = &methods;
    return (Node *) fetch;
}

static const CustomScanMethods scan_methods = {"Damson Fetch", create_state};

static Plan *plan_fetch(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targets,
                        List *clauses, List *children)
{
    CustomScan *scan = makeNode(CustomScan);
    scan->methods = &scan_methods;
    scan->flags = path->flags;
    scan->custom_exprs = path->custom_private;
    scan->scan.scanrelid = relation->relid;
    scan->scan.plan.targetlist = targets;
    scan->scan.plan.qual = extract_actual_clauses(clauses, false);
    return &scan->scan.plan;
}

void damson_set_fetch_path(PlannerInfo *root, RelOptInfo *relation, List *address)
{
    static const CustomPathMethods methods = {.CustomName = "Damson Fetch",
                                              .PlanCustomPath = plan_fetch};
    CustomPath *path = makeNode(CustomPath);
    path->methods = &methods;
    path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
    path->custom_private = address;
    path->path.pathtype = T_CustomScan;
    path->path.parent = relation;
    path->path.pathtarget = relation->reltarget;
    path->path.param_info =
        get_baserel_parampathinfo(root, relation, pull_varnos(root, (Node *) address));
    path->path.rows = 1;
    path->path.total_cost = random_page_cost;
    relation->consider_parallel = false;
    relation->partial_pathlist = NIL;
    relation->pathlist = list_make1(path);
}

bool damson_is_fetch(const Plan *plan)
{
    if (IsA(plan, Append))
        return damson_is_fetch(linitial(((const Append *) plan)->appendplans));
    return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &scan_methods;
}

void damson_register_fetch(void)
{
    RegisterCustomScanMethods(&scan_methods);
}
