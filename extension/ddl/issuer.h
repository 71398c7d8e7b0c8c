/* issuer.h: the role and the settings under which a statement began.
 *
 * A trigger's function may have others, and the statement may be replayed from inside it. */
#ifndef DAMSON_ISSUER_H
#define DAMSON_ISSUER_H

#include "lib/stringinfo.h"

#include "catalog/acting.h"

typedef struct {
    Oid role;
    StringInfoData settings;
} DamsonIssuer;

/* Allocates in the current memory context. */
DamsonIssuer damson_current_issuer(void);

/* Ends with damson_stop_acting. */
DamsonActing damson_act_as_issuer(DamsonIssuer issuer);

#endif
