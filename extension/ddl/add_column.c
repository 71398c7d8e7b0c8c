#include "postgres.h"

#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "commands/tablecmds.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_type.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "catalog/volatility.h"
#include "compat/calls.h"
#include "ddl/add_column.h"
#include "ddl/emptied.h"
#include "ddl/exact_text.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"
#include "table/segment_checks.h"

#define SEQUENCE_HINT "Create a sequence, and add the column with a DEFAULT that calls nextval."

Constraint *damson_column_constraint(const ColumnDef *column, ConstrType kind)
{
    ListCell *cell;
    foreach (cell, column->constraints)
        if (lfirst_node(Constraint, cell)->contype == kind)
            return lfirst(cell);
    return NULL;
}

static bool is_serial(const TypeName *type)
{
    static const char *const names[] = {"smallserial", "serial",  "bigserial",
                                        "serial2",     "serial4", "serial8"};
    for (size_t at = 0; list_length(type->names) == 1 && at < lengthof(names); at++)
        if (strcmp(strVal(linitial(type->names)), names[at]) == 0)
            return true;
    return false;
}

bool damson_column_has_sequence(const ColumnDef *column)
{
    return is_serial(column->typeName) || damson_column_constraint(column, CONSTR_IDENTITY);
}

static bool depends_on_node(Oid function, void *unused)
{
    return func_volatile(function) != PROVOLATILE_IMMUTABLE && function != F_RANDOM_ &&
           function != F_GEN_RANDOM_UUID && function != F_CLOCK_TIMESTAMP;
}

static bool needs_coordinator(Node *node, void *unused)
{
    return node &&
           (IsA(node, SQLValueFunction) || check_functions_in_node(node, depends_on_node, NULL) ||
            expression_tree_walker(node, needs_coordinator, NULL));
}

bool damson_needs_coordinator(Node *value)
{
    return needs_coordinator(value, NULL);
}

/* Each segment rewrites its rows, and evaluates the default for each. */
static void check_volatile_default(Oid relid, Node *value)
{
    ListCell *cell;
    if (needs_coordinator((Node *) expression_planner((Expr *) value), NULL) ||
        damson_has_coordinator_calls(value) || damson_uses_oids_as_numbers(value))
        damson_refuse("ADD COLUMN with this volatile default", DAMSON_ONLINE_HINT);
    foreach (cell, find_all_inheritors(relid, AccessExclusiveLock, NULL)) {
        if (!damson_is_table(lfirst_oid(cell)))
            continue;
        Relation table = table_open(lfirst_oid(cell), NoLock);
        if (damson_placement(table)->distribution == DAMSON_REPLICATED)
            damson_refuse("a volatile default for the rows of a replicated table",
                          DAMSON_ONLINE_HINT);
        table_close(table, NoLock);
    }
}

static char *default_text(Datum value, Oid type)
{
    char *text = damson_exact_text(value, type);
    if (!Array_nulls && strstr(text, "NULL"))
        damson_refuse("a default that holds NULL while array_nulls is off", "Turn it on.");
    return text;
}

static A_Const *evaluate(Expr *value)
{
    A_Const *literal = makeNode(A_Const);
    EState *executor = CreateExecutorState();
    Datum datum = ExecEvalExprSwitchContext(ExecPrepareExpr(value, executor),
                                            GetPerTupleExprContext(executor), &literal->isnull);
    if (!literal->isnull)
        literal->val.sval = *makeString(default_text(datum, exprType((Node *) value)));
    literal->location = -1;
    FreeExecutorState(executor);
    return literal;
}

