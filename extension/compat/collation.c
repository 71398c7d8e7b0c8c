#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"

#include "compat/collation.h"

static bool sorts_as_c(Oid collation)
{
#if PG_VERSION_NUM >= 180000
    return pg_newlocale_from_collation(collation)->collate_is_c;
#else
    return lc_collate_is_c(collation);
#endif
}

/* Before 18, a database's default from the C library has no locale object. */
static char provider_of(Oid collation)
{
    if (collation == C_COLLATION_OID)
        return COLLPROVIDER_LIBC;
    pg_locale_t locale = pg_newlocale_from_collation(collation);
    return locale ? locale->provider : COLLPROVIDER_LIBC;
}

static const char *libc_locale_of(Oid collation)
{
    bool is_default = collation == DEFAULT_COLLATION_OID;
    int cache = is_default ? DATABASEOID : COLLOID;
    HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
    if (!row)
        elog(ERROR, "cache lookup failed for collation %u", collation);
    bool is_null;
    Datum name = SysCacheGetAttr(
        cache, row, is_default ? Anum_pg_database_datcollate : Anum_pg_collation_collcollate,
        &is_null);
    const char *locale = is_null ? "" : TextDatumGetCString(name);
    ReleaseSysCache(row);
    return locale;
}

/* C.UTF-8 sorts by code point, which in UTF-8 is byte order. PostgreSQL knows that of its own. */
bool damson_collation_is_byte_order(Oid collation)
{
    if (sorts_as_c(collation))
        return true;
    if (provider_of(collation) != COLLPROVIDER_LIBC || GetDatabaseEncoding() != PG_UTF8)
        return false;
    const char *locale = libc_locale_of(collation);
    return pg_strcasecmp(locale, "C.UTF-8") == 0 || pg_strcasecmp(locale, "C.utf8") == 0;
}

/* ICU has its own spaces, and PG_UNICODE_FAST its own punctuation. */
bool damson_collation_has_posix_classes(Oid collation)
{
#if PG_VERSION_NUM >= 180000
    if (provider_of(collation) == COLLPROVIDER_BUILTIN)
        return !pg_newlocale_from_collation(collation)->info.builtin.casemap_full;
#endif
    return provider_of(collation) != COLLPROVIDER_ICU;
}

bool damson_collation_has_keys(Oid collation)
{
    return provider_of(collation) == COLLPROVIDER_ICU;
}

/* Returns the key's size with its zero, and writes it if it fits. */
static size_t make_key(char *room, size_t room_bytes, Oid collation, const char *bytes, int length)
{
    pg_locale_t locale = pg_newlocale_from_collation(collation);
#if PG_VERSION_NUM >= 160000
    return pg_strnxfrm(room, room_bytes, bytes, length, locale) + 1;
#elif defined(USE_ICU)
    UChar *characters;
    int32 count = icu_to_uchar(&characters, bytes, length);
    int32 needed = ucol_getSortKey(locale->info.icu.ucol, characters, count, (uint8 *) room,
                                   (int32) room_bytes);
    if (needed == 0)
        elog(ERROR, "ICU could not make a sort key");
    return needed;
#else
    elog(ERROR, "collation provider \"%c\" has no sort keys", locale->provider);
#endif
}

void damson_append_collation_key(StringInfo key, Oid collation, const char *bytes, int length)
{
    for (;;) {
        size_t room = key->maxlen - key->len - 1;
        size_t needed = make_key(key->data + key->len, room, collation, bytes, length);
        if (needed <= room) {
            key->len += (int) needed;
            return;
        }
        enlargeStringInfo(key, (int) Min(needed, PG_INT32_MAX));
    }
}
