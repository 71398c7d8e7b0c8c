/* text.h: the pseudo-English that comments are cut from. */
#ifndef TPCH_TEXT_H
#define TPCH_TEXT_H

#include <stddef.h>

#include "random.h"

typedef struct {
    char *bytes; /* malloc'd; not terminated */
    size_t length;
} Text;

Text text_generate(Random random, size_t length);

#endif