/* PostgreSQL evaluates it once more for the coordinator, and within one statement gets the same. */
static A_Const *fix_default(Oid relid, const ColumnDef *column)
{
    if (damson_column_has_sequence(column))
        damson_refuse("ADD COLUMN with values from a sequence", SEQUENCE_HINT);
    if (damson_column_constraint(column, CONSTR_GENERATED))
        return NULL;
    Oid type;
    int32 typmod;
    typenameTypeIdAndMod(NULL, column->typeName, &type, &typmod);
    bool has_rows = damson_alter_mode() == DAMSON_ALTER_AS_USUAL;
    const Constraint *given = damson_column_constraint(column, CONSTR_DEFAULT);
    if (!given) {
        if (has_rows && damson_may_vary(get_typdefault(type)))
            damson_refuse("ADD COLUMN with a domain's default that is not immutable",
                          "Give the column a DEFAULT of its own.");
        if (has_rows && get_typtype(type) == TYPTYPE_DOMAIN &&
            damson_domain_has_coordinator_calls(type))
            damson_refuse("ADD COLUMN with a domain's check that is not immutable",
                          "Give the column a DEFAULT of its own, if only NULL.");
        return NULL;
    }
    Node *value = cookDefault(make_parsestate(NULL), copyObjectImpl(given->raw_expr), type, typmod,
                              column->colname, '\0');
    Expr *planned = expression_planner((Expr *) value);
    if (!contain_volatile_functions((Node *) planned))
        return evaluate(planned);
    if (has_rows)
        check_volatile_default(relid, value);
    return NULL;
}

static Oid distributed_target(AlterTableStmt *tree)
{
    if (!damson_involves_placement(RangeVarGetRelid(tree->relation, NoLock, true)))
        return InvalidOid;
    Oid relid = AlterTableLookupRelation(tree, AccessExclusiveLock);
    return damson_involves_placement(relid) && get_rel_persistence(relid) != RELPERSISTENCE_TEMP
               ? relid
               : InvalidOid;
}

/* With IF NOT EXISTS, a column that is there keeps its default. PostgreSQL drops columns first. */
static bool adds_column(const AlterTableStmt *tree, const AlterTableCmd *change, Oid relid)
{
    const char *name = castNode(ColumnDef, change->def)->colname;
    ListCell *cell;
    foreach (cell, tree->cmds)
        if (lfirst_node(AlterTableCmd, cell)->subtype == AT_DropColumn &&
            strcmp(lfirst_node(AlterTableCmd, cell)->name, name) == 0)
            return true;
    return !change->missing_ok || get_attnum(relid, name) == InvalidAttrNumber;
}

List *damson_fix_defaults(Node *tree)
{
    List *values = NIL;
    ListCell *cell;
    if (damson_node_segment_count() == 0 || !IsA(tree, AlterTableStmt))
        return NIL;
    foreach (cell, ((AlterTableStmt *) tree)->cmds) {
        const AlterTableCmd *change = lfirst(cell);
        const ColumnDef *column = (ColumnDef *) change->def;
        Oid relid = change->subtype == AT_AddColumn ? distributed_target((AlterTableStmt *) tree)
                                                    : InvalidOid;
        bool is_new = OidIsValid(relid) && adds_column((AlterTableStmt *) tree, change, relid);
        values = lappend(values, is_new ? fix_default(relid, column) : NULL);
    }
    return values;
}

void damson_use_fixed_defaults(AlterTableStmt *tree, const List *values)
{
    List *restores = NIL;
    ListCell *cell;
    ListCell *value;
    forboth (cell, tree->cmds, value, values) {
        AlterTableCmd *change = lfirst(cell);
        if (!lfirst(value))
            continue;
        const ColumnDef *column = castNode(ColumnDef, change->def);
        Constraint *given = damson_column_constraint(column, CONSTR_DEFAULT);
        AlterTableCmd *restore = makeNode(AlterTableCmd);
        restore->subtype = AT_ColumnDefault;
        restore->name = column->colname;
        restore->def = given->raw_expr;
        given->raw_expr = lfirst(value);
        restores = lappend(restores, restore);
    }
    /* These run once the columns are added, and must not undo the statement's own SET DEFAULT. */
    tree->cmds = list_concat(restores, tree->cmds);
}
