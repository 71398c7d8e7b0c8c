#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/fmgroids.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "growth/confine.h"

/* A dump's grants come last. This role can use every schema without one, and read nothing. Nor can
 * it write: no security-restricted code on a segment can. */
#define CONFINED_ROLE ROLE_PG_WRITE_ALL_DATA

static object_access_hook_type next_object_access;
static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_call_hook;

static Oid about_to_run;
static int depth; /* of calls */

/* An extension's script is trusted, and so are the dump's own queries. */
static bool applies(void)
{
    return !creating_extension &&
           !(ActivePortal && ActivePortal->strategy == PORTAL_ONE_SELECT && depth == 0);
}

static _Noreturn void refuse(const char *deed)
{
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("a definition cannot %s while the catalog is copied", deed),
            errdetail("The copy runs in a superuser's session."),
            errhint("Drop the definition, or the check of a domain in it, and expand again."));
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
    if (object_id == F_SET_CONFIG ||
        (is_in_c(&function) && !has_no_effects(&function) && superuser()))
        refuse(psprintf("call function %s", format_procedure(object_id)));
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

void damson_confine_users_code(void)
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

void damson_refuse_confined_setting(const Node *statement)
{
    if (depth > 0 && IsA(statement, VariableSetStmt))
        refuse("change a setting");
}
