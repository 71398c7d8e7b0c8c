#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"

#include "compat/calls.h"
#include "compat/privileges.h"

#if PG_VERSION_NUM >= 160000
#define CHECKS_OF(query, entry) getRTEPermissionInfo((query)->rteperminfos, (RangeTblEntry *) entry)
#define IS_CHECKED(entry) ((entry)->perminfoindex != 0)
#else
#define CHECKS_OF(query, entry) (entry)
#define IS_CHECKED(entry) true
#endif

RangeTblEntry *damson_copy_entry(Query *to, const Query *from, const RangeTblEntry *entry)
{
    RangeTblEntry *copy = copyObjectImpl(entry);
    to->rtable = lappend(to->rtable, copy);
#if PG_VERSION_NUM >= 160000
    if (entry->perminfoindex != 0) {
        to->rteperminfos = lappend(to->rteperminfos, copyObjectImpl(CHECKS_OF(from, entry)));
        copy->perminfoindex = list_length(to->rteperminfos);
    }
#endif
    return copy;
}

/* Since 16 an expanded view is a subquery that keeps the view's OID, lock and privileges. */
static void add_check(Query *to, const Query *from, const RangeTblEntry *entry)
{
    if ((entry->rtekind != RTE_RELATION && entry->rtekind != RTE_SUBQUERY) ||
        !OidIsValid(entry->relid))
        return;
    RangeTblEntry bare = *entry;
    bare.rtekind = RTE_RELATION;
    bare.subquery = NULL;
    bare.tablesample = NULL;
    bare.securityQuals = NIL;
    bare.security_barrier = bare.inh = false;
    damson_copy_entry(to, from, &bare);
}

static bool add_checks(Node *node, void *to)
{
    ListCell *cell;
    if (!node || !IsA(node, Query))
        return expression_tree_walker(node, add_checks, to);
    foreach (cell, ((Query *) node)->rtable)
        add_check(to, (Query *) node, lfirst(cell));
    return query_tree_walker((Query *) node, add_checks, to, 0);
}

void damson_add_privilege_checks(Query *to, Query *from)
{
    add_checks((Node *) from, to);
}

static bool drop_checks(Node *node, void *unused)
{
    ListCell *cell;
    if (!node || !IsA(node, Query))
        return expression_tree_walker(node, drop_checks, NULL);
    foreach (cell, ((Query *) node)->rtable) {
        RangeTblEntry *entry = lfirst(cell);
        if (IS_CHECKED(entry))
            CHECKS_OF((Query *) node, entry)->requiredPerms = 0;
    }
    return query_tree_walker((Query *) node, drop_checks, NULL, 0);
}

void damson_drop_privilege_checks(Query *query)
{
    drop_checks((Node *) query, NULL);
}

Oid damson_checked_user(const Query *query, const RangeTblEntry *table)
{
    return CHECKS_OF(query, table)->checkAsUser;
}

Query *damson_unchecked_query(Oid table, LOCKMODE lock, const char *alias, Oid user)
{
    ParseState *parser = make_parsestate(NULL);
    Query *query = makeNode(Query);
    Relation relation = table_open(table, NoLock);
    RangeTblEntry *entry =
        addRangeTableEntryForRelation(parser, relation, lock, alias ? makeAlias(alias, NIL) : NULL,
                                      false, true)
            ->p_rte;
    table_close(relation, NoLock);
    query->commandType = CMD_SELECT;
    query->canSetTag = true;
    query->rtable = parser->p_rtable;
#if PG_VERSION_NUM >= 160000
    query->rteperminfos = parser->p_rteperminfos;
#endif
    CHECKS_OF(query, entry)->requiredPerms = 0;
    CHECKS_OF(query, entry)->checkAsUser = user;
    return query;
}

RangeTblEntry *damson_entry_to_lock(Oid table)
{
    RangeTblEntry *entry =
        linitial(damson_unchecked_query(table, AccessShareLock, NULL, InvalidOid)->rtable);
#if PG_VERSION_NUM >= 160000
    entry->perminfoindex = 0;
#endif
    return entry;
}

void damson_check_function_privilege(Oid function)
{
    AclResult result = object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE);
    if (result != ACLCHECK_OK)
        aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}
