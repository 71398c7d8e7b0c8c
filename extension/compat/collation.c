#include "postgres.h"

#include "catalog/pg_collation.h"
#include "utils/pg_locale.h"

#include "compat/collation.h"

bool damson_collation_has_keys(Oid collation)
{
    pg_locale_t locale = lc_collate_is_c(collation) ? NULL : pg_newlocale_from_collation(collation);
    return locale && locale->provider == COLLPROVIDER_ICU;
}

/* ICU's functions are those that the server is linked with. */
void damson_append_collation_key(StringInfo key, Oid collation, const char *bytes, int length)
{
#ifdef USE_ICU
    const UCollator *collator = pg_newlocale_from_collation(collation)->info.icu.ucol;
    UChar *characters;
    int32 count = icu_to_uchar(&characters, bytes, length);
    for (;;) {
        int32 room = key->maxlen - key->len - 1;
        int32 needed =
            ucol_getSortKey(collator, characters, count, (uint8 *) key->data + key->len, room);
        if (needed == 0)
            elog(ERROR, "ICU could not make a sort key");
        if (needed <= room) {
            key->len += needed;
            return;
        }
        enlargeStringInfo(key, needed);
    }
#else
    elog(ERROR, "ICU is not supported in this build");
#endif
}
