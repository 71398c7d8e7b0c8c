/* values.c: types, constants and parameters, and the forms that a value can take in the engine. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/codec.h"
#include "translate/object_names.h"
#include "translate/translator.h"
#include "vector/numeric.h"

#define MOST_LABEL_BYTES 100

DmType damson_stored_type(DamsonTranslator *t, Oid type, int32 typmod)
{
    DamsonCodec codec = damson_codec(type, typmod);
    if (t->plan->segment_count == 0 || !codec.opaque || damson_type_is_portable(codec.type))
        return codec.engine_type;
    List *known = t->program.local_types =
        list_append_unique_oid(t->program.local_types, codec.type);
    while (list_nth_oid(known, codec.engine_type.local_type++) != codec.type) {
    }
    return codec.engine_type;
}

DmType damson_type_of(DamsonTranslator *t, const Node *expr)
{
    Oid type = exprType(expr);
    bool is_record = type == RECORDOID || type == RECORDARRAYOID;
    if ((get_typtype(type) == TYPTYPE_PSEUDO && !is_record) || damson_is_temporary_type(type))
        damson_decline(t, "values of type %s", format_type_be(type));
    return damson_stored_type(t, type, exprTypmod(expr));
}

static const char *label_of(DamsonTranslator *t, const Const *constant)
{
    Oid output;
    bool is_varlena;
    getTypeOutputInfo(constant->consttype, &output, &is_varlena);
    char *text = OidOutputFunctionCall(output, constant->constvalue);
    int length = (int) strlen(text);
    if (length > MOST_LABEL_BYTES)
        text = psprintf("%.*s...", pg_mbcliplen(text, length, MOST_LABEL_BYTES), text);
    char category;
    bool is_preferred;
    get_type_category_preferred(constant->consttype, &category, &is_preferred);
    return dm_copy_text(t->plan->arena,
                        category == TYPCATEGORY_NUMERIC ? text : quote_literal_cstr(text));
}

DmExpr *damson_constant(DamsonTranslator *t, const Const *constant)
{
    DmExpr *expr = dm_expr_null(t->plan, damson_type_of(t, (const Node *) constant));
    if (constant->constisnull)
        return expr;
    if (expr->type.local_type)
        return damson_param(t, (Node *) constant); /* parameters are converted for each node */
    if (constant->consttype == BOOLOID)
        return dm_expr_boolean(t->plan, DatumGetBool(constant->constvalue));
    DamsonCodec codec = damson_codec(constant->consttype, constant->consttypmod);
    damson_encode(&codec, constant->constvalue, &expr->value, t->plan->arena);
    expr->is_null = false;
    expr->label = label_of(t, constant);

    int64_t decimal;
    uint32_t scale;
    if (expr->type.kind == DM_NUMERIC &&
        dm_numeric_to_decimal(expr->value.numeric, &decimal, &scale) &&
        scale <= DM_DECIMAL_MAX_SCALE) {
        expr->type = (DmType){.kind = DM_DECIMAL, .scale = (uint8_t) scale};
        expr->value = (DmValue){.int64 = decimal};
    }
    return expr;
}

/* A parameter reaches the segments by name, and they have no temporary objects. Plans are made
 * again when a session gets its first. */
static bool may_name_temporary_object(const Node *expr)
{
    Oid schema;
    Oid toast_schema;
    GetTempNamespaceState(&schema, &toast_schema);
    return OidIsValid(schema) && damson_names_catalog_object(exprType(expr));
}

DmExpr *damson_param(DamsonTranslator *t, Node *expr)
{
    if (t->plan->segment_count > 0 && may_name_temporary_object(expr))
        damson_decline(t, "the names of catalog objects in a session that has temporary ones");
    return damson_permanent_param(t, expr);
}

DmExpr *damson_permanent_param(DamsonTranslator *t, Node *expr)
{
    DmExpr *param = dm_expr_create(t->plan, DM_OP_PARAM, damson_type_of(t, expr), NULL, NULL);
    fix_opfuncids(expr);
    t->program.params = list_append_unique(t->program.params, expr);
    while (!equal(list_nth(t->program.params, (int) param->id), expr))
        param->id++;
    param->label = IsA(expr, Const) ? label_of(t, (Const *) expr)
                   : checkExprHasSubLink(expr)
                       ? "(subquery)"
                       : dm_copy_text(t->plan->arena, damson_describe_expr(expr));
    return param;
}

DmExpr *damson_cast(DamsonTranslator *t, DmExpr *value, DmKind kind)
{
    DmType type = {.kind = kind, .scale = kind == DM_NUMERIC ? value->type.scale : 0};
    if (value->type.kind == kind)
        return value;
    if (value->op != DM_OP_CONSTANT || value->type.kind != DM_INT32 || kind != DM_INT64)
        return dm_expr_create(t->plan, DM_OP_CAST, type, value, NULL);
    return value->is_null ? dm_expr_null(t->plan, type)
                          : dm_expr_bigint(t->plan, value->value.int32);
}

/* The host pads a value as it takes it from the engine. */
static DmExpr *padded_by_host(DamsonTranslator *t, DmExpr *string)
{
    List *leaves = NIL;
    Const *blank = makeNullConst(BPCHAROID, (int32) string->type.pad + VARHDRSZ, InvalidOid);
    Expr *param = (Expr *) damson_leaf_param((Node *) blank, &leaves);
    return damson_host_function(
        t, (Node *) makeRelabelType(param, BPCHAROID, -1, InvalidOid, COERCE_EXPLICIT_CAST),
        string);
}

DmExpr *damson_padded(DamsonTranslator *t, DmExpr *string)
{
    if (string->type.pad == 0)
        return string;
    if (GetDatabaseEncoding() != PG_UTF8) /* in which the kernel counts characters */
        return padded_by_host(t, string);
    return dm_expr_create(t->plan, DM_OP_PAD_BLANKS, DM_TYPE(DM_STRING), string, NULL);
}

/* The result may keep its `pad`, which comparisons ignore. */
DmExpr *damson_trimmed(DamsonTranslator *t, DmExpr *string)
{
    if (string->type.pad > 0)
        return string;
    if (string->op != DM_OP_CONSTANT)
        return dm_expr_create(t->plan, DM_OP_TRIM_BLANKS, DM_TYPE(DM_STRING), string, NULL);
    DmExpr *trimmed = dm_copy(t->plan->arena, string, sizeof *string);
    const char *bytes = dm_string_bytes(&string->value.string);
    uint32_t length = string->value.string.length;
    while (length > 0 && bytes[length - 1] == ' ')
        length--;
    trimmed->value.string = dm_string(bytes, length);
    return trimmed;
}

static bool is_null_constant(const DmExpr *expr)
{
    return expr->op == DM_OP_CONSTANT && expr->is_null;
}

DmType damson_unify(DamsonTranslator *t, DmExpr **values[], int count)
{
    DmType type = (*values[0])->type;
    bool has_type = false;
    for (int at = 0; at < count; at++) {
        DmType next = (*values[at])->type;
        if (is_null_constant(*values[at]))
            continue;
        if (!has_type)
            type = next;
        has_type = true;
        if (next.kind != type.kind || next.scale != type.scale)
            type = (DmType){.kind = DM_NUMERIC, .scale = Max(type.scale, next.scale)};
        if (next.pad != type.pad)
            type.pad = 0;
    }
    for (int at = 0; at < count; at++) {
        if (is_null_constant(*values[at]))
            *values[at] = dm_expr_null(t->plan, type);
        else if (type.pad == 0)
            *values[at] = damson_padded(t, *values[at]);
    }
    return type;
}
