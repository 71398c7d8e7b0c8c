#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog/oid_use.h"
#include "catalog/placement.h"
#include "ddl/add_column.h"
#include "ddl/partition.h"
#include "ddl/retype.h"
#include "jobs/job.h"
#include "rewrite/convert.h"
#include "rewrite/values.h"
#include "table/segment_checks.h"

/* NULL if there is no cast. */
static Node *converted_value(const AlterTableCmd *command, Relation table, Oid type, int32 typmod)
{
    Node *raw = castNode(ColumnDef, command->def)->raw_default;
    if (raw == NULL) {
        ColumnRef *column = makeNode(ColumnRef);
        column->fields = list_make1(makeString(command->name));
        column->location = -1;
        raw = (Node *) column;
    }
    return damson_assign(damson_transform_value(raw, table), type, typmod);
}

static Node *added_value(const ColumnDef *column, Oid type, int32 typmod)
{
    const Constraint *given = damson_column_constraint(column, CONSTR_DEFAULT);
    if (given)
        return cookDefault(make_parsestate(NULL), copyObjectImpl(given->raw_expr), type, typmod,
                           column->colname, '\0');
    Node *value = get_typdefault(type);
    return damson_assign(value ? value : (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid), type,
                         typmod);
}

static bool is_only_relabelled(Node *value, AttrNumber number)
{
    if (IsA(value, RelabelType))
        return is_only_relabelled((Node *) ((RelabelType *) value)->arg, number);
    if (IsA(value, CoerceToDomain) && !DomainHasConstraints(exprType(value)))
        return is_only_relabelled((Node *) ((CoerceToDomain *) value)->arg, number);
    return IsA(value, Var) && ((Var *) value)->varattno == number;
}

static bool is_in_key(Relation table, AttrNumber number)
{
    if (!damson_has_placement(RelationGetRelid(table)))
        return false;
    const DamsonPlacement *placement = damson_placement(table);
    for (int key = 0; key < placement->key_count; key++)
        if (placement->keys[key] == number)
            return true;
    return false;
}

static bool converts_rows(const AlterTableCmd *command, Relation table)
{
    ColumnDef *change = castNode(ColumnDef, command->def);
    AttrNumber number = get_attnum(RelationGetRelid(table), command->name);
    if (number <= 0)
        return false;
    Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
    Oid type;
    int32 typmod;
    typenameTypeIdAndMod(NULL, change->typeName, &type, &typmod);
    Node *value = converted_value(command, table, type, typmod);
    return value == NULL || damson_uses_oids_as_numbers(value) ||
           !is_only_relabelled((Node *) expression_planner((Expr *) value), number) ||
           !damson_are_held_alike(column->atttypid, column->atttypmod, type, typmod) ||
           GetColumnDefCollation(NULL, change, type) != column->attcollation ||
           is_in_key(table, number);
}

static bool fills_rows(const AlterTableCmd *command, Relation table)
{
    const ColumnDef *column = castNode(ColumnDef, command->def);
    if (damson_adds_sequence(command) ||
        (command->missing_ok && get_attnum(RelationGetRelid(table), column->colname) != 0))
        return false;
    Oid type;
    int32 typmod;
    typenameTypeIdAndMod(NULL, column->typeName, &type, &typmod);
    if (damson_column_constraint(column, CONSTR_GENERATED) || DomainHasConstraints(type))
        return true;
    if (get_typtype(type) == TYPTYPE_PSEUDO)
        return false;
    return contain_volatile_functions(
        (Node *) expression_planner((Expr *) added_value(column, type, typmod)));
}

bool damson_changes_rows(const AlterTableCmd *command, Relation table)
{
    return command->subtype == AT_AlterColumnType
               ? converts_rows(command, table)
               : command->subtype == AT_AddColumn && fills_rows(command, table);
}

bool damson_adds_sequence(const AlterTableCmd *command)
{
    return command->subtype == AT_AddColumn &&
           damson_column_has_sequence(castNode(ColumnDef, command->def));
}

static bool depends_on_row(Node *node, void *unused)
{
    return node && (IsA(node, Var) || IsA(node, CaseTestExpr) ||
                    expression_tree_walker(node, depends_on_row, NULL));
}

static void evaluate_if_stable(void *argument)
{
    Node **call = argument;
    Node *planned = (Node *) expression_planner((Expr *) *call);
    if (contain_mutable_functions(planned) && !contain_volatile_functions(planned))
        *call = (Node *) evaluate_expr((Expr *) planned, exprType(*call), exprTypmod(*call),
                                       exprCollation(*call));
}

/* In one statement now() and its like have one value, which every step and node must then use.
 * A call that fails stays, for the first row that needs it. */
static Node *fix_stable_calls(Node *node, void *unused)
{
    if (node == NULL)
        return NULL;
    if ((IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, CoerceViaIO) ||
         IsA(node, SQLValueFunction)) &&
        !depends_on_row(node, NULL) && get_typtype(exprType(node)) != TYPTYPE_PSEUDO)
        damson_job_rehearse(evaluate_if_stable, &node, DAMSON_OWN_ERRORS);
    return expression_tree_mutator(node, fix_stable_calls, NULL);
}

/* Those that PostgreSQL has built in depend only on settings, which travel. */
static Node *without_casts(Node *value)
{
    if (IsA(value, FuncExpr) && (((FuncExpr *) value)->funcformat == COERCE_IMPLICIT_CAST ||
                                 ((FuncExpr *) value)->funcformat == COERCE_EXPLICIT_CAST))
        return without_casts(linitial(((FuncExpr *) value)->args));
    if (IsA(value, CoerceViaIO))
        return without_casts((Node *) ((CoerceViaIO *) value)->arg);
    return value;
}

static Node *find_value(const AlterTableStmt *statement, Relation table,
                        const FormData_pg_attribute *column, bool is_added)
{
    const char *name = NameStr(column->attname);
    Node *value = NULL;
    ListCell *cell;
    foreach (cell, statement->cmds) {
        const AlterTableCmd *command = lfirst(cell);
        const ColumnDef *definition = (ColumnDef *) command->def;
        if (is_added && command->subtype == AT_AddColumn && strcmp(definition->colname, name) == 0)
            return added_value(definition, column->atttypid, column->atttypmod);
        if (!is_added && command->subtype == AT_AlterColumnType && strcmp(command->name, name) == 0)
            value = converted_value(command, table, column->atttypid, column->atttypmod);
    }
    return value;
}

const char *damson_new_value(const AlterTableStmt *statement, Relation table,
                             const FormData_pg_attribute *column, bool is_added,
                             DamsonShadowPlan *plan)
{
    Node *value = fix_stable_calls(find_value(statement, table, column, is_added), NULL);
    if (value == NULL)
        return NULL;
    Node *planned = (Node *) expression_planner((Expr *) value);
    if (damson_needs_coordinator(without_casts(value)) || damson_has_coordinator_calls(planned) ||
        damson_uses_oids_as_numbers(value))
        plan->converts_on_coordinator = true;
    if (plan->converts_on_coordinator || contain_volatile_functions(planned))
        plan->is_deterministic = false;
    return damson_value_text(value, RelationGetRelid(table));
}
