/* regex.c: the regular expressions that the engine matches itself. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "compat/collation.h"
#include "translate/kernels.h"
#include "vector/regex.h"

typedef struct {
    const FuncExpr *call; /* of the text, the pattern and more constants */
    int flags;
    const DmRegex *regex;
} Search;

/* NULL if there is no such argument. */
static DmExpr *text_arg(DamsonTranslator *t, const FuncExpr *call, int position)
{
    return position < list_length(call->args)
               ? damson_constant(t, list_nth_node(Const, call->args, position))
               : NULL;
}

static bool read_flags(Search *search, const DmExpr *letters, bool may_be_global)
{
    for (uint32 at = 0; letters && at < letters->value.string.length; at++) {
        char letter = dm_string_bytes(&letters->value.string)[at];
        if (letter != 'i' && !(letter == 'g' && may_be_global))
            return false;
        search->flags |= letter == 'i' ? DM_REGEX_CASELESS : DM_REGEX_GLOBAL;
    }
    return true;
}

static bool compile(DamsonTranslator *t, Search *search)
{
    Oid collation = search->call->inputcollid;
    bool is_caseless = search->flags & DM_REGEX_CASELESS;
    search->regex =
        dm_regex_compile(&text_arg(t, search->call, 1)->value.string, is_caseless, t->plan->arena);
    return search->regex &&
           (!search->regex->uses_locale || damson_collation_has_posix_classes(collation)) &&
           (!is_caseless || (damson_changes_ascii_plainly(F_UPPER_TEXT, collation) &&
                             damson_changes_ascii_plainly(F_LOWER_TEXT, collation)));
}

static DmExpr *kernel_of(DamsonTranslator *t, DmOp op, const Search *search)
{
    DmExpr *kernel = damson_assisted(t, op, search->call, 0);
    DM_APPEND(t->plan->arena, kernel->args, dm_expr_bigint(t->plan, search->flags));
    DM_APPEND(t->plan->arena, kernel->args, text_arg(t, search->call, 1));
    return kernel;
}

static DmExpr *test(DamsonTranslator *t, Search search)
{
    return read_flags(&search, text_arg(t, search.call, 2), false) && compile(t, &search)
               ? kernel_of(t, DM_OP_REGEX_TEST, &search)
               : NULL;
}

static DmExpr *test_by(DamsonTranslator *t, const FuncExpr *call, Oid function, int flags)
{
    FuncExpr *positive = copyObjectImpl(call);
    positive->funcid = function;
    positive->funcresulttype = BOOLOID;
    positive->funccollid = InvalidOid;
    return test(t, (Search){.call = positive, .flags = flags});
}

static DmExpr *negated(DamsonTranslator *t, DmExpr *kernel)
{
    return kernel ? dm_expr_test(t->plan, DM_OP_NOT, kernel, NULL) : NULL;
}

static DmExpr *replace(DamsonTranslator *t, Search search)
{
    DmExpr *replacement = text_arg(t, search.call, 2);
    if (!read_flags(&search, text_arg(t, search.call, 3), true) || !compile(t, &search) ||
        !dm_regex_can_substitute(search.regex, &replacement->value.string))
        return NULL;
    DmExpr *kernel = kernel_of(t, DM_OP_REGEX_REPLACE, &search);
    DM_APPEND(t->plan->arena, kernel->args, replacement);
    return kernel;
}

/* The kernel cannot give NULL, so a test keeps from it the rows that do not match. */
static DmExpr *first_part(DamsonTranslator *t, Search search)
{
    if (!compile(t, &search) ||
        (search.regex->group_count > 0 && !(search.regex->known_groups & 2)) ||
        contain_volatile_functions(linitial(search.call->args)))
        return NULL;
    DmExpr *part = kernel_of(t, DM_OP_REGEX_PART, &search);
    DmExpr *choice = dm_expr_create(t->plan, DM_OP_CASE, part->type,
                                    test_by(t, search.call, F_TEXTREGEXEQ, 0), part);
    DM_APPEND(t->plan->arena, choice->args, dm_expr_null(t->plan, part->type));
    return choice;
}

static bool has_constant_pattern(const FuncExpr *call)
{
    for (int at = 1; at < list_length(call->args); at++) {
        if (!damson_known_constant(list_nth(call->args, at)))
            return false;
    }
    return GetDatabaseEncoding() == PG_UTF8 &&
           damson_can_compare(TEXTOID, call->inputcollid, false);
}

DmExpr *damson_regex_kernel(DamsonTranslator *t, const FuncExpr *call)
{
    if (!has_constant_pattern(call))
        return NULL;
    switch (call->funcid) {
    case F_TEXTREGEXEQ:
    case F_REGEXP_LIKE_TEXT_TEXT:
    case F_REGEXP_LIKE_TEXT_TEXT_TEXT:
        return test(t, (Search){.call = call});
    case F_TEXTICREGEXEQ:
        return test(t, (Search){.call = call, .flags = DM_REGEX_CASELESS});
    case F_TEXTREGEXNE:
        return negated(t, test_by(t, call, F_TEXTREGEXEQ, 0));
    case F_TEXTICREGEXNE:
        return negated(t, test_by(t, call, F_TEXTICREGEXEQ, DM_REGEX_CASELESS));
    case F_REGEXP_REPLACE_TEXT_TEXT_TEXT:
    case F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT:
        return replace(t, (Search){.call = call});
    case F_SUBSTRING_TEXT_TEXT:
        return first_part(t, (Search){.call = call});
    default:
        return NULL;
    }
}
