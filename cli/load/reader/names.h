/* names.h: from a header's words to a column's name. */
#ifndef READER_NAMES_H
#define READER_NAMES_H

#include "bytes.h"

enum { MOST_NAME_BYTES = 63 };

typedef struct {
    char text[MOST_NAME_BYTES + 1];
} Name;

/* "Shop Name" and "ShopName" give shop_name. A header without letters or digits stays as it is. */
Name name_for_column(Span header);

/* Equal for names that differ only in case, spacing and punctuation. */
Name name_key(Span name);

#endif
