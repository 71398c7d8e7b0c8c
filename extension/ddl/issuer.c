#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "ddl/issuer.h"
#include "gang/settings.h"

DamsonIssuer damson_current_issuer(void)
{
    DamsonIssuer issuer = {.role = GetUserId()};
    initStringInfo(&issuer.settings);
    damson_write_settings(&issuer.settings);
    return issuer;
}

DamsonActing damson_act_as_issuer(DamsonIssuer issuer)
{
    DamsonActing acting = {.settings_level = NewGUCNestLevel()};
    GetUserIdAndSecContext(&acting.role, &acting.security);
    SetUserIdAndSecContext(issuer.role, acting.security | SECURITY_LOCAL_USERID_CHANGE);
    damson_apply_settings(&issuer.settings);
    return acting;
}
