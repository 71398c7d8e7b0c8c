#include "postgres.h"

#include <inttypes.h>

#include "access/xact.h"
#include "access/xlog.h"

#include "txn/board.h"
#include "txn/name.h"

#define NAME_FORMAT "damson1_%" PRIx64 "_%" PRIx64 "_%" PRIx64

NameData damson_name_transaction(void)
{
    NameData name = {{0}};
    snprintf(name.data, sizeof name.data, NAME_FORMAT, GetSystemIdentifier(),
             U64FromFullTransactionId(GetTopFullTransactionId()), damson_current_run());
    return name;
}

bool damson_parse_name(const char *text, DamsonName *name)
{
    int end = 0;
    return sscanf(text, NAME_FORMAT "%n", &name->system, &name->xid, &name->run, &end) == 3 &&
           text[end] == '\0' && text[strspn(text, "damson0123456789bcef_")] == '\0';
}

bool damson_parse_own_name(const char *text, DamsonName *name)
{
    return damson_parse_name(text, name) && name->system == GetSystemIdentifier();
}
