#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/node_calls.h"
#include "catalog/oid_use.h"
#include "catalog/type_shape.h"

static bool is_table_oid(const Node *node)
{
    return IsA(node, Var) && ((const Var *) node)->varattno == TableOidAttributeNumber;
}

static Oid scalar_type(const Node *node)
{
    Oid element = get_base_element_type(exprType(node));
    return getBaseType(OidIsValid(element) ? element : exprType(node));
}

static bool is_reference(const Node *node)
{
    return is_table_oid(node) || damson_type_shape(scalar_type(node)) == DAMSON_SHAPE_REFERENCE;
}

static bool is_number(const Node *node)
{
    Oid type = scalar_type(node);
    return !is_table_oid(node) &&
           (type == OIDOID || type == INT2OID || type == INT4OID || type == INT8OID);
}

/* NULL if the node is no cast. */
static Node *cast_operand(const Node *node)
{
    if (IsA(node, RelabelType))
        return (Node *) ((const RelabelType *) node)->arg;
    if (IsA(node, ArrayCoerceExpr))
        return (Node *) ((const ArrayCoerceExpr *) node)->arg;
    if (IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CALL)
        return ((const FuncExpr *) node)->args ? linitial(((const FuncExpr *) node)->args) : NULL;
    return NULL;
}

/* The operands of = or <> on OIDs, which is how references are compared too; else NIL. */
static List *compared_oids(const Node *node)
{
    Oid function = InvalidOid;
    List *operands = NIL;
    if (IsA(node, OpExpr) || IsA(node, DistinctExpr)) {
        function = get_opcode(((const OpExpr *) node)->opno);
        operands = ((const OpExpr *) node)->args;
    } else if (IsA(node, ScalarArrayOpExpr)) {
        function = get_opcode(((const ScalarArrayOpExpr *) node)->opno);
        operands = ((const ScalarArrayOpExpr *) node)->args;
    }
    return function == F_OIDEQ || function == F_OIDNE ? operands : NIL;
}

/* The reference that an operand is, or is cast from. A list of them is cast one by one. */
static Node *as_reference(Node *node)
{
    ListCell *cell;
    if (is_reference(node))
        return node;
    if (cast_operand(node))
        return is_reference(cast_operand(node)) ? cast_operand(node) : NULL;
    if (!IsA(node, ArrayExpr))
        return NULL;
    List *references = NIL;
    foreach (cell, ((ArrayExpr *) node)->elements) {
        references = lappend(references, as_reference(lfirst(cell)));
        if (llast(references) == NULL)
            return NULL;
    }
    return (Node *) references;
}

static bool uses_numbers(Node *node, void *unused);

static bool reference_uses_numbers(Node *reference)
{
    return !is_table_oid(reference) && uses_numbers(reference, NULL);
}

static bool uses_numbers(Node *node, void *unused)
{
    if (node == NULL)
        return false;
    List *compared = compared_oids(node);
    Node *left = compared ? as_reference(linitial(compared)) : NULL;
    Node *right = compared ? as_reference(lsecond(compared)) : NULL;
    if (left && right)
        return reference_uses_numbers(left) || reference_uses_numbers(right);

    Node *operand = cast_operand(node);
    if (operand && is_reference(node))
        return is_number(operand) || reference_uses_numbers(operand);
    return is_table_oid(node) || (operand && is_reference(operand) && is_number(node)) ||
           expression_tree_walker(node, uses_numbers, NULL);
}

bool damson_uses_oids_as_numbers(Node *expression)
{
    return uses_numbers(expression, NULL) || damson_hashes_oids(expression, NULL);
}
