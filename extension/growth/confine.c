#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "growth/confine.h"

/* A dump's grants come last. This role can use every schema without one, and read nothing. Nor can
 * it write: no security-restricted code on a segment can. */
#define CONFINED_ROLE ROLE_PG_WRITE_ALL_DATA

static object_access_hook_type next_object_access;
static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_call_hook;

static bool is_confining;
static Oid about_to_run;
static int depth; /* of calls */

/* An extension's script is trusted. */
static bool applies(void)
{
    return is_confining && !creating_extension;
}

static FormData_pg_proc describe(Oid function)
{
    FormData_pg_proc found = {0};
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for function %u", function);
    memcpy(&found, GETSTRUCT(row), offsetof(FormData_pg_proc, proargtypes));
    ReleaseSysCache(row);
    return found;
}

static bool is_in_c(const FormData_pg_proc *function)
{
    return function->prolang == INTERNALlanguageId || function->prolang == ClanguageId;
}

/* The stable ones that run queries, such as table_to_xml, are not parallel safe. */
static bool has_no_effects(const FormData_pg_proc *function)
{
    return function->provolatile == PROVOLATILE_IMMUTABLE || function->oid == F_CLOCK_TIMESTAMP ||
           (function->provolatile == PROVOLATILE_STABLE &&
            function->proparallel == PROPARALLEL_SAFE);
}

static void on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id,
                             void *argument)
{
    if (next_object_access)
        next_object_access(access, class_id, object_id, sub_id, argument);
    if (access != OAT_FUNCTION_EXECUTE || !applies())
        return;
    about_to_run = object_id;
    FormData_pg_proc function = describe(object_id);
    if (is_in_c(&function) && !has_no_effects(&function) && superuser())
        ereport(
            ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("the copy of the catalog cannot call function %s", format_procedure(object_id)),
            errdetail("It would have a superuser's rights."),
            errhint("Drop this definition, or the check of a domain in it, and expand again."));
}

/* A hook also keeps an SQL function from being inlined, which some definitions need to pass as
 * immutable. So it gets one only when an expression is about to call it. */
static bool needs_hook(Oid function_id)
{
    if (next_needs_hook && next_needs_hook(function_id))
        return true;
    if (!applies())
        return false;
    FormData_pg_proc function = describe(function_id);
    bool is_called = function_id == about_to_run;
    about_to_run = InvalidOid;
    return function.prolang == SQLlanguageId ? is_called : !is_in_c(&function);
}

/* PostgreSQL switches to the owner of a SECURITY DEFINER function before the first event, and back
 * before the last. After an error, the abort restores the role. */
static void on_call(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
    static Oid outer_role;
    static int outer_security;
    if (next_call_hook)
        next_call_hook(event, function, state);
    if (!applies())
        return;
    if (event != FHET_START) {
        if (--depth == 0 && event == FHET_END && !describe(function->fn_oid).prosecdef)
            SetUserIdAndSecContext(outer_role, outer_security);
        return;
    }
    if (depth++ == 0)
        GetUserIdAndSecContext(&outer_role, &outer_security);
    SetUserIdAndSecContext(superuser() ? CONFINED_ROLE : GetUserId(),
                           SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
}

static void install_hooks(void)
{
    static bool has_hooks;
    if (has_hooks)
        return;
    has_hooks = true;
    next_object_access = object_access_hook;
    object_access_hook = on_object_access;
    next_needs_hook = needs_fmgr_hook;
    needs_fmgr_hook = needs_hook;
    next_call_hook = fmgr_hook;
    fmgr_hook = on_call;
}

void damson_run_confined(void (*run)(void *), void *argument)
{
    int level = NewGUCNestLevel();
    install_hooks();
    is_confining = true;
    depth = 0;
    PG_TRY();
    {
        run(argument);
    }
    PG_FINALLY();
    {
        is_confining = false;
    }
    PG_END_TRY();
    AtEOXact_GUC(false, level);
}
