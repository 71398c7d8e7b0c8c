#include "postgres.h"

#include "table/census.h"
#include "table/marks.h"

/* The counter is read first, so that every stripe below it is in the list. */
DamsonCensus *damson_take_census(Relation table)
{
    DamsonCensus *census = palloc(sizeof *census);
    census->table = table;
    census->settled_rows = damson_settled_rows(table);
    census->entries = damson_directory_list(table, NULL, &census->count);
    census->stripes = damson_stripes_less_marked(table, census->entries, census->count, NULL,
                                                 damson_is_seen_by_all);
    return census;
}

static int compare_to_entry(const void *key, const void *element)
{
    uint64 number = *(const uint64 *) key;
    const DamsonEntry *entry = element;
    return number < entry->first_row ? -1 : number >= entry->first_row + entry->rows;
}

bool damson_is_dead_to_all(const DamsonCensus *census, const ItemPointerData *tid)
{
    uint64 number = damson_cold_number(tid);
    const DamsonEntry *entry =
        bsearch(&number, census->entries, census->count, sizeof *entry, compare_to_entry);
    if (entry == NULL)
        return number < census->settled_rows;
    return damson_bit_is_set(census->stripes[entry - census->entries].deleted,
                             number - entry->first_row);
}
