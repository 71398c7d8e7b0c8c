#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "catalog/acting.h"
#include "compat/calls.h"

DamsonActing damson_act_as(Oid role)
{
    DamsonActing acting;
    GetUserIdAndSecContext(&acting.role, &acting.security);
    SetUserIdAndSecContext(role, acting.security | SECURITY_LOCAL_USERID_CHANGE |
                                     SECURITY_RESTRICTED_OPERATION);
    acting.settings_level = NewGUCNestLevel();
    return acting;
}

DamsonActing damson_act_as_owner(Relation table)
{
    DamsonActing acting = damson_act_as(table->rd_rel->relowner);
    RestrictSearchPath();
    return acting;
}

void damson_stop_acting(DamsonActing acting)
{
    if (!OidIsValid(acting.role))
        return;
    AtEOXact_GUC(false, acting.settings_level);
    SetUserIdAndSecContext(acting.role, acting.security);
}

DamsonActor damson_current_actor(void)
{
    return (DamsonActor){GetUserId(), pstrdup(namespace_search_path)};
}

DamsonActing damson_act_again_as(DamsonActor actor)
{
    if (actor.role == GetUserId())
        return (DamsonActing){.role = InvalidOid};
    DamsonActing acting = damson_act_as(actor.role);
    set_config_option("search_path", actor.search_path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
                      true, ERROR, false);
    return acting;
}
