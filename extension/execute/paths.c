#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "execute/custom_scan.h"
#include "execute/lookup.h"
#include "execute/paths.h"

/* Threads and an interconnect make a start dear, which keeps a scan out of a loop's inner side. */
#define STARTUP_COST 100.0

/* What the engine pays to pass over a row, against what PostgreSQL pays to handle one. */
#define SCAN_COST_SHARE 0.02

typedef struct {
    CustomPath base;
    const DamsonTranslation *translation;
    const char *refusal;
} EnginePath;

static void set_only_path(PlannerInfo *root, RelOptInfo *relation, EnginePath *path,
                          const CustomPathMethods *methods)
{
    Path *common = &path->base.path;
    NodeSetTag(path, T_CustomPath);
    path->base.methods = methods;
    path->base.flags = CUSTOMPATH_SUPPORT_PROJECTION;
    common->pathtype = T_CustomScan;
    common->parent = relation;
    common->pathtarget = relation->reltarget;
    common->param_info = get_baserel_parampathinfo(root, relation, relation->lateral_relids);
    common->rows = common->param_info ? common->param_info->ppi_rows : relation->rows;
    common->startup_cost = STARTUP_COST;
    common->total_cost =
        STARTUP_COST + cpu_tuple_cost * (relation->rows + SCAN_COST_SHARE * relation->tuples);
    relation->consider_parallel = false;
    relation->partial_pathlist = NIL;
    relation->pathlist = list_make1(path);
}

static Plan *plan_engine(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targets,
                         List *clauses, List *children)
{
    const DamsonTranslation *translation = ((EnginePath *) path)->translation;
    List *attributes = NIL;
    List *columns = NIL;
    ListCell *cell;
    foreach (cell, translation->results) {
        const Node *result = lfirst(cell);
        AttrNumber attribute = (AttrNumber) (foreach_current_index(cell) + 1);
        Var *column = makeVar((int) relation->relid, attribute, exprType(result),
                              exprTypmod(result), exprCollation(result), 0);
        attributes = lappend_int(attributes, attribute);
        columns = lappend(columns, makeTargetEntry((Expr *) column, attribute, NULL, false));
    }
    CustomScan *scan = damson_custom_scan_create(&translation->program, attributes, NULL,
                                                 translation->may_not_repeat);
    scan->custom_scan_tlist = columns;
    scan->scan.plan.targetlist = targets;
    scan->scan.plan.qual = extract_actual_clauses(clauses, false);
    return &scan->scan.plan;
}

void damson_set_engine_path(PlannerInfo *root, RelOptInfo *relation,
                            const DamsonTranslation *translation)
{
    static const CustomPathMethods methods = {.CustomName = "Damson",
                                              .PlanCustomPath = plan_engine};
    EnginePath *path = palloc0(sizeof *path);
    path->translation = translation;
    set_only_path(root, relation, path, &methods);
}

static List *attributes_used(const RelOptInfo *relation, Oid table, List *exprs)
{
    Bitmapset *used = NULL;
    List *attributes = NIL;
    pull_varattnos((Node *) exprs, relation->relid, &used);
    for (AttrNumber attribute = FirstLowInvalidHeapAttributeNumber + 1; attribute < 0;
         attribute++) {
        if (attribute != TableOidAttributeNumber && attribute != SelfItemPointerAttributeNumber &&
            bms_is_member(attribute - FirstLowInvalidHeapAttributeNumber, used))
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("Damson table \"%s\" has no system column \"%s\"", get_rel_name(table),
                           get_attname(table, attribute, false)));
    }
    bool uses_whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, used);
    for (AttrNumber attribute = 1; attribute <= relation->max_attr; attribute++) {
        bool is_dropped = uses_whole_row && !OidIsValid(get_atttype(table, attribute));
        if (!is_dropped &&
            (uses_whole_row || bms_is_member(attribute - FirstLowInvalidHeapAttributeNumber, used)))
            attributes = lappend_int(attributes, attribute);
    }
    return attributes;
}

static Plan *plan_table(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targets,
                        List *clauses, List *children)
{
    Oid table = planner_rt_fetch(relation->relid, root)->relid;
    List *row_clauses = NIL;
    ListCell *cell;
    foreach (cell, clauses) {
        if (!lfirst_node(RestrictInfo, cell)->pseudoconstant)
            row_clauses = lappend(row_clauses, lfirst(cell));
    }
    List *all_conditions = extract_actual_clauses(row_clauses, false);
    DamsonScanTranslator *translator = damson_begin_scan_translation(root, relation, &row_clauses);
    List *conditions = extract_actual_clauses(row_clauses, false);
    List *attributes =
        attributes_used(relation, table, list_make2(relation->reltarget->exprs, conditions));
    DamsonProgram program = damson_end_scan_translation(translator, attributes);

    CustomScan *scan =
        damson_custom_scan_create(&program, attributes, ((EnginePath *) path)->refusal, false);
    scan->scan.scanrelid = relation->relid;
    scan->custom_exprs = list_difference_ptr(all_conditions, conditions);
    scan->scan.plan.targetlist = targets;
    scan->scan.plan.qual = conditions;
    return &scan->scan.plan;
}

void damson_set_table_paths(PlannerInfo *root, RelOptInfo *relation, const RangeTblEntry *entry,
                            List *lookups, const char *refusal)
{
    static const CustomPathMethods methods = {.CustomName = "Damson", .PlanCustomPath = plan_table};
    if (entry->tablesample)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("TABLESAMPLE is not supported yet on Damson tables in this query"),
                refusal ? errdetail("The engine lacks %s.", refusal) : 0,
                errhint("Sample the table in a subquery of its own, by BERNOULLI or SYSTEM with "
                        "constant arguments."));
    EnginePath *path = palloc0(sizeof *path);
    path->refusal = refusal;
    set_only_path(root, relation, path, &methods);
    if (damson_has_direct_lookup(lookups))
        relation->pathlist = NIL;
    ListCell *cell;
    foreach (cell, lookups)
        add_path(relation, lfirst(cell));
}
