#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "ddl/exact_text.h"

int damson_print_exactly(void)
{
    static const char *const settings[][2] = {
        {"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"}};
    int level = NewGUCNestLevel();
    for (size_t at = 0; at < lengthof(settings); at++)
        set_config_option(settings[at][0], settings[at][1], PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, ERROR, false);
    return level;
}

char *damson_exact_text(Datum value, Oid type)
{
    int level = damson_print_exactly();
    Oid output;
    bool is_varlena;
    getTypeOutputInfo(type, &output, &is_varlena);
    char *text = OidOutputFunctionCall(output, value);
    AtEOXact_GUC(true, level);
    return text;
}
